import sqlite3
from contextlib import closing

from tests.support.exports import rows


def test_a_databases_log_is_shipped_with_it(parser, copy_of):
    folder = copy_of("db-level2/rank0_ascend_pt")
    with closing(sqlite3.connect(next(folder.rglob("ascend_pytorch_profiler_0.db")))) as writer:
        writer.executescript("PRAGMA journal_mode = WAL; UPDATE HOST_INFO SET hostName = 'logged'")
        parser.collect(folder.parent)
    assert rows(parser.store.open_run(), "ranks", "host") == [("logged",)]
