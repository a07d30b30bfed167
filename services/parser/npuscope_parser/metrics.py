"""The parser's Prometheus metrics."""

from prometheus_client import Counter, Gauge, Histogram

RECEIVED_BYTES = Counter("npuscope_received_bytes", "Bytes of captures received, as sent.")
RECEIVED_CAPTURES = Counter("npuscope_received_captures", "Captures received whole.")
QUEUE_DEPTH = Gauge("npuscope_parse_queue_depth", "Captures that are waiting to be parsed, or being parsed.")
PARSE_SECONDS = Histogram("npuscope_parse_seconds", "Time to parse a capture.", buckets=(0.1, 0.3, 1, 3, 10, 60, 600))
PARSE_FAILURES = Counter("npuscope_parse_failures", "Captures that could not be parsed.")
WORKER_CRASHES = Counter("npuscope_parse_crashes", "Parses that ended without a result.")
