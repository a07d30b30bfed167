"""Looks into the watched folders as often as that is cheap. It polls, so NFS works too."""

import time

from npuscope.escaping import as_text
from npuscope_collector.settings import CollectorSettings
from npuscope_collector.shipping import Shipper
from npuscope_collector.watching.folder import WatchedFolder
from npuscope_collector.watching.ledger import Ledger

# Looking takes at most this share of one core, however many captures lie in the folders.
_IDLE_SHARE, _BUSY_SHARE = 0.005, 0.1
_LONGEST_REST_S = 120


class Watcher:
    def __init__(self, settings: CollectorSettings, shipper: Shipper, ledger: Ledger) -> None:
        self._settings = settings
        self._shipper = shipper
        self._folders = [WatchedFolder(folder, settings, shipper, ledger) for folder in settings.folders]
        self._due_at = self._last_cpu_s = self._expect_until = 0.0

    @property
    def pending_count(self) -> int:
        return sum(len(folder.pending) for folder in self._folders)

    @property
    def shipped_count(self) -> int:
        return sum(folder.shipped_count for folder in self._folders)

    @property
    def error(self) -> str:
        return as_text(next(filter(None, [self._shipper.obstacle, *(folder.error for folder in self._folders)]), ""))

    def expect_captures(self) -> None:
        """Makes it look often for a while."""
        self._due_at, self._expect_until = 0, time.monotonic() + self._settings.partial_after_s

    def look_if_due(self) -> None:
        if time.monotonic() < self._due_at:
            return
        cpu_s, shipped_count = time.thread_time(), self.shipped_count
        for folder in self._folders:
            folder.look()
        if self.shipped_count > shipped_count:
            return
        # The first look also pays for warming up, so one slow look is not taken for the rule.
        last_cpu_s, self._last_cpu_s = self._last_cpu_s, time.thread_time() - cpu_s
        is_busy = any(folder.is_busy for folder in self._folders) or time.monotonic() < self._expect_until
        share = _BUSY_SHARE if is_busy else _IDLE_SHARE
        self._due_at = time.monotonic() + min(min(last_cpu_s, self._last_cpu_s) / share, _LONGEST_REST_S)
