"""A scope is a set of uploads that are grouped into runs together."""

import hashlib

# Whatever collectors send without a run name.
SHARED = "shared"
_NAMED = "name:"
_KEPT = "kept:"


def of_name(run_name: str) -> str:
    return _NAMED + run_name


def of_path(path: str, node: str = "") -> str:
    """What an analysis of one path found, here or on another machine."""
    return f"path:{node}:{path}"


def of_kept(earlier_scope: str, name: str = "") -> str:
    """A run that has left a scope, as its folder no longer holds it. Without a name, how all of those start."""
    return f"{_KEPT}{hashlib.sha256(earlier_scope.encode()).hexdigest()[:24]}:{name}"


def run_name(scope: str) -> str | None:
    if scope.startswith(_KEPT):
        return scope.split(":", 2)[2]
    return scope.removeprefix(_NAMED) if scope.startswith(_NAMED) else None
