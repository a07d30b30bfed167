import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from npuscope.store.bucket.cache import Cache

SIZE = 1000


def content(name):
    return name.encode().ljust(SIZE)


def download(name, file):
    file.write(content(name))


def cached(folder):
    return {path.read_text().strip() for path in (folder / "files").iterdir()}


def test_the_least_recently_used_file_goes_first(tmp_path):
    cache, downloads = Cache(tmp_path, 3500, "source"), []
    for name in "abcad":
        cache.fetch([name], lambda name, file: (downloads.append(name), download(name, file)))
    assert (downloads, cached(tmp_path)) == (list("abcd"), set("acd"))


def test_files_in_use_outlive_the_limit_but_not_their_use(tmp_path):
    reader, other = Cache(tmp_path, 1500, "source"), Cache(tmp_path, 1500, "source")
    with reader.holding():
        paths = reader.fetch(["a", "b"], download) + reader.fetch(["c"], download)
        for name in "xyz":
            other.fetch([name], download)
        other.forget(["a"])
        assert [path.read_bytes() for path in paths] == list(map(content, "abc"))
    assert len(cached(tmp_path)) == 1


def test_a_killed_readers_files_are_released(tmp_path):
    program = f"""
import os, pathlib
from npuscope.store.bucket.cache import Cache
cache = Cache(pathlib.Path({str(tmp_path)!r}), 1500, "source")
with cache.holding():
    cache.fetch(["a", "b"], lambda name, file: file.write(name.encode().ljust({SIZE})))
    os._exit(0)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert cached(tmp_path) == {"a", "b"}
    Cache(tmp_path, 1500, "source").fetch(["c"], download)
    assert cached(tmp_path) == {"c"}


def test_downloads_run_side_by_side(tmp_path):
    together = threading.Barrier(8, timeout=30)
    Cache(tmp_path, 10**6, "source").fetch(list("abcdefgh"), lambda name, file: (together.wait(), download(name, file)))
    assert cached(tmp_path) == set("abcdefgh")


def test_a_broken_download_leaves_nothing(tmp_path):
    def break_off(name, file):
        file.write(b"half")
        raise ConnectionError

    with pytest.raises(ConnectionError):
        Cache(tmp_path, 10**6, "source").fetch(["a"], break_off)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


def test_readers_that_compete_for_a_small_cache_all_read_whole_files(tmp_path):
    def read(seed):
        cache, choices = Cache(tmp_path, 2500, "source"), random.Random(seed)
        for _ in range(25):
            names = choices.choices("abcdefgh", k=3)
            with cache.holding():
                assert [path.read_bytes() for path in cache.fetch(names, download)] == list(map(content, names))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(read, range(4)))
    assert len(cached(tmp_path)) <= 2
