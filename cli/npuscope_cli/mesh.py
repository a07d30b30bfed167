"""Gives a command its services: those at --server, or else the same code in this process."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from npuscope.client import Client
from npuscope.errors import InvalidInputError
from npuscope.ingesting import Ingested, Progress
from npuscope.store.settings import StoreSettings, default_data_dir
from npuscope_cli.progress import progress_bar

if TYPE_CHECKING:
    from npuscope.store.store import Store


@dataclass(frozen=True)
class Mesh:
    client: Client
    _ingest: Callable[[Path, str | None, Progress], Ingested]

    def ingest(self, path: Path, run_name: str | None = None) -> Ingested:
        """Stores the captures under `path`, and names the newest run among them."""
        with progress_bar("Reading captures") as progress:
            return self._ingest(path, run_name, progress)


def open_store(data_dir: Path | None) -> "Store":
    from npuscope.store.store import Store

    return Store(StoreSettings((data_dir or default_data_dir()).absolute()))


@contextmanager
def open_mesh(
    data_dir: Path | None,
    server: str | None = None,
    tuner: str | None = None,
    advisor: str | None = None,
    *,
    for_path: Path | None = None,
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
        from npuscope_parser.head_start import HeadStart

        with closing(HeadStart(for_path)) if for_path else nullcontext() as head_start:
            from npuscope_cli.serving.readers import advisor_side, tuner_side
            from npuscope_parser.local import ingest
            from npuscope_parser.service import parser_service

            with closing(open_store(data_dir)) as store:
                client = Client.in_process([parser_service(store), *tuner_side(store), *advisor_side(store)])
                yield Mesh(client, partial(ingest, store, head_start=head_start))
