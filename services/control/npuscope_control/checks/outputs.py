"""A check's outputs and references, which stay in the store until it is judged."""

from npuscope.errors import UnavailableError
from npuscope.store.files import Files, scratch_folder
from npuscope.store.settings import StoreSettings


def check_prefix(check_id: str) -> str:
    return f"checks/{check_id}"


def output_key(check_id: str, place: int, case_index: int) -> str:
    return f"{check_prefix(check_id)}/device-{place}/{case_index}"


def reference_key(check_id: str, case_index: int) -> str:
    return f"{check_prefix(check_id)}/reference/{case_index}"


def put_bytes(settings: StoreSettings, files: Files, key: str, content: bytes) -> None:
    with scratch_folder(settings) as folder:
        (folder / "content").write_bytes(content)
        files.put({key: folder / "content"})


def get_bytes(files: Files, key: str) -> bytes:
    try:
        with files.holding():
            return files.fetch([key])[0].read_bytes()
    except FileNotFoundError as error:
        raise UnavailableError(f"{key} is not in the store; do the parser and its workers share one?") from error
