"""Carries each run's uid over when uploads are grouped into runs again."""

import uuid
from collections import Counter
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

type Rows = Sequence[sa.Row[Any]]


def inherited_uids(earlier_runs: Rows, earlier_uploads: Rows, groups: Sequence[Rows]) -> list[str]:
    """A uid for each new group of uploads: that of the earlier run with which it shares the most, or else a new one.

    When two runs join, the larger one's uid lives on. When one splits, its larger part keeps it.
    """
    uids = {run.id: run.uid for run in earlier_runs if run.uid}
    placed = [upload for upload in earlier_uploads if upload.run_id in uids]
    by_content = {upload.digest: upload.run_id for upload in placed}
    kept = {upload.digest for group in groups for upload in group}
    # A capture's newer version has other content, but lies where the one that it replaces did.
    replaced = {(upload.root, upload.label): upload.run_id for upload in placed if upload.digest not in kept}
    shared = Counter(
        (run_id, place)
        for place, group in enumerate(groups)
        for upload in group
        if (run_id := by_content.get(upload.digest) or replaced.get((upload.root, upload.label)))
    )
    inherited: dict[int, str] = {}
    for run_id, place in sorted(shared, key=lambda pair: (-shared[pair], pair)):
        if run_id in uids and place not in inherited:
            inherited[place] = uids.pop(run_id)
    return [inherited.get(place) or uuid.uuid4().hex for place in range(len(groups))]
