"""Cuts a recording of any length into overlapping pieces, and joins what is made from them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

CELLS_PER_SECOND = 4
PIECE_CELLS = 20 * CELLS_PER_SECOND  # longer learns the room a little better, and takes more memory
LONGEST_CELLS = 31 * CELLS_PER_SECOND  # the last piece takes what is left, so that none is short
OVERLAP_CELLS = CELLS_PER_SECOND
KEPT_SILENT_CELLS = 2  # of a digital silence; the rest is skipped, as it would crowd the sound out of a piece
LONGEST_SILENT_SPAN = 1 << 18  # frames


@dataclass(frozen=True)
class Piece:
    """Part of a recording whose digital silences have been shortened.

    Attributes:
        start: Its first frame, in the shortened recording.
        overlap: Its last frames, which begin the next piece.
        gaps: The silence that was skipped before the overlap, as (frame of `audio` that it precedes, frames).
    """

    audio: np.ndarray
    start: int
    overlap: int
    gaps: list[tuple[int, int]]


def cut(blocks: Iterable[np.ndarray], sample_rate: int) -> Iterator[Piece]:
    """The same pieces, whatever the sizes of the blocks."""
    size = sample_rate // CELLS_PER_SECOND
    cells: list[np.ndarray] = []
    skipped: list[int] = []  # after each cell
    start = silent = 0

    def piece(count: int, overlap: int) -> Piece:
        gaps = [((index + 1) * size, frames) for index, frames in enumerate(skipped[:count]) if frames]
        return Piece(np.concatenate(cells[: count + overlap]), start, overlap * size, gaps)

    for cell in _cells(blocks, size):
        silent = 0 if cell[0].any() or cell.any() else silent + 1
        if silent > KEPT_SILENT_CELLS:
            skipped[-1] += len(cell)
            continue
        cells.append(cell)
        skipped.append(0)
        if len(cells) > LONGEST_CELLS:
            yield piece(PIECE_CELLS, OVERLAP_CELLS)
            del cells[:PIECE_CELLS], skipped[:PIECE_CELLS]
            start += PIECE_CELLS * size
    if cells:
        yield piece(len(cells), 0)


def spans(piece: Piece) -> Iterator[slice | int]:
    """In order, the slices of a piece before its overlap, and the lengths of the silences between them."""
    start, end = 0, len(piece.audio) - piece.overlap
    for position, frames in piece.gaps:
        yield slice(start, start := position)
        yield from (min(LONGEST_SILENT_SPAN, frames - done) for done in range(0, frames, LONGEST_SILENT_SPAN))
    if start < end:
        yield slice(start, end)


def during(signals: np.ndarray, span: slice | int) -> np.ndarray:
    """What `signals` ``(sources, frames, ...)`` hold in one of the `spans`."""
    if isinstance(span, slice):
        return signals[:, span]
    return np.zeros((len(signals), span, *signals.shape[2:]), signals.dtype)


class Joiner:
    """Cross-fades the signals ``(sources, frames, ...)`` of consecutive pieces."""

    def __init__(self, sample_rate: int) -> None:
        self._kept_silence = KEPT_SILENT_CELLS * (sample_rate // CELLS_PER_SECOND)
        self._tail: np.ndarray | None = None

    def join(self, signals: np.ndarray, piece: Piece) -> None:
        """Change `signals` in place, so that all before the overlap is final."""
        if self._tail is not None:
            overlap = self._tail.shape[1]
            fade = np.sin(np.linspace(0, np.pi / 2, overlap)).reshape(-1, *[1] * (signals.ndim - 2)) ** 2
            signals[:, :overlap] = self._tail + fade * (signals[:, :overlap] - self._tail)
        for position, _ in piece.gaps:  # what rings ahead of the next sound must not land before the gap
            signals[:, max(position - self._kept_silence, 0) : position] = 0
        self._tail = signals[:, signals.shape[1] - piece.overlap :].copy()


def _cells(blocks: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    """Copies, as the reader may use a block's memory again."""
    parts: list[np.ndarray] = []
    missing = size
    for block in blocks:
        while len(block) >= missing:
            yield np.concatenate([*parts, block[:missing]])
            block, parts, missing = block[missing:], [], size
        parts.append(block.copy())
        missing -= len(block)
    if missing < size:
        yield np.concatenate(parts)
