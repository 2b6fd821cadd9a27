"""Audio that is kept on disk for a while, so that hours of it can be read in any order."""

import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rtbss.storage.track import BLOCK_FRAMES


class Spool:
    """Float32 frames in a file without a name, in `folder` or the system's. Not even a kill leaves it behind."""

    def __init__(self, channels: int, folder: Path | None = None) -> None:
        self.channels, self._frames = channels, 0
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._reading = threading.Lock()

    def __len__(self) -> int:
        return self._frames

    def append(self, block: np.ndarray) -> None:
        self._file.seek(4 * self.channels * self._frames)
        self._file.write(np.ascontiguousarray(block, np.float32).data)
        self._frames += len(block)

    def at(self, start: int, frames: int) -> np.ndarray:
        """``(frames, channels)``, silent outside what was appended."""
        out = np.zeros((frames, self.channels), np.float32)
        if start < self._frames and start + frames > 0:
            with self._reading:
                self._file.seek(4 * self.channels * max(start, 0))
                self._file.readinto(out[max(-start, 0) :].data)
        return out

    def blocks(self) -> Iterator[np.ndarray]:
        """All of it."""
        for start in range(0, self._frames, BLOCK_FRAMES):
            yield self.at(start, min(BLOCK_FRAMES, self._frames - start))

    def close(self) -> None:
        self._file.close()
