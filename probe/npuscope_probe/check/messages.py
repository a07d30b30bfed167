"""Messages between the worker and its parent, which may run different Pythons: a JSON object, then blocks of bytes."""

from __future__ import annotations

import json
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any


def send(connection: Connection, fields: dict[str, Any], blocks: Sequence[bytes] = ()) -> None:
    connection.send_bytes(json.dumps([fields, len(blocks)]).encode())
    for block in blocks:
        connection.send_bytes(block)


def receive(connection: Connection) -> tuple[dict[str, Any], list[bytes]]:
    fields, block_count = json.loads(connection.recv_bytes())
    return fields, [connection.recv_bytes() for _ in range(block_count)]
