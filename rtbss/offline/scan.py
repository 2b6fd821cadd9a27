"""The first pass over a recording: which channels are live, and what happened to them."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import TypeVar

import numpy as np

from rtbss.errors import InputError
from rtbss.offline.crew import Crew
from rtbss.offline.pieces import Piece, cut
from rtbss.offline.reader import Reader
from rtbss.signal.channels import ChannelMeter
from rtbss.signal.wiring import Change, Glimpse, Wiring

MOST_CHANGES = 32  # of the wiring that are followed, as each one keeps the sources' posteriors

Result = TypeVar("Result")


class Scan:
    """Reads the recording once, on these `cores`. Its wiring is followed only if it is separated `blind`.

    Attributes:
        channels: The live ones.
        unrelated: Those among them whose sound comes and goes with no other's.
        frames: Its length, without the silences that are skipped.
        crew: That suits its pieces.
    """

    def __init__(
        self,
        read: Callable[[], Iterable[np.ndarray]],
        sample_rate: int,
        cores: int,
        blind: bool = True,
        extra_channels: int = 0,
    ) -> None:
        self._reader, self._rate = Reader(read, sample_rate), sample_rate
        self._extra_channels = extra_channels
        self._clip: list[Piece] = []  # the only piece, if there is just one, which is not read again
        pieces = iter(self.pieces())
        if (piece := next(pieces, None)) is None:
            raise InputError("there is no audio data")
        self.crew, count = Crew.for_recording(piece, cores, extra_channels), piece.audio.shape[1]
        meter, wiring, pieces = ChannelMeter(count, sample_rate), Wiring(count, sample_rate), chain([piece], pieces)

        def measure(piece: Piece) -> tuple[Piece, ChannelMeter, Glimpse | None]:
            its_meter = ChannelMeter(count, sample_rate)
            its_meter.add(piece.audio)
            return piece, its_meter, wiring.glimpse(piece.audio[: len(piece.audio) - piece.overlap]) if blind else None

        changes: list[Change] = []
        for piece, its_meter, glimpse in self.crew.map(measure, pieces):
            meter += its_meter
            changes += wiring.judge(glimpse, piece.start) if glimpse else []
        self.channels, self.unrelated, self.changes = meter.channels(), wiring.unrelated(), changes[:MOST_CHANGES]
        self.frames, self._clip = piece.start + len(piece.audio), [] if piece.start else [piece]

    def pieces(self) -> Iterable[Piece]:
        """Another pass."""
        return self._clip or cut(self._reader.blocks(), self._rate, self._extra_channels)

    def map(self, work: Callable[[np.ndarray, int], Result]) -> Iterator[Result]:
        """Another pass, as a method's survey takes it: `work` on each piece's audio and first frame."""
        return self.crew.map(lambda piece: work(piece.audio, piece.start), self.pieces())
