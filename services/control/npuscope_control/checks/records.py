"""Checks in the database and the store's files."""

import secrets
import time
from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from npuscope.errors import NotFoundError, NpuscopeError
from npuscope.store.control_schema import check_devices, checks
from npuscope.v1 import check_pb2 as api

NEWEST_FIRST = (checks.c.start_ns.desc(), checks.c.id)
# A device is open from the start of its check until it has run every case or stopped.
IS_OPEN = check_devices.c.leased_until_ns.is_not(None)
NODE_LEASE_NS = 60 * 10**9


def insert_check(connection: sa.Connection, check: api.Check) -> None:
    names = {device.node for device in check.devices}
    if other := connection.execute(sa.select(check_devices).where(IS_OPEN, check_devices.c.node.in_(names))).first():
        raise NpuscopeError(f"{other.node} is in check {other.check_id}; wait for it, or end it with --cancel")
    check.id, check.start_ns, check.state = secrets.token_hex(6), time.time_ns(), api.Check.STATE_RUNNING
    row = {"id": check.id, "start_ns": check.start_ns, "plan": check.plan.SerializeToString()}
    connection.execute(checks.insert(), row | {"judged": False, "cleaned": False, "leased_until_ns": 0, "attempts": 0})
    rows = [
        {"check_id": check.id, "node": device.node, "device": device.device, "place": place} | _state_of(device, True)
        for place, device in enumerate(check.devices)
    ]
    connection.execute(check_devices.insert(), rows)


def find_check(connection: sa.Connection, check_id: str) -> sa.Row[Any]:
    query = sa.select(checks).where(checks.c.id == check_id) if check_id else sa.select(checks)
    if row := connection.execute(query.order_by(*NEWEST_FIRST).limit(1)).first():
        return row
    raise NotFoundError(f"there is no check {check_id}" if check_id else "no device has been checked yet")


def read_check(connection: sa.Connection, row: sa.Row[Any]) -> api.Check:
    query = sa.select(check_devices).where(check_devices.c.check_id == row.id).order_by(check_devices.c.place)
    devices = connection.execute(query).all()
    is_running = any(device.leased_until_ns is not None for device in devices)
    unjudged = api.Check.STATE_RUNNING if is_running else api.Check.STATE_COMPARING
    return api.Check(
        id=row.id,
        state=api.Check.STATE_DONE if row.judged else unjudged,
        start_ns=row.start_ns,
        plan=api.CheckPlan.FromString(row.plan),
        devices=[api.DeviceResult.FromString(device.result) for device in devices],
    )


def open_devices(connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> list[sa.Row[Any]]:
    return list(connection.execute(sa.select(check_devices).where(IS_OPEN, *conditions)))


def has_open_devices(connection: sa.Connection, node: str) -> bool:
    return bool(connection.scalar(sa.select(sa.exists().where(IS_OPEN, check_devices.c.node == node))))


def save_device(connection: sa.Connection, check_id: str, device: api.DeviceResult, *, has_more: bool = False) -> None:
    key = check_devices.c.check_id == check_id, check_devices.c.node == device.node
    update = check_devices.update().where(*key, check_devices.c.device == device.device)
    connection.execute(update.values(_state_of(device, has_more)))


def stop_devices(connection: sa.Connection, rows: Iterable[sa.Row[Any]], stop: api.DeviceStop) -> None:
    for row in rows:
        device = api.DeviceResult.FromString(row.result)
        device.stop.CopyFrom(stop)
        save_device(connection, row.check_id, device)


def _state_of(device: api.DeviceResult, has_more: bool) -> dict[str, Any]:
    is_open = has_more and not device.HasField("stop")
    return {
        "result": device.SerializeToString(),
        "leased_until_ns": time.time_ns() + NODE_LEASE_NS if is_open else None,
    }
