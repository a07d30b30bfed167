"""Nodes in the database."""

import time
from typing import Any

import sqlalchemy as sa

from npuscope.store.control_schema import nodes
from npuscope.v1 import nodes_pb2 as api

SILENT_AFTER_NS = 60 * 10**9
LONGEST_NAME_BYTES = 200
_FORGET_AFTER_NS = 7 * 24 * 3600 * 10**9


def known_nodes(connection: sa.Connection) -> list[api.Node]:
    return list(map(read_node, connection.execute(sa.select(nodes).order_by(nodes.c.name))))


def read_node(row: sa.Row[Any]) -> api.Node:
    is_silent = time.time_ns() - row.last_seen_ns > SILENT_AFTER_NS
    state = api.Node.STATE_STOPPED if row.stopped else api.Node.STATE_SILENT if is_silent else api.Node.STATE_ONLINE
    return api.Node(status=api.NodeStatus.FromString(row.status), state=state, last_seen_ns=row.last_seen_ns)


def silent_nodes(connection: sa.Connection) -> set[str]:
    """A collector that said it was stopping gets its minute too, since it may only be restarting."""
    query = sa.select(nodes.c.name).where(nodes.c.last_seen_ns < time.time_ns() - SILENT_AFTER_NS)
    return set(connection.scalars(query))


def forget_old_nodes(connection: sa.Connection) -> None:
    connection.execute(nodes.delete().where(nodes.c.last_seen_ns < time.time_ns() - _FORGET_AFTER_NS))
