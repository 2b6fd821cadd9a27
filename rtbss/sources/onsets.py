"""The spectra that sources are found in, with weight on the direct sound."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from rtbss.kernels import tiles
from rtbss.models import covariance
from rtbss.models.mixture.angular import Points
from rtbss.models.mixture.directions import soften_levels
from rtbss.signal.onsets import onset_weights
from rtbss.transforms.grid import Grid
from rtbss.transforms.stft import Stft

WINDOW_MS = 32  # short enough to catch the direct sound alone, long enough for microphones metres apart
TOP_HZ = 8000
FULL_WEIGHT_HZ = 2000  # lower bins say less about a delay, and reverberation biases them


@dataclass(frozen=True)
class Onsets:
    """The short spectra that sources are found in, their power, and how far each point is an onset, from 0 to 1."""

    plain: np.ndarray
    power: np.ndarray
    rise: np.ndarray
    grid: Grid
    frame_seconds: float

    @classmethod
    def of(cls, audio: np.ndarray, sample_rate: int, floor: np.ndarray | None = None) -> "Onsets":
        """A short stretch needs the noise `floor` of a longer one."""
        stft = transform(sample_rate)
        top_hz = min(TOP_HZ, sample_rate / 2)
        spectra, grid = stft.analyse(audio, top_hz), stft.grid.below(top_hz)
        power = covariance.power(spectra)
        rise = onset_weights(power, floor)
        # These frames run past the end, and the cut would look like a click from straight ahead.
        rise[:, len(audio) // stft.hop :] = 0
        return cls(spectra, power, rise, grid, stft.hop / sample_rate)

    @cached_property
    def points(self) -> Points:
        """With softened levels, as directions describe them."""
        telling = tiles.tile(np.minimum(self.grid.frequencies / FULL_WEIGHT_HZ, 1))[:, None, None]
        return Points(soften_levels(self.plain), self.rise * telling)


@cache
def transform(sample_rate: int) -> Stft:
    return Stft(sample_rate, WINDOW_MS, taper=1)
