"""Cuts a recording of any length into overlapping pieces, and joins what is made from them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from rtbss.signal.blocks import Signals

CELLS_PER_SECOND = 4
PIECE_CELLS = 20 * CELLS_PER_SECOND  # longer learns the room a little better, and takes more memory
PIECE_SAMPLES = 20_000_000  # of all channels, at most, which bounds the memory: 6.5 s at the highest limits
LONGEST = 1.55  # pieces, that the last one may be: it takes what is left, so that none is short
OVERLAP_CELLS = CELLS_PER_SECOND
KEPT_SILENT_CELLS = 2  # of a digital silence; the rest is skipped, as it would crowd the sound out of a piece
SPAN_SAMPLES = 1 << 19  # of all channels, that are finished at once unless that is under a second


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


def cut(blocks: Iterable[np.ndarray], sample_rate: int, extra_channels: int = 0) -> Iterator[Piece]:
    """The same pieces, whatever the sizes of the blocks. They leave room for `extra_channels`."""
    size = sample_rate // CELLS_PER_SECOND
    cells: list[np.ndarray] = []
    skipped: list[int] = []  # after each cell
    start = silent = 0

    def piece(count: int, overlap: int) -> Piece:
        gaps = [((index + 1) * size, frames) for index, frames in enumerate(skipped[:count]) if frames]
        audio = np.concatenate(cells[: count + overlap])
        del cells[:count], skipped[:count]
        return Piece(audio, start, overlap * size, gaps)

    for cell in _cells(blocks, size):
        silent = 0 if cell[0].any() or cell.any() else silent + 1
        if silent > KEPT_SILENT_CELLS:
            skipped[-1] += len(cell)
            continue
        cells.append(cell)
        skipped.append(0)
        count = min(PIECE_CELLS, PIECE_SAMPLES // (size * (cell.shape[1] + extra_channels)))
        if len(cells) > LONGEST * count:
            yield piece(count, OVERLAP_CELLS)
            start += count * size
    if cells:
        yield piece(len(cells), 0)


class Joiner:
    """Cross-fades the signals of consecutive pieces, and puts their silences back."""

    def __init__(self, sample_rate: int) -> None:
        self._rate, self._kept_silence = sample_rate, KEPT_SILENT_CELLS * (sample_rate // CELLS_PER_SECOND)
        self._tail: np.ndarray | None = None

    def spans(self, piece: Piece) -> Iterator[slice | int]:
        """In order, short slices of a piece before its overlap, and the lengths of the silences between them."""
        start, longest = 0, max(SPAN_SAMPLES // piece.audio.shape[1], self._rate)
        for stop, silent in [*piece.gaps, (len(piece.audio) - piece.overlap, 0)]:
            yield from (slice(first, min(first + longest, stop)) for first in range(start, stop, longest))
            yield from (min(longest, silent - done) for done in range(0, silent, longest))
            start = stop

    def join(self, signals: Signals, piece: Piece) -> Iterator[np.ndarray]:
        """The final signals in each of the `spans`. An array is changed in place."""
        tail = self._tail
        self._tail = self._faded(signals, piece, slice(len(piece.audio) - piece.overlap, len(piece.audio)), tail).copy()
        for span in self.spans(piece):
            yield self._faded(signals, piece, span, tail) if isinstance(span, slice) else during(signals, span)

    def _faded(self, signals: Signals, piece: Piece, span: slice, tail: np.ndarray | None) -> np.ndarray:
        part = signals[:, span]
        if tail is not None and span.start < tail.shape[1]:
            fade = np.sin(np.linspace(0, np.pi / 2, tail.shape[1], dtype=part.dtype)[span]) ** 2
            earlier, later = tail[:, span], part[:, : len(fade)]
            later[:] = earlier + fade.reshape(-1, *[1] * (part.ndim - 2)) * (later - earlier)
        for position, _ in piece.gaps:  # what rings ahead of the next sound must not land before the gap
            part[:, max(position - self._kept_silence - span.start, 0) : max(position - span.start, 0)] = 0
        return part


def during(signals: Signals, span: slice | int) -> np.ndarray:
    """What `signals` hold in one of a piece's spans."""
    if isinstance(span, slice):
        return signals[:, span]
    nothing = signals[:, :0]
    return np.zeros((len(nothing), span, *nothing.shape[2:]), nothing.dtype)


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
