"""Gives a command its services: those at --server, or else the same code in this process."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from npuscope.client import Client
from npuscope.errors import InvalidInputError, NotFoundError
from npuscope.escaping import printable
from npuscope.problems.messages import is_note, text_of, translate
from npuscope.runs.ingesting import Ingested, Progress
from npuscope.store.settings import StoreSettings, default_data_dir
from npuscope.translation import ENGLISH
from npuscope_cli.progress import progress_bar

if TYPE_CHECKING:
    from npuscope.store.store import Store


@dataclass(frozen=True)
class Mesh:
    client: Client
    _ingest: Callable[[Path, str | None, Progress], Ingested]

    def ingest(self, path: Path, run_name: str | None = None, language: int = ENGLISH) -> Ingested:
        """Stores the captures under `path`, and names the newest run among them. Notes go to stderr."""
        with progress_bar("Reading captures") as progress:
            found = self._ingest(path, run_name, progress)
        notes = list(filter(is_note, found.left_out))
        translate(notes, language)
        for note in notes:
            print(f"npuscope: {printable(text_of(note))}", file=sys.stderr)
        return Ingested(found.run, [problem for problem in found.left_out if not is_note(problem)])


def open_store(data_dir: Path | None, *, must_exist: bool = False) -> Store:
    """`must_exist` is for a command that adds nothing: a folder without a store is then a mistyped one."""
    settings = StoreSettings((data_dir or default_data_dir()).absolute())
    if must_exist and data_dir and not settings.database_url and not settings.sqlite_path.exists():
        raise NotFoundError(f"there is no store in {data_dir}; check --data-dir, or run `npuscope analyze` first")
    from npuscope.store.store import Store

    return Store(settings)


@contextmanager
def open_mesh(
    data_dir: Path | None,
    server: str | None = None,
    tuner: str | None = None,
    advisor: str | None = None,
    *,
    for_path: Path | None = None,
    must_exist: bool = False,
) -> Iterator[Mesh]:
    """Each branch imports only its own side, so a command with a server loads neither DuckDB nor SQLAlchemy.

    `for_path` is the folder that will be read, so that work on it can start meanwhile.
    """
    if server:
        from npuscope_collector.once import send_folder

        with Client.connect(server, tuner, advisor) as client:
            yield Mesh(client, partial(send_folder, client))
    elif tuner or advisor:
        raise InvalidInputError("--tuner and --advisor need --server, the parser's address")
    else:
        with ExitStack() as stack:
            yield _local_mesh(stack, data_dir, for_path, must_exist)


def _local_mesh(stack: ExitStack, data_dir: Path | None, for_path: Path | None, must_exist: bool) -> Mesh:
    """Imports are most of a small analysis, so each stage starts before the next one's libraries are loaded."""
    from npuscope_parser.parsing.prefetch import Prefetch

    prefetch = stack.enter_context(closing(Prefetch(for_path))) if for_path else None
    store = stack.enter_context(closing(open_store(data_dir, must_exist=must_exist)))
    from npuscope_parser.local import LocalIngest

    begun = {prefetch.path: stack.enter_context(closing(LocalIngest(store, prefetch)))} if prefetch else {}
    from npuscope_advisor.framework.catalog import catalog
    from npuscope_cli.serving.readers import advisor_side, tuner_side, with_reports
    from npuscope_parser.service import parser_service
    from npuscope_report.sql.local import local_query_service

    if begun:
        # The rules load while the captures are parsed.
        catalog()

    def ingest(path: Path, run_name: str | None, progress: Progress) -> Ingested:
        if path not in begun:
            begun[path] = stack.enter_context(closing(LocalIngest(store, stack.enter_context(closing(Prefetch(path))))))
        return begun.pop(path).finish(run_name, progress)

    services = [parser_service(store), *tuner_side(store), *advisor_side(store), local_query_service(store)]
    return Mesh(Client.in_process(with_reports(services)), ingest)
