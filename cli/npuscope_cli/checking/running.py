"""Starts a check once the user knows what it will use, waits for it, and prints the verdicts."""

import sys
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import groupby

import typer

from npuscope.client import Client
from npuscope.errors import UnavailableError
from npuscope.escaping import printable
from npuscope.rpc.fields import field_or_none
from npuscope.v1 import check_pb2 as api
from npuscope_cli.output import print_json, print_table
from npuscope_cli.progress import progress_bar

_POLL_S = 0.25
_PATIENCE_S = 120


def say(line: str) -> None:
    typer.echo(printable(line), err=True)


def run_check(client: Client, request: api.StartCheckRequest, started: Callable[[], None], *, ask: bool) -> api.Check:
    preview = api.StartCheckRequest(validate_only=True)
    preview.MergeFrom(request)
    check = client.checks.StartCheck(preview).check
    by_node = groupby(check.devices, key=lambda device: device.node)
    places = "; ".join(f"{', '.join(device.device for device in devices)} of {node}" for node, devices in by_node)
    count = len(check.plan.cases)
    say(f"This will use {places}, at full load, for {count} case{'s' * (count != 1)}.")
    if ask and sys.stdin.isatty():
        typer.confirm("Go on?", abort=True, err=True)
    # Exactly the devices that were announced.
    targets = [f"{device.node}:{device.device}" for device in check.devices]
    suspects = [target for target, device in zip(targets, check.devices, strict=True) if device.suspect]
    check = client.checks.StartCheck(api.StartCheckRequest(targets=targets, suspects=suspects, plan=check.plan)).check
    try:
        started()
        say(f"Started check {check.id}.")
        return _wait(client, check)
    except KeyboardInterrupt:
        client.checks.CancelCheck(api.CancelCheckRequest(id=check.id))
        say("Cancelled. Judging what has run; press Ctrl-C again to leave.")
        return _wait(client, check)


def _wait(client: Client, check: api.Check) -> api.Check:
    count, heard_at = len(check.plan.cases), time.monotonic()
    with progress_bar("Running cases") as progress:
        while check.state != api.Check.STATE_DONE:
            time.sleep(_POLL_S)
            with suppress(UnavailableError):
                check = client.checks.GetCheck(api.GetCheckRequest(id=check.id)).check
                heard_at = time.monotonic()
            if time.monotonic() - heard_at > _PATIENCE_S:
                raise UnavailableError(f"the parser does not answer; later, give --show {check.id} for the verdicts")
            done = sum(count if device.HasField("stop") else len(device.cases) for device in check.devices)
            progress(done, count * len(check.devices))
    return check


def print_check(check: api.Check, *, as_json: bool) -> None:
    if as_json:
        print_json(check)
        return
    rows = [
        (
            device.node,
            device.device,
            api.DeviceVerdict.Name(device.verdict).removeprefix("DEVICE_VERDICT_").lower() if device.verdict else None,
            (ratio := field_or_none(device, "time_ratio")) and f"{ratio:.2f}x",
            device.summary or f"Not judged yet, after {len(device.cases)} of {len(check.plan.cases)} cases.",
        )
        for device in check.devices
    ]
    started = time.strftime("%Y-%m-%d %H:%M", time.localtime(check.start_ns // 10**9))
    print_table(["Node", "Device", "Verdict", "Time", "Evidence"], rows, f"Check {check.id}, {started}")
