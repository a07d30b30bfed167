"""Settings that come only from the environment, because they hold secrets or belong with those that do."""

import os
from importlib.util import find_spec
from urllib.parse import urlsplit

from npuscope.errors import InvalidInputError

# A setting that names one of these files turns a protection on, so an empty one is a mistake, never "unset".
_SECURITY_FILES = {
    "TOKENS_FILE",
    "CLIENT_CA",
    "TLS_CERT",
    "TLS_KEY",
    "TOKEN_FILE",
    "TLS_CA",
    "CLIENT_CERT",
    "CLIENT_KEY",
}


def refuse_empty_security_file(name: str) -> None:
    value = os.environ.get(f"NPUSCOPE_{name}")
    if name in _SECURITY_FILES and value is not None and not value.strip():
        raise InvalidInputError(
            f"NPUSCOPE_{name} is empty, as when a shell variable is not set; give a file, or unset it"
        )


def read_setting(name: str) -> str | None:
    """NPUSCOPE_<name>, without the line end that a Secret made from a file has. Empty is unset, if that is safe."""
    refuse_empty_security_file(name)
    return os.environ.get(f"NPUSCOPE_{name}", "").strip() or None


def read_url(name: str, *schemes: str) -> str | None:
    """A malformed URL is refused here and not quoted, as a library would show parts of its password as the host."""
    url = read_setting(name)
    if url is not None and not _is_well_formed(url, schemes):
        raise InvalidInputError(
            f"NPUSCOPE_{name} must be a URL that starts with {' or '.join(f'{scheme}://' for scheme in schemes)}, "
            "with any of @ / ? # [ ] in a password percent-encoded"
        )
    return url


def require_cluster_extra(setting: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise InvalidInputError(
            f"NPUSCOPE_{setting} needs the cluster extra: run pip install '.[cluster]' in npuscope's source folder"
        )


def _is_well_formed(url: str, schemes: tuple[str, ...]) -> bool:
    try:
        parts = urlsplit(url)
        has_one_host = url.count("@") == parts.netloc.count("@") <= 1 and parts.port != 0
    except ValueError:
        return False
    return has_one_host and url.startswith(tuple(f"{scheme}://" for scheme in schemes))
