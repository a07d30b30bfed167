"""What an operator can set on a parser."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Retention:
    # Runs are kept for ever unless one of these two is set.
    max_age_s: float | None = None
    max_bytes: int | None = None
    # An upload that has not moved for this long is removed.
    abandon_after_s: float = 24 * 3600
    # Whether `max_bytes` also covers captures that were read in place, and not sent.
    counts_local_captures: bool = False


@dataclass(frozen=True)
class ParserSettings:
    max_capture_bytes: int = 64 << 30
    # With this many captures waiting to be parsed, new ones are told to come back later.
    max_queue: int = 1_000
    # How long the work of a parser that died stays untouched.
    lease_s: float = 15
    clean_interval_s: float = 60
    retention: Retention = Retention()
