"""The collector's state on disk."""

import sqlite3
from pathlib import Path

from npuscope.errors import InvalidInputError
from npuscope.runs.ingesting import as_text


class Ledger:
    """Which version of each capture a server has acknowledged. Losing it only costs hashing them again."""

    def __init__(self, file: Path, destination: str) -> None:
        file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        self._destination = destination
        try:
            self._database = sqlite3.connect(file, isolation_level=None, check_same_thread=False, timeout=60)
            self._database.execute(
                "CREATE TABLE IF NOT EXISTS shipped (destination, root, label, fingerprint,"
                " PRIMARY KEY (destination, root, label))"
            )
        except sqlite3.Error as error:
            raise InvalidInputError(f"{file} cannot be used ({error}); it is safe to delete") from error

    def shipped(self, root: Path) -> dict[str, str]:
        """Fingerprints by label."""
        query = "SELECT label, fingerprint FROM shipped WHERE destination = ? AND root = ?"
        return dict(self._database.execute(query, (self._destination, as_text(root))))

    def record(self, root: Path, label: str, version: str) -> None:
        row = (self._destination, as_text(root), label, version)
        self._database.execute("INSERT OR REPLACE INTO shipped VALUES (?, ?, ?, ?)", row)

    def forget(self, root: Path, label: str) -> None:
        query = "DELETE FROM shipped WHERE destination = ? AND root = ? AND label = ?"
        self._database.execute(query, (self._destination, as_text(root), label))

    def close(self) -> None:
        self._database.close()
