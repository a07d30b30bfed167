"""Tells the user what giving a run's name again has done."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

import sqlalchemy as sa

from npuscope.problems.phrases import phrase
from npuscope.store.schema import runs, uploads
from npuscope.translation import Phrase
from npuscope_parser.storing import scopes

# Each run's uploads, by its name.
Namesakes = dict[str, list[sa.Row[Any]]]


def read_namesakes(connection: sa.Connection, name: str) -> Namesakes:
    """The runs that were stored under this name, whatever they are called now."""
    scope = scopes.of_name(name)
    query = sa.select(runs.c.name, *uploads.c["digest", "root", "node"]).join_from(runs, uploads)
    chosen = sa.or_(runs.c.scope == scope, runs.c.scope.startswith(scopes.of_kept(scope)))
    found = defaultdict(list)
    for row in connection.execute(query.where(chosen).order_by(runs.c.name, uploads.c.id)):
        found[row.name].append(row)
    return dict(found)


def naming_notes(
    before: Namesakes, after: Namesakes, wanted: str, run: str, digests: Collection[str]
) -> Iterator[Phrase]:
    """`run` is the one that the folder's captures, `digests`, have gone to."""
    names = {upload.digest: name for name, held in after.items() for upload in held}
    for name, held in before.items():
        now = {names[upload.digest] for upload in held if upload.digest in names}
        if now and name not in now:
            yield phrase("run_renamed", run=name, folder=held[0].root, name=min(now))
    if others := [upload for upload in after[run] if upload.digest not in digests]:
        folders = ", ".join(sorted({upload.root for upload in others}))
        yield phrase("run_joined", run=run, count=len(others), folders=folders)
    if run != wanted:
        yield phrase("run_name_taken", wanted=wanted, run=run)
