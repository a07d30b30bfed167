"""The scheduler's own track: flips, step tags, block counts and, on the 910A, AI CPU tasks."""

from dataclasses import dataclass

import numpy as np

from npuscope_parser.readers.raw.arrays import Array
from npuscope_parser.readers.raw.device.batches import Flips
from npuscope_parser.readers.raw.files import layouts
from npuscope_parser.readers.raw.files.folder import Folder, select
from npuscope_parser.readers.raw.files.metadata import DeviceSetup

_STEP_TAG, _COPY, _TASK_STATE, _OLD_FLIP, _FLIP, _BLOCK_COUNT = range(10, 16)


@dataclass(frozen=True)
class Track:
    flips: Flips
    step_tags: Array
    task_states: Array
    block_counts: Array


def stream_mask(expands_ids: bool) -> int:
    return 0x7FFF if expands_ids else 0x7FF


def read_track(folder: Folder, setup: DeviceSetup, expands_ids: bool) -> Track:
    stream = folder.read(layouts.TRACK)
    records = stream.records
    kind = records["kind"]
    known = (kind >= _STEP_TAG) & (kind <= _BLOCK_COUNT)
    used = known & ~np.isin(kind, (_COPY, _OLD_FLIP))
    timely = setup.window.could_hold(setup.clock, records["tick"])
    folder.problems.count(stream.path, "unknown_records", (~known).sum())
    folder.problems.count(stream.path, "untimely_records", (used & ~timely).sum())
    flips, tags, states, blocks = (
        select(records, timely & (kind == wanted)) for wanted in (_FLIP, _STEP_TAG, _TASK_STATE, _BLOCK_COUNT)
    )
    flipped = flips["stream"] & stream_mask(expands_ids)
    return Track(Flips(flipped, flips["tick"], flips["flip_task"], flips["flip_number"]), tags, states, blocks)
