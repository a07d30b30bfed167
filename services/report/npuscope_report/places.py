"""Says on which hosts and cards some ranks ran."""

from collections import defaultdict
from collections.abc import Sequence

from npuscope.v1.run_pb2 import Location
from npuscope.wording import rank_list
from npuscope_report.words import Words

_MOST_HOSTS = 3


def name_places(locations: Sequence[Location], words: Words, *, full: bool = False) -> str:
    """Such as `node3, devices 0, 5`. Among several hosts, each is given its ranks. Empty if nothing is known."""
    by_host = defaultdict(list)
    for location in locations:
        by_host[location.host, location.node].append(location)
    places = [place for own in by_host.values() if (place := _name_place(own, words, len(own) < len(locations)))]
    if not full and len(places) > _MOST_HOSTS:
        places[_MOST_HOSTS:] = [words.count("more_hosts", len(places) - _MOST_HOSTS)]
    return words("place_gap").join(places)


def _name_place(locations: Sequence[Location], words: Words, with_ranks: bool) -> str:
    """The locations share a host, or have none."""
    first = locations[0]
    devices = {each.device for each in locations if each.HasField("device")}
    host = words("host_on_node", host=first.host, node=first.node) if first.node else first.host
    if not devices and not host:
        return ""
    phrase = "host_devices" if host else "devices_alone"
    place = words.count(phrase, len(devices), host=host, devices=rank_list(devices)) if devices else host
    return place + (words("on_ranks", ranks=words.ranks(each.rank for each in locations)) if with_ranks else "")
