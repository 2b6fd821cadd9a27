"""A recording for an engine that reads it several times: decoded only once, and with an eye on the progress."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, nullcontext
from pathlib import Path

import numpy as np

from rtbss.storage.background import read_ahead
from rtbss.storage.spool import Spool

Progress = Callable[[float], object]  # told how much is done, from 0 to 1

DONE_AFTER_PASS = (0.0, 0.05, 0.35)  # roughly how much of the time has gone after the scan and the survey


class Passes:
    """Over `blocks`, which are about `frames` long. If there is a `scratch` folder, later passes read a copy there."""

    def __init__(
        self,
        blocks: Callable[[], Iterable[np.ndarray]],
        frames: int | None,
        scratch: Path | None,
        threads: int | None,
        progress: Progress | None,
    ) -> None:
        self._blocks, self._frames, self._scratch = blocks, frames or np.inf, scratch
        self._threads, self._progress = threads, progress or (lambda _: None)
        self._passes = self._read = self._rendered = 0
        self._copy: Spool | None = None
        self._readers, self._files = ExitStack(), ExitStack()

    def read(self) -> Iterator[np.ndarray]:
        """One more pass."""
        return self._readers.enter_context(closing(self._pass()))

    def rendered(self, frames: int) -> None:
        """Count more of the result."""
        self._rendered += frames
        self._report()

    def close(self) -> None:
        """End the passes that were left unfinished, and drop the copy."""
        with self._files:
            self._readers.close()

    def _pass(self) -> Generator[np.ndarray, None, None]:
        self._passes, self._read = self._passes + 1, 0
        blocks = iter(self._blocks()) if self._copy is None else self._copy.blocks()
        if self._scratch and self._copy is None:
            blocks = self._copied(blocks)
        with closing(read_ahead(blocks)) if self._threads != 1 else nullcontext(blocks) as coming:
            for block in coming:
                self._read += len(block)
                self._report()
                yield block
        self._frames = self._read

    def _copied(self, blocks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        copy = None
        for block in blocks:
            if copy is None:
                copy = self._files.enter_context(closing(Spool(block.shape[1], self._scratch)))
            copy.append(block)
            yield block
        self._copy = copy

    def _report(self) -> None:
        low, high = (DONE_AFTER_PASS[min(passes, 2)] for passes in (self._passes - 1, self._passes))
        done = ((high - low) * self._read + (1 - high) * self._rendered) / max(self._frames, self._read)
        self._progress(min(1.0, low + done))
