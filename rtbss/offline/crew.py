"""Shares the cores between the pieces of a recording. Pieces side by side keep them busier than shared rows do."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from operator import call
from typing import Any, NamedTuple, TypeVar

from rtbss.kernels.cores import use_cores
from rtbss.offline.pieces import Piece

AT_ONCE = 2  # pieces; each holds its own memory
AHEAD = 3  # pieces that are begun or waiting; fewer leave a core idle while the caller has a turn
SMALL_SAMPLES = 9_000_000  # of a piece, for that many to fit in memory: eight channels at 48 kHz

Result = TypeVar("Result")


class Crew(NamedTuple):
    """Works on `at_once` pieces at a time, with these `cores` in all."""

    cores: int
    at_once: int = 1

    @classmethod
    def for_recording(cls, first: Piece, cores: int, extra_channels: int) -> "Crew":
        frames, channels = first.audio.shape
        small = frames * (channels + extra_channels) < SMALL_SAMPLES
        return cls(cores, min(cores, AT_ONCE) if first.overlap and small else 1)

    def run(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """``work(*arguments)`` with one piece's share of the cores."""
        with use_cores(self.cores // self.at_once):
            return work(*arguments)

    def map(self, work: Callable[..., Result], pieces: Iterable[Piece], *more: Iterable[Any]) -> Iterator[Result]:
        """Like the built-in, but it works ahead."""
        jobs = (partial(self.run, work, *each) for each in zip(pieces, *more, strict=False))
        if self.at_once == 1:
            yield from map(call, jobs)
            return
        pool = ThreadPoolExecutor(self.at_once - 1, "rtbss-piece")
        pending: deque[tuple[Future[Result], Callable[[], Result]]] = deque()
        try:
            for job in jobs:
                pending.append((pool.submit(job), job))
                if len(pending) > AHEAD:
                    yield _first(pending)
            while pending:
                yield _first(pending)
        finally:
            pool.shutdown(cancel_futures=True)


def _first(pending: deque[tuple[Future[Result], Callable[[], Result]]]) -> Result:
    """The caller takes jobs rather than wait. With a thread more than cores, one would be stopped holding the GIL."""
    for place, (future, job) in enumerate(list(pending)):
        if not pending[0][0].done() and future.cancel():
            pending[place] = Future(), job
            pending[place][0].set_result(job())
    return pending.popleft()[0].result()
