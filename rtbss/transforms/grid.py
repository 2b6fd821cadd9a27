"""Where the bins of a spectrum lie."""

from typing import NamedTuple

import numpy as np

from rtbss.kernels.tiles import WIDTH


class Grid(NamedTuple):
    """The lowest `bands` bands of the bins that a transform of `size` samples has at `sample_rate`."""

    sample_rate: float
    size: int
    bands: int

    @classmethod
    def spaced(cls, bin_hz: float, bands: int) -> "Grid":
        """The whole of a transform with this spacing. Its last band holds only the bin at Nyquist."""
        size = max(2 * WIDTH * (bands - 1), 1)
        return cls(bin_hz * size, size, bands)

    @property
    def bin_hz(self) -> float:
        return self.sample_rate / self.size

    @property
    def bins(self) -> int:
        """Those that are real. The lanes past Nyquist only repeat it."""
        return min(self.size // 2 + 1, self.bands * WIDTH)

    @property
    def frequencies(self) -> np.ndarray:
        """Of every lane, ``(bands * WIDTH,)``."""
        return np.arange(self.bands * WIDTH) * self.bin_hz

    def below(self, top_hz: float) -> "Grid":
        """The bands up to about this frequency."""
        return self._replace(bands=int(min(self.bands, np.round(top_hz / self.bin_hz / WIDTH))))
