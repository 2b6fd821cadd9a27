"""Audio that comes in blocks ``(frames, channels)``: in step with other audio, and at another rate."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Protocol

import numpy as np
import soxr


class Signals(Protocol):
    """``(sources, frames, ...)``, read as ``signals[:, start:stop]``: an array, or made on demand."""

    def __getitem__(self, index: tuple[slice, slice], /) -> np.ndarray: ...


def in_step(streams: Sequence[Iterable[np.ndarray]], frames: int) -> Iterator[list[np.ndarray]]:
    """A block of this many `frames` from each, until the longest ends. The others go on in silence."""
    for blocks in zip_longest(*(_evened(stream, frames) for stream in streams)):
        longest = max((block for block in blocks if block is not None), key=len)
        present = (longest[:0] if block is None else block for block in blocks)
        yield [
            block if len(block) == len(longest) else np.pad(block, [(0, len(longest) - len(block)), (0, 0)])
            for block in present
        ]


def resampled(blocks: Iterable[np.ndarray], rate: int, new_rate: int) -> Iterator[np.ndarray]:
    """With no delay, and `resampled_length` in all. It is linear, so stems still add up."""
    if rate == new_rate:
        yield from blocks
        return
    resampler = None
    for block in blocks:
        resampler = resampler or soxr.ResampleStream(rate, new_rate, block.shape[1])
        yield resampler.resample_chunk(np.ascontiguousarray(block, np.float32))
    if resampler:
        yield resampler.resample_chunk(np.zeros((0, block.shape[1]), np.float32), last=True)


def resampled_length(frames: int, rate: int, new_rate: int) -> int:
    return int(frames / (rate / new_rate) + 0.5)  # as libsoxr rounds


def _evened(blocks: Iterable[np.ndarray], frames: int) -> Iterator[np.ndarray]:
    rest: np.ndarray | None = None
    for block in blocks:
        rest = block if rest is None or not len(rest) else np.concatenate([rest, block])
        while len(rest) >= frames:
            yield rest[:frames]
            rest = rest[frames:]
    if rest is not None and len(rest):
        yield rest
