"""How much of each point is new sound. An onset arrives by the direct path, before the room answers."""

from collections.abc import Sequence

import numpy as np

from rtbss.kernels import tiles
from rtbss.kernels.cores import share_rows
from rtbss.kernels.hermitian import TINY
from rtbss.kernels.jit import kernel
from rtbss.kernels.lanes import lanes, maximum
from rtbss.signal.levels import usual_level

MEMORY = 0.6  # of the average over the past, per frame: about as slow as a room's decay
RISE = 2.0  # over that average; lower finds more points, with more reverberation in them
FLOOR = 0.1  # the part of the time that a bin is taken to hold only noise
FLOOR_MARGIN = 1.5  # over the noise floor, so that steady noise has no onsets
EMPTY_BAND = 1e-7  # of the usual power; below this a band holds only leakage and rounding
_FLOOR_FRAMES, _STEADY_FRAMES = 128, 6


def noise_floor(power: np.ndarray) -> np.ndarray:
    """``(bands, 1, 1, WIDTH)``."""
    return noise_levels(power, [FLOOR])[0]


def noise_levels(power: np.ndarray, quantiles: Sequence[float]) -> list[np.ndarray]:
    """The levels that each bin is under for these parts of the time, outside digital silence."""
    some = power[:, :: max(power.shape[1] // _FLOOR_FRAMES, 1)]
    loudness = np.einsum("btkl->t", some) / some[:, 0].size
    usual = usual_level(loudness)
    ordered = np.moveaxis(some, 1, -1).compress(loudness >= 1e-9 * usual, axis=-1)
    ordered.sort()
    levels = (ordered[..., int(quantile * ordered.shape[-1])] for quantile in quantiles)
    return [tiles.full(level[:, None] + EMPTY_BAND * usual, len(power), 1, 1) for level in levels]


def steady_floor(power: np.ndarray) -> np.ndarray:
    """The `noise_floor` of the power over a few frames, which is nearer to the mean of a noise from one side."""
    run = min(_STEADY_FRAMES, power.shape[1])
    runs = power[:, : power.shape[1] // run * run].reshape(len(power), -1, run, 1, tiles.WIDTH)
    return noise_floor(runs.mean(axis=2))


def onset_weights(power: np.ndarray, floor: np.ndarray | None = None) -> np.ndarray:
    """Weights from 0 to 1, shaped like `power` ``(bands, frames, 1, WIDTH)``."""
    weights = tiles.empty(*power.shape[:-1])
    share_rows(len(power), _onsets, power, noise_floor(power) if floor is None else floor, weights)
    return weights


@kernel
def _onsets(start: int, stop: int, power_: np.ndarray, floor_: np.ndarray, out_: np.ndarray) -> None:
    power, floor, out = lanes(power_), lanes(floor_), lanes(out_)
    for band in range(start, stop):
        past = power[band, min(1, power.shape[1] - 1), 0]
        for frame in range(power.shape[1]):
            # The frame before overlaps this one, so the past ends two frames back.
            past = MEMORY * past + (1 - MEMORY) * power[band, max(frame - 2, 0), 0] + TINY
            expected = past + FLOOR_MARGIN * floor[band, 0, 0]
            out[band, frame, 0] = maximum(1 - RISE * expected / (power[band, frame, 0] + TINY), 0)
