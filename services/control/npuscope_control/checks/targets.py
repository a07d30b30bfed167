"""From NODE[:DEVICE] to the devices that collectors offer."""

from collections.abc import Mapping, Sequence

from npuscope.errors import InvalidInputError, LimitError, NotFoundError
from npuscope.rpc.limits import check_count, check_text
from npuscope.v1.check_pb2 import DeviceResult, DeviceStop, StartCheckRequest
from npuscope.v1.nodes_pb2 import Node

MOST_DEVICES = 256

_Seat = tuple[str, str]


def choose_devices(nodes: Sequence[Node], request: StartCheckRequest) -> list[DeviceResult]:
    targets, peer_count = [*request.targets, *request.suspects], request.peer_count
    check_count("targets", request.targets, MOST_DEVICES)
    check_count("suspects", request.suspects, MOST_DEVICES)
    if not targets or peer_count < 0:
        raise InvalidInputError("a check needs a target, and no negative count of peers")
    by_name = {node.status.name: node for node in nodes}
    seats = list(dict.fromkeys(seat for target in targets for seat in _resolve(by_name, target)))
    seats += _peers(nodes, seats)[:peer_count]
    if len(seats) > MOST_DEVICES:
        raise LimitError(f"that is {len(seats):,} devices, and one check takes at most {MOST_DEVICES}")
    suspects = {seat for target in request.suspects for seat in _resolve(by_name, target)}
    offline = DeviceStop(reason="Its collector is not online, so the device was not tried", unreachable=True)
    return [
        DeviceResult(
            node=name,
            device=device,
            stop=None if by_name[name].state == Node.STATE_ONLINE else offline,
            suspect=(name, device) in suspects,
        )
        for name, device in seats
    ]


def _resolve(by_name: Mapping[str, Node], target: str) -> list[_Seat]:
    check_text("a target", target)
    # A name can hold colons itself.
    if not (names := [name for name in by_name if f"{target}:".startswith(f"{name}:")]):
        raise NotFoundError(f"no collector's name matches {target}; `npuscope nodes` lists them")
    name = max(names, key=len)
    if not (offered := by_name[name].status.devices):
        raise InvalidInputError(f"{name} offers no device; start its collector with such as --check-devices npu:0-7")
    wanted = target.removeprefix(name).removeprefix(":").lower()
    if not (found := [device for device in offered if wanted in ("", device, *device.split(":"))]):
        raise NotFoundError(f"{name} does not offer the device {wanted}; it offers {', '.join(offered)}")
    return [(name, device) for device in found]


def _peers(nodes: Sequence[Node], seats: Sequence[_Seat]) -> list[_Seat]:
    names, kinds = {name for name, _ in seats}, {device.partition(":")[0] for _, device in seats}
    online = sorted(
        (node.status for node in nodes if node.state == Node.STATE_ONLINE), key=lambda s: s.name not in names
    )
    offered = [(status.name, device) for status in online for device in status.devices]
    return [seat for seat in offered if seat not in seats and seat[1].partition(":")[0] in kinds]
