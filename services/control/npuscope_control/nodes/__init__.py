"""The collectors, as their heartbeats describe them."""
