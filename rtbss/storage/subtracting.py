"""A track written again, less something. Where that is zero, the samples are the very same."""

import numpy as np

from rtbss.storage.likeness import Likeness
from rtbss.storage.lossless import Write


class Subtractor:
    """Gives `write` what is left of a track.

    Attributes:
        clipped: How many samples passed full scale, and were held there.
    """

    def __init__(self, likeness: Likeness, write: Write) -> None:
        self.clipped, self._bits = 0, likeness.bits
        self._blocks, self._write = likeness.samples(), write
        self._waiting = np.zeros((0, 0))

    def subtract(self, unwanted: np.ndarray) -> None:
        """Write as many of the track's next frames as `unwanted` has."""
        while len(unwanted):
            if not len(self._waiting):
                self._waiting = next(self._blocks, self._waiting)
            if not (frames := min(len(unwanted), len(self._waiting))):
                raise OSError("an input changed while it was read; is it still recording?")
            left = self._waiting[:frames] - unwanted[:frames].astype(np.float64)
            if self._bits:
                self.clipped += int(np.count_nonzero(np.abs(left) > 1 + 2.0**-self._bits))
            self._write(left)
            self._waiting, unwanted = self._waiting[frames:], unwanted[frames:]

    def copy(self) -> None:
        """Write all of the track as it is, in place of any `subtract`."""
        for block in self._blocks:
            self._write(block)
