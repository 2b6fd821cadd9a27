"""Work on files beside the calling thread. Decoders, encoders and hashes release the GIL."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Generic, Self, TypeVar

import numpy as np

BLOCKS_AHEAD = 16  # about a piece at 48 kHz; trades waiting against memory
POLL_SECONDS = 0.2  # on Windows, a wait without an end ignores Ctrl-C

Result = TypeVar("Result")
Task = Generator[None, None, Result]  # it yields after each short step, where it can be stopped


class Tasks(Generic[Result]):
    """While its block lasts, `threads` threads take the tasks' steps in turn. None is one for each core."""

    def __init__(self, tasks: Iterable[Task[Result]], threads: int | None) -> None:
        from rtbss.kernels.cores import core_count  # it brings numba, which is slow to import

        self._tasks, self._stopped = list(tasks), False
        self._waiting, self._results = deque(enumerate(self._tasks)), dict[int, Result]()
        self._pool = ThreadPoolExecutor(count := core_count(threads), "rtbss-file")
        self._workers = [self._pool.submit(self._work) for _ in range(count)]

    def results(self) -> list[Result]:
        """Wait for all, or raise the first error."""
        busy = set(self._workers)
        while busy:
            done, busy = wait(busy, POLL_SECONDS, FIRST_EXCEPTION)
            for worker in done:
                worker.result()
        return [self._results[number] for number in range(len(self._tasks))]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped = True
        self._pool.shutdown()
        for task in self._tasks:
            with suppress(OSError):  # it was cut short by an error that says more
                task.close()

    def _work(self) -> None:
        while not self._stopped:
            try:
                number, task = self._waiting.popleft()
            except IndexError:
                return
            try:
                next(task)
                self._waiting.append((number, task))
            except StopIteration as end:
                self._results[number] = end.value


def run_tasks(tasks: Iterable[Task[Result]], threads: int | None) -> list[Result]:
    """Their results, in order."""
    with Tasks(tasks, threads) as running:
        return running.results()


def read_ahead(blocks: Iterator[np.ndarray]) -> Generator[np.ndarray, None, None]:
    """The same blocks, which a thread reads while earlier ones are used."""
    pool = ThreadPoolExecutor(1, "rtbss-reader")
    try:
        coming = deque(pool.submit(next, blocks, None) for _ in range(BLOCKS_AHEAD))
        while (block := coming.popleft().result()) is not None:
            coming.append(pool.submit(next, blocks, None))
            yield block
    finally:
        pool.shutdown(cancel_futures=True)
