"""The collector's state on disk."""

import json
import sqlite3
from dataclasses import dataclass
from pathlib import Path

from npuscope.errors import InvalidInputError
from npuscope.escaping import as_text
from npuscope_collector.outcomes import Receipt

# The file's `user_version` counts the ones that it has had.
_MIGRATIONS = (
    "CREATE TABLE IF NOT EXISTS shipped (destination, root, label, fingerprint,"
    " PRIMARY KEY (destination, root, label))",
    "ALTER TABLE shipped ADD COLUMN receipts DEFAULT '[]'",
    "ALTER TABLE shipped ADD COLUMN is_partial DEFAULT 0",
)


@dataclass(frozen=True)
class Shipped:
    """A version of a capture or an archive that a server has acknowledged."""

    version: str
    # One for each upload that it took.
    receipts: tuple[Receipt, ...]
    is_partial: bool = False


class Ledger:
    """What was shipped, by watched folder and label. If it is lost, everything is offered again."""

    def __init__(self, file: Path, destination: str) -> None:
        file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        file.touch(mode=0o600)
        file.chmod(0o600)
        self._destination = destination
        try:
            self._database = sqlite3.connect(file, isolation_level=None, check_same_thread=False, timeout=60)
            self._migrate()
        except sqlite3.Error as error:
            raise InvalidInputError(f"{file} cannot be used ({error}); it is safe to delete") from error

    def shipped(self, root: Path) -> dict[str, Shipped]:
        query = "SELECT label, fingerprint, receipts, is_partial FROM shipped WHERE destination = ? AND root = ?"
        rows = self._database.execute(query, (self._destination, as_text(root)))
        return {
            label: Shipped(version, tuple(Receipt(**each) for each in json.loads(receipts)), is_partial)
            for label, version, receipts, is_partial in rows
        }

    def record(self, root: Path, label: str, shipped: Shipped) -> None:
        receipts = json.dumps([vars(receipt) for receipt in shipped.receipts])
        row = (self._destination, as_text(root), label, shipped.version, receipts, shipped.is_partial)
        self._database.execute("INSERT OR REPLACE INTO shipped VALUES (?, ?, ?, ?, ?, ?)", row)

    def forget(self, root: Path, label: str) -> None:
        query = "DELETE FROM shipped WHERE destination = ? AND root = ? AND label = ?"
        self._database.execute(query, (self._destination, as_text(root), label))

    def close(self) -> None:
        self._database.close()

    def _migrate(self) -> None:
        # Collectors on one machine may share the file.
        self._database.execute("BEGIN IMMEDIATE")
        with self._database:
            (done,) = self._database.execute("PRAGMA user_version").fetchone()
            for number, statement in enumerate(_MIGRATIONS[done:], start=done + 1):
                self._database.execute(statement)
                self._database.execute(f"PRAGMA user_version = {number}")
