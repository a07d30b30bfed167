"""Checks that a database and a place of files are one store, and makes them one when a writer first opens them."""

import uuid

import sqlalchemy as sa

from npuscope.errors import InvalidInputError
from npuscope.store.database import Database
from npuscope.store.files import Files
from npuscope.store.identity import SAME_SETTINGS, describe_files_place, ids_of_files, mark_files
from npuscope.store.schema import captures, received, store_identity
from npuscope.store.settings import StoreSettings

# Enough captures that some have files.
_SAMPLE = 20


def check_pair(database: Database, files: Files, settings: StoreSettings) -> str | None:
    """Returns the store's id, or None if the files have none yet. Raises if they are another store's."""
    # A writer commits the id before it marks the files, so this order sees no mark without its id.
    marks = ids_of_files(files)
    with database.reading() as connection:
        identity = connection.execute(sa.select(store_identity)).first()
    if identity and identity.id in marks:
        return str(identity.id)
    place = describe_files_place(settings)
    if marks:
        raise _of_another_database(place)
    # A cleaner of old files can take the mark. It is then made again, but only where it was.
    if identity and identity.files_place != _recorded_place(settings):
        raise InvalidInputError(
            f"this database keeps its files in {identity.files_place}, not in {place}; {SAME_SETTINGS}"
        )
    return None


def pair(database: Database, files: Files, settings: StoreSettings) -> str:
    """For a writer. Returns the store's id."""
    if store_id := check_pair(database, files, settings):
        return store_id
    if not _is_one_folder(settings):
        _check_unmarked_files(database, files, settings)
    with database.writing() as connection:
        if not (store_id := connection.scalar(sa.select(store_identity.c.id))):
            store_id = uuid.uuid4().hex
            connection.execute(store_identity.insert(), {"id": store_id, "files_place": _recorded_place(settings)})
    mark_files(settings, store_id)
    return store_id


def _check_unmarked_files(database: Database, files: Files, settings: StoreSettings) -> None:
    """A store of schema 0003 has no id, so only its content shows whether the two belong together."""
    holds_files = bool(files.list_tree("merged") or files.list_tree("captures") or files.list_tree("received"))
    with database.reading() as connection:
        if connection.scalar(sa.select(store_identity.c.id)):
            return
        sent = sa.select(received.c.folder).where(received.c.received_bytes > 0)
        folders = [
            *connection.scalars(sent.limit(_SAMPLE)),
            *connection.scalars(sa.select(captures.c.folder).limit(_SAMPLE)),
        ]
    if any(map(files.list_tree, folders)):
        return
    place = describe_files_place(settings)
    if folders:
        raise InvalidInputError(f"{place} holds none of this database's files; {SAME_SETTINGS}")
    if holds_files:
        raise _of_another_database(place)


def _is_one_folder(settings: StoreSettings) -> bool:
    return not (settings.database_url or settings.s3)


def _recorded_place(settings: StoreSettings) -> str:
    """A data folder that holds the whole store can be moved."""
    return "its own data folder" if _is_one_folder(settings) else describe_files_place(settings)


def _of_another_database(place: str) -> InvalidInputError:
    return InvalidInputError(
        f"{place} holds the files of another database; use that database or, if it is gone, delete those files too"
    )
