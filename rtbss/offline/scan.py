"""The first pass over a recording: which channels are live, and what happened to them."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from rtbss.errors import InputError
from rtbss.offline.pieces import Piece, cut
from rtbss.offline.reader import Reader
from rtbss.signal.channels import ChannelMeter
from rtbss.signal.wiring import Change, Wiring

MOST_CHANGES = 32  # of the wiring that are followed, as each one keeps the sources' posteriors


class Scan:
    """Reads the recording once. Its wiring is followed only if it is separated `blind`.

    Attributes:
        channels: The live ones.
        unrelated: Those among them whose sound comes and goes with no other's.
        clip: The only piece, if there is just one. It is not read again.
    """

    clip: Piece | None = None

    def __init__(self, read: Callable[[], Iterable[np.ndarray]], sample_rate: int, blind: bool = True) -> None:
        self._reader, self._rate = Reader(read, sample_rate), sample_rate
        meter = wiring = piece = None
        changes: list[Change] = []
        for piece in self.pieces():
            meter = meter or ChannelMeter(piece.audio.shape[1], sample_rate)
            wiring = wiring or Wiring(piece.audio.shape[1], sample_rate)
            meter.add(piece.audio)
            changes += wiring.add(piece.audio[: len(piece.audio) - piece.overlap]) if blind else []
        if meter is None or wiring is None or piece is None:
            raise InputError("there is no audio data")
        self.channels, self.unrelated, self.changes = meter.channels(), wiring.unrelated(), changes[:MOST_CHANGES]
        self.clip = None if piece.start else piece

    def pieces(self) -> Iterable[Piece]:
        """Another pass."""
        return [self.clip] if self.clip else cut(self._reader.blocks(), self._rate)

    def stretches(self) -> Iterator[tuple[np.ndarray, int]]:
        """The pieces as a method's survey takes them. They are read only if it asks."""
        for piece in self.pieces():
            yield piece.audio, piece.start
