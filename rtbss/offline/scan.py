"""The first pass over a recording: which channels are live, and what happened to them."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from operator import itemgetter
from typing import TypeVar

import numpy as np

from rtbss.errors import InputError
from rtbss.kernels.cores import work_ahead
from rtbss.offline.pieces import Piece, cut
from rtbss.offline.reader import Reader
from rtbss.signal.channels import ChannelMeter
from rtbss.signal.wiring import Change, Glimpse, Wiring

MOST_CHANGES = 32  # of the wiring that are followed, as each one keeps the sources' posteriors
SMALL_SAMPLES = 9_000_000  # of a piece, for several to fit in memory at once: eight channels at 48 kHz

Result = TypeVar("Result")


class Scan:
    """Reads the recording once, on these `cores`. Its wiring is followed only if it is separated `blind`.

    Attributes:
        channels: The live ones.
        unrelated: Those among them whose sound comes and goes with no other's.
        frames: Its length, without the silences that are skipped.
        several: Whether it has pieces that may be worked on side by side.
    """

    def __init__(
        self,
        read: Callable[[], Iterable[np.ndarray]],
        sample_rate: int,
        cores: int,
        blind: bool = True,
        extra_channels: int = 0,
    ) -> None:
        self._reader, self._rate, self._cores = Reader(read, sample_rate), sample_rate, cores
        self._extra_channels = extra_channels
        self._clip: list[Piece] = []  # the only piece, if there is just one, which is not read again
        pieces = iter(self.pieces())
        if (piece := next(pieces, None)) is None:
            raise InputError("there is no audio data")
        frames, count = piece.audio.shape
        self.several = bool(piece.overlap) and frames * (count + extra_channels) < SMALL_SAMPLES
        meter, wiring, pieces = ChannelMeter(count, sample_rate), Wiring(count, sample_rate), chain([piece], pieces)

        def measure(piece: Piece) -> tuple[ChannelMeter, Glimpse | None]:
            its_meter = ChannelMeter(count, sample_rate)
            its_meter.add(piece.audio)
            return its_meter, wiring.glimpse(piece.audio[: len(piece.audio) - piece.overlap]) if blind else None

        changes: list[Change] = []
        for piece, (its_meter, glimpse) in work_ahead(measure, pieces, cores, self.several):
            meter += its_meter
            changes += wiring.judge(glimpse, piece.start) if glimpse else []
        self.channels, self.unrelated, self.changes = meter.channels(), wiring.unrelated(), changes[:MOST_CHANGES]
        self.frames, self._clip = piece.start + len(piece.audio), [] if piece.start else [piece]

    def pieces(self) -> Iterable[Piece]:
        """Another pass."""
        return self._clip or cut(self._reader.blocks(), self._rate, self._extra_channels)

    def map(self, work: Callable[[np.ndarray, int], Result]) -> Iterator[Result]:
        """Another pass, as a method's survey takes it: `work` on each piece's audio and first frame."""
        made = work_ahead(lambda piece: work(piece.audio, piece.start), self.pieces(), self._cores, self.several)
        return map(itemgetter(1), made)
