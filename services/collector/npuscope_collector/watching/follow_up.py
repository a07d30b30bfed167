"""Follows shipped captures on the server: those that it lost go again, and those that it stored may be deleted."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import islice

from npuscope.captures.discovery import Capture, Search
from npuscope.client import Client
from npuscope.errors import NpuscopeError
from npuscope.escaping import as_text
from npuscope_collector.deletion import delete_stored
from npuscope_collector.outcomes import Outcome, Receipt, Report, ask_about
from npuscope_collector.watching.ledger import Ledger, Shipped

logger = logging.getLogger(__name__)

# Settled captures are asked about again, at a pace that a parser can bear from a thousand nodes.
_REST_PER_CAPTURE_S = 1
_LONGEST_REST_S = 300
# Looking for their files costs the parser far more.
_VERIFY_EVERY_S = 3600


class FollowUp:
    """For one watched folder. Captures and archives go by their labels."""

    def __init__(self, client: Client, ledger: Ledger, *, deletes: bool) -> None:
        # Whether a capture waits for its parse in order to be deleted.
        self.is_waiting = False
        self._client = client
        self._ledger = ledger
        self._deletes = deletes
        self._settled: dict[str, Shipped] = {}
        self._warnings: dict[str, str] = {}
        self._ask_all_at = self._verify_at = 0.0

    def advance(self, search: Search, shipped: Mapping[str, Shipped], is_quiet: Callable[[Capture], bool]) -> None:
        """`shipped` has what still lies there as it was shipped. What the server has lost leaves the ledger."""
        captures = {as_text(capture.label): capture for capture in search.captures}
        stored = {}
        for label, reports in self._ask(shipped, self._due(shipped, captures)).items():
            outcomes = {report.outcome for report in reports}
            self._settled.pop(label, None)
            if Outcome.LOST in outcomes:
                logger.warning("lost on the server, and to be shipped again", extra={"capture": label})
                self._ledger.forget(search.root, label)
                continue
            if (entry := _naming_the_store(shipped[label], reports)) != shipped[label]:
                self._ledger.record(search.root, label, entry)
            if fault := next(filter(None, (report.failure or report.damage for report in reports)), None):
                self._warn_once("shipped capture not read whole", label, fault)
            if self._deletes and outcomes == {Outcome.STORED} and label in captures:
                if not is_quiet(captures[label]):
                    continue
                stored[captures[label].label] = entry.version
            if Outcome.QUEUED not in outcomes:
                self._settled[label] = entry
        for label, obstacle in delete_stored(search, stored).items():
            self._warn_once("shipped capture not deleted", as_text(label), obstacle)
        self.is_waiting = self._deletes and len(self._settled) < len(shipped)

    def _due(self, shipped: Mapping[str, Shipped], captures: Mapping[str, Capture]) -> list[str]:
        """Captures that share a folder are asked about together, as they may have to be deleted together."""
        self._settled = {label: entry for label, entry in self._settled.items() if shipped.get(label) == entry}
        self._warnings = {label: reason for label, reason in self._warnings.items() if label in shipped}
        if time.monotonic() >= self._ask_all_at:
            self._ask_all_at = time.monotonic() + min(len(shipped) * _REST_PER_CAPTURE_S, _LONGEST_REST_S)
            self._settled.clear()
        unsettled = shipped.keys() - self._settled.keys()
        folders = {captures[label].folder for label in unsettled & captures.keys()}
        unsettled |= {label for label, capture in captures.items() if capture.folder in folders}
        return [label for label in shipped if label in unsettled]

    def _ask(self, shipped: Mapping[str, Shipped], labels: Sequence[str]) -> dict[str, list[Report]]:
        """A report on each of a label's uploads. Nothing while the parser is away, which the heartbeat logs."""
        receipts = {label: shipped[label].receipts for label in labels}
        is_due = len(labels) == len(shipped) and time.monotonic() >= self._verify_at
        every = [receipt for own in receipts.values() for receipt in own]
        try:
            reports = iter(ask_about(self._client, every, verify_files=self._deletes or is_due))
        except NpuscopeError:
            return {}
        if is_due and every:
            self._verify_at = time.monotonic() + _VERIFY_EVERY_S
        return {label: list(islice(reports, len(own))) for label, own in receipts.items()}

    def _warn_once(self, event: str, label: str, reason: str) -> None:
        if self._warnings.get(label) != reason:
            logger.warning(event, extra={"capture": label, "reason": reason})
        self._warnings[label] = reason


def _naming_the_store(entry: Shipped, reports: Sequence[Report]) -> Shipped:
    """A receipt that names no store is taken to be from the first that answers."""
    pairs = zip(entry.receipts, reports, strict=True)
    return replace(entry, receipts=tuple(Receipt(old.digest, old.store_id or new.store_id) for old, new in pairs))
