"""Shares a folder's captures among this machine's cores. It imports nothing heavy, so that it can start first."""

import gc
import multiprocessing
import signal
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain

from npuscope.workers.roles import usable_cpus

# Below this, starting processes costs more than sharing the interpreter lock does.
_CAPTURES_WORTH_PROCESSES = 24
_MOST_BATCH_ITEMS = 12
_MOST_BATCH_BYTES = 40 * 2**20


class Helpers:
    """One for each core but the caller's."""

    def __init__(self) -> None:
        self._count = len(usable_cpus()) - 1
        self._processes: Executor | None = None

    def prepare(self, item_count: int, warm_up: Callable[[], None]) -> None:
        """Starts a process early, if that many items will need one."""
        if self._count and item_count >= _CAPTURES_WORTH_PROCESSES:
            # Making the pool would lift the hold.
            pool = self._start_processes()
            with _interrupts_held():
                pool.submit(warm_up)

    def share_out[Item, T](
        self, work: Callable[[list[Item]], list[T]], items: Sequence[Item], sizes_bytes: Sequence[int]
    ) -> Iterator[T]:
        """The results of `work` on batches of the items, in any order. This thread takes its share."""
        batches = _batches(items, sizes_bytes, self._count + 1)
        if not (self._count and batches[1:]):
            yield from chain.from_iterable(map(work, batches))
            return
        processes = self._start_processes() if len(items) >= _CAPTURES_WORTH_PROCESSES else None
        # A thread feeds each process, whose pool would reserve batches ahead while this thread runs out of them.
        helping = (lambda batch: processes.submit(work, batch).result()) if processes else work
        threads, taken = ThreadPoolExecutor(self._count), deque[Future[list[T]]]()
        try:
            with _interrupts_held():
                offered = [threads.submit(helping, batch) for batch in batches]
            for future, batch in zip(offered, batches, strict=True):
                if future.cancel():
                    yield from work(batch)
                else:
                    taken.append(future)
                while taken and taken[0].done():
                    yield from taken.popleft().result()
            yield from chain.from_iterable(future.result() for future in taken)
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            self.close()

    def close(self) -> None:
        if self._processes:
            self._processes.shutdown(wait=False, cancel_futures=True)
        self._processes = None

    def _start_processes(self) -> Executor:
        self._processes = self._processes or ProcessPoolExecutor(
            self._count, multiprocessing.get_context("spawn"), initializer=gc.set_threshold, initargs=gc.get_threshold()
        )
        return self._processes


def _batches[Item](items: Sequence[Item], sizes_bytes: Sequence[int], core_count: int) -> list[list[Item]]:
    """They shrink towards the end, so that all cores finish together."""
    batches: list[list[Item]] = []
    room, room_bytes = 0, 0
    for done, (item, size_bytes) in enumerate(zip(items, sizes_bytes, strict=True)):
        if room < 1 or size_bytes > room_bytes:
            batches.append([])
            room, room_bytes = min((len(items) - done) // (2 * core_count), _MOST_BATCH_ITEMS), _MOST_BATCH_BYTES
        batches[-1].append(item)
        room, room_bytes = room - 1, room_bytes - size_bytes
    return batches


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """Workers that start meanwhile never see Ctrl-C, which is this process's to handle."""
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)
