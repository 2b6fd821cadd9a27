"""Voices as the recording itself shows them: the mean and spread of each one's mel cepstra."""

from functools import cache

import numpy as np
import scipy.fft

COEFFICIENTS, FILTERS = 19, 26
SIZE = COEFFICIENTS + 1  # the last is 1 in a frame that counts, so that one outer product holds all the moments
RANGE_HZ, BIN_HZ = (100.0, 6000.0), 31.25
VOICED_BINS = 100  # whose power says whether a frame is speech
OVER_NOISE, LEAST_KEPT = 8.0, 0.3  # times the noise, and times the frame before last: less is only the room
# Two means of one voice lie `SAME + CHANCE / seconds` apart, in squared deviations, and two voices `OTHER` more.
SAME, CHANCE, OTHER = 0.32, 9.0, 4.0
LOG_SPREAD = 0.55  # of either distance
SUREST = 3.7  # in nats: voices alone never decide, as a cold or a whisper changes one


def cepstra(power: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """``(frames, SIZE)`` from power ``(bins, frames)``. Frames of noise or of dying echo are zero."""
    loudness = power[:VOICED_BINS].sum(axis=0)
    counts = (loudness > OVER_NOISE * floor[:VOICED_BINS].sum()) & (loudness > LEAST_KEPT * np.roll(loudness, 2))
    mel = _filters(len(power)) @ (power + floor)
    shape = scipy.fft.dct(np.log(mel + 1e-8 * mel.max(axis=0) + 1e-30).T, norm="ortho")[:, 1:SIZE]
    return np.column_stack([shape, np.ones(len(shape))]) * counts[:, None]


def sameness(moments: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """The log odds that each two voices are one, from the summed outer products of their `cepstra`."""
    counts = moments[:, -1, -1] + 1e-6
    means = moments[:, -1, :-1] / counts[:, None]
    within = (moments[:, :-1, :-1].sum(axis=0) - (means.T * counts) @ means) / counts.sum()
    whitened = np.linalg.solve(np.linalg.cholesky(within + 1e-2 * np.eye(COEFFICIENTS)), means.T).T
    chance = CHANCE / (np.where(counts > 1, seconds, 0) + 1e-3)
    same = SAME + chance + chance[:, None]
    distance = np.clip(np.sum((whitened - whitened[:, None]) ** 2, axis=2), same, same + OTHER)
    odds = (np.log(distance / (same + OTHER)) ** 2 - np.log(distance / same) ** 2) / (2 * LOG_SPREAD**2)
    return SUREST * np.tanh(odds / SUREST)


@cache
def _filters(bins: int) -> np.ndarray:
    centres = np.linspace(np.log1p(RANGE_HZ[0] / 700), np.log1p(RANGE_HZ[1] / 700), FILTERS + 2)
    distance = np.abs(np.log1p(np.arange(bins) * BIN_HZ / 700) - centres[1:-1, None]) / (centres[1] - centres[0])
    return np.maximum(1 - distance, 0).astype(np.float32)
