"""device_N/info.json.N in a PROF folder: the rank, host and chip."""

from npuscope.captures.kinds import FileKind
from npuscope.tables.job import RANKS
from npuscope_parser.readers.json_file import read_json_object
from npuscope_parser.readers.reader import Reader, Reading, Source
from npuscope_parser.readers.values import count_or_none

# By platform version. The 910_93 has the 910B's, and is told from it by its links.
CHIP_NAMES = {
    "0": "Ascend310",
    "1": "Ascend910A",
    "4": "Ascend310P",
    "5": "Ascend910B",
    "7": "Ascend310B",
    "15": "Ascend950",
    "16": "Ascend950",
}


def read(source: Source) -> Reading:
    info = read_json_object(source.paths[0])
    device = (info.get("DeviceInfo") or [{}])[0]
    facts = {
        "rank": count_or_none(info.get("rank_id")),
        "host": info.get("hostname") or None,
        "device_id": int(source.paths[0].parent.name.rpartition("_")[2]),
        "chip": CHIP_NAMES.get(str(info.get("platform_version"))),
        "cube_core_count": count_or_none(device.get("ai_core_num")),
        "vector_core_count": count_or_none(device.get("aiv_num")),
        "nominal_mhz": round(float(device.get("aic_frequency") or 0)) or None,
        "framework": "msprof",
    }
    return Reading({}, facts=facts)


# After what the framework says of itself.
READER = Reader(FileKind.DEVICE_INFO, (RANKS,), precedence=15, read=read)
