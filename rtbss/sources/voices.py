"""A rough print of a voice, to tell a talker who moved from a new one: its pitch range and its timbre."""

import numpy as np
import scipy.fft

from rtbss.kernels import tiles
from rtbss.kernels.blur import gaussian
from rtbss.transforms.stft import Stft

PITCH_HZ = 65.0, 400.0
PITCH_STEPS, TIMBRE_STEPS = 64, 20
SIZE = PITCH_STEPS + TIMBRE_STEPS
HARMONICS_BELOW_HZ = 2000.0
TIMBRE_HZ = 100.0, 7500.0
TIMBRE_DB = 10.0  # a difference in timbre that cancels a perfect match in pitch
_COMPRESSION = 0.6  # of magnitudes, so that no single formant or shout decides


def describe(voices: np.ndarray, sample_rate: int) -> np.ndarray:
    """The print ``(sources, SIZE)`` of each column of `voices`. Prints of one voice may be averaged."""
    stft = Stft(sample_rate, 64, taper=1)
    spectra = stft.analyse(voices, TIMBRE_HZ[1])
    magnitude = tiles.untile((spectra[:, :, :, 0] ** 2 + spectra[:, :, :, 1] ** 2 + 1e-12) ** (_COMPRESSION / 2)).T

    harmonics = magnitude[..., : round(HARMONICS_BELOW_HZ / stft.grid.bin_hz)]
    lags = 8 * harmonics.shape[-1]
    period = np.arange(*(round(lags * stft.grid.bin_hz / hz) for hz in PITCH_HZ[::-1]))
    periodicity = scipy.fft.irfft(harmonics, lags)[..., period]
    step = (np.log(period[-1] / period) / np.log(period[-1] / period[0]) * (PITCH_STEPS - 1)).astype(int)
    votes = zip(step[periodicity.argmax(axis=-1)], np.maximum(periodicity.max(axis=-1), 1e-9), strict=True)
    pitch = np.array([np.convolve(np.bincount(*vote, PITCH_STEPS), gaussian(2.5), "same") for vote in votes])

    mean = magnitude.mean(axis=1)
    edges = np.minimum(np.geomspace(*TIMBRE_HZ, TIMBRE_STEPS + 1) / stft.grid.bin_hz, mean.shape[1] - 1).astype(int)
    timbre = 20 / _COMPRESSION * np.log10(np.add.reduceat(mean, edges, axis=1)[:, :-1])
    return np.hstack([pitch / pitch.sum(axis=1, keepdims=True), timbre - timbre.mean(axis=1, keepdims=True)])


def likeness(one: np.ndarray, other: np.ndarray) -> float:
    """At most 1. On two seconds of speech, one stranger in ten scores over 0.45, and one in fifty over 0.6."""
    overlap = np.sqrt(one[:PITCH_STEPS] * other[:PITCH_STEPS]).sum()
    return float(overlap - np.std(one[PITCH_STEPS:] - other[PITCH_STEPS:]) / TIMBRE_DB)
