"""How much of each point is new sound. An onset arrives by the direct path, before the room answers."""

from dataclasses import dataclass

import numpy as np

from rtbss.kernels import tiles
from rtbss.kernels.cores import share_rows
from rtbss.kernels.hermitian import TINY
from rtbss.kernels.jit import kernel
from rtbss.kernels.lanes import lanes, maximum
from rtbss.models import covariance
from rtbss.models.mixture.directions import soften_levels
from rtbss.transforms.stft import Stft

WINDOW_MS = 32  # short enough to catch the direct sound alone, long enough for microphones metres apart
TOP_HZ = 8000
FULL_WEIGHT_HZ = 2000  # lower bins say less about a delay, and reverberation biases them
MEMORY = 0.6  # of the average over the past, per frame: about as slow as a room's decay
RISE = 2.0  # over that average; lower finds more points, with more reverberation in them
FLOOR_MARGIN = 1.5  # over the noise floor, so that steady noise has no onsets
EMPTY_BAND = 1e-7  # of the mean power; below this a band holds only leakage and rounding
_FLOOR_FRAMES = 128


@dataclass(frozen=True)
class Onsets:
    """The short spectra that sources are found in, `plain` and with softened levels, and each point's weight."""

    plain: np.ndarray
    spectra: np.ndarray
    weights: np.ndarray
    bin_hz: float
    frame_seconds: float

    @classmethod
    def of(cls, audio: np.ndarray, sample_rate: int) -> "Onsets":
        stft = Stft(sample_rate, WINDOW_MS, taper=1)
        spectra = stft.analyse(audio, min(TOP_HZ, sample_rate / 2))
        weights = onset_weights(covariance.power(spectra))
        emphasis = np.minimum(tiles.frequencies(len(spectra), stft.bin_hz) / FULL_WEIGHT_HZ, 1)
        weights *= tiles.tile(emphasis)[:, None, None]
        weights[:, -2:] = 0  # these frames run past the end, and the cut would look like a click from straight ahead
        return cls(spectra, soften_levels(spectra), weights, stft.bin_hz, stft.hop / sample_rate)


def noise_floor(power: np.ndarray) -> np.ndarray:
    """The level that each bin exceeds 90% of the time, outside digital silence: ``(bands, 1, 1, WIDTH)``."""
    some = power[:, :: max(power.shape[1] // _FLOOR_FRAMES, 1)]
    loudness = some.mean(axis=(0, 2, 3))
    some = some[:, loudness >= 1e-9 * loudness.max()]
    floor = np.sort(np.moveaxis(some, 1, -1).copy())[..., some.shape[1] // 10]
    return tiles.full(floor[:, None] + EMPTY_BAND * loudness.mean(), len(power), 1, 1)


def onset_weights(power: np.ndarray) -> np.ndarray:
    """Weights from 0 to 1, shaped like `power` ``(bands, frames, 1, WIDTH)``."""
    weights = tiles.empty(*power.shape[:-1])
    share_rows(len(power), _onsets, power, noise_floor(power), (MEMORY, RISE, FLOOR_MARGIN), weights)
    return weights


@kernel
def _onsets(start: int, stop: int, power_: np.ndarray, floor_: np.ndarray, rule: tuple, out_: np.ndarray) -> None:
    power, floor, out = lanes(power_), lanes(floor_), lanes(out_)
    memory, rise, margin = rule
    for band in range(start, stop):
        past = power[band, min(1, power.shape[1] - 1), 0]
        for frame in range(power.shape[1]):
            # The frame before overlaps this one, so the past ends two frames back.
            past = memory * past + (1 - memory) * power[band, max(frame - 2, 0), 0] + TINY
            expected = past + margin * floor[band, 0, 0]
            out[band, frame, 0] = maximum(1 - rise * expected / (power[band, frame, 0] + TINY), 0)
