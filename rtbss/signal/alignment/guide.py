"""The narrow copy of a track by which it is aligned."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

GUIDE_RATE = 8000  # trades time and scratch space against the sharpness of a lag


class Guide(Protocol):
    """A track at `GUIDE_RATE`, which can be read anywhere."""

    channels: int

    def __len__(self) -> int: ...

    def at(self, start: int, frames: int) -> np.ndarray:
        """Float32 ``(frames, channels)``, silent outside the track."""


class Some:
    """Some of a guide's channels."""

    def __init__(self, guide: Guide, columns: list[int]) -> None:
        self._guide, self._columns, self.channels = guide, columns, len(columns)

    def __len__(self) -> int:
        return len(self._guide)

    def at(self, start: int, frames: int) -> np.ndarray:
        return self._guide.at(start, frames)[:, self._columns]


def stretches(guide: Guide, frames: int) -> Iterator[np.ndarray]:
    """All of it, `frames` at a time. The last is filled up with silence."""
    return (guide.at(start, frames) for start in range(0, max(1, len(guide)), frames))


def windows(guide: Guide, start: int, count: int, size: int, hop: int) -> np.ndarray:
    """``(count, channels, size)``, tapered."""
    audio = np.ascontiguousarray(guide.at(start, (count - 1) * hop + size).T)
    cut = np.lib.stride_tricks.sliding_window_view(audio, size, axis=1)[:, ::hop]
    return cut.transpose(1, 0, 2) * np.hanning(size).astype(np.float32)
