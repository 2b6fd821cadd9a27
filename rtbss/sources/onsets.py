"""The spectra that sources are found in, with weight on the direct sound."""

from dataclasses import dataclass

import numpy as np

from rtbss.kernels import tiles
from rtbss.models import covariance
from rtbss.models.mixture.directions import soften_levels
from rtbss.signal.onsets import onset_weights
from rtbss.transforms.grid import Grid
from rtbss.transforms.stft import Stft

WINDOW_MS = 32  # short enough to catch the direct sound alone, long enough for microphones metres apart
TOP_HZ = 8000
FULL_WEIGHT_HZ = 2000  # lower bins say less about a delay, and reverberation biases them


@dataclass(frozen=True)
class Onsets:
    """The short spectra that sources are found in, `plain` and with softened levels, and each point's weight."""

    plain: np.ndarray
    spectra: np.ndarray
    weights: np.ndarray
    grid: Grid
    frame_seconds: float

    @classmethod
    def of(cls, audio: np.ndarray, sample_rate: int) -> "Onsets":
        stft = Stft(sample_rate, WINDOW_MS, taper=1)
        top_hz = min(TOP_HZ, sample_rate / 2)
        spectra, grid = stft.analyse(audio, top_hz), stft.grid.below(top_hz)
        weights = onset_weights(covariance.power(spectra))
        emphasis = np.minimum(grid.frequencies / FULL_WEIGHT_HZ, 1)
        weights *= tiles.tile(emphasis)[:, None, None]
        weights[:, -2:] = 0  # these frames run past the end, and the cut would look like a click from straight ahead
        return cls(spectra, soften_levels(spectra), weights, grid, stft.hop / sample_rate)
