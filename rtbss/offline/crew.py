"""Shares the cores between the pieces of a recording. Pieces side by side keep them busier than shared rows do."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple, TypeVar

from rtbss.kernels.cores import use_cores
from rtbss.offline.pieces import Piece

AT_ONCE = 2  # pieces; each holds its own memory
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
        job = partial(self.run, work)
        if self.at_once == 1:
            yield from map(job, pieces, *more)
            return
        with ThreadPoolExecutor(self.at_once, "rtbss-piece") as pool:
            pending: deque[Future[Result]] = deque()
            for future in map(lambda *each: pool.submit(job, *each), pieces, *more):
                pending.append(future)
                if len(pending) > self.at_once:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
