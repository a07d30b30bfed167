"""What a test does when the machine lacks something that it needs."""

import os

import pytest


def missing(reason):
    """Skips the test, or fails it under CI, where everything must run."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
