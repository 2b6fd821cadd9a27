"""Where one kind of audio ends and another begins, to the sample.

A filter that reaches across such an edge spreads the louder side over the other.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import label, maximum_position

CELL_SECONDS, SIDE_CELLS = 0.05, 20  # the loudest cell of a second is the level on each side of a step
STEP = 10 ** (20 / 10)  # a filter spreads about this much less than it passes
PULL = 0.7  # nats for each frame that an edge is moved, so that only a plain difference moves it
LOADING = 1e-6  # of a side's covariance


def level_steps(audio: np.ndarray, sample_rate: int) -> list[int]:
    """The frames at which the level rises or falls by a `STEP`, and stays there."""
    cell = round(CELL_SECONDS * sample_rate)
    cells = audio[: len(audio) // cell * cell].reshape(-1, cell, audio.shape[1])
    if len(cells) <= 2 * SIDE_CELLS:
        return []
    power = np.square(np.diff(cells, axis=1), dtype=np.float64).sum(axis=(1, 2))
    peaks = sliding_window_view(np.pad(power, SIDE_CELLS, "reflect"), SIDE_CELLS).max(axis=1)
    before, after = peaks[: len(power)], peaks[SIDE_CELLS + 1 :]
    levels = np.pad(np.log(power + 1e-300), 1, "edge")
    steps = []
    for sign, louder, softer in (-1, before, after), (1, after, before):
        # Many cells in a row have the loud side within reach, and the step lies in the steepest of them.
        runs, count = label((louder > STEP * softer) & (softer > 0))
        steps += [at for (at,) in maximum_position(sign * (levels[2:] - levels[:-2]), runs, range(1, count + 1))]
    return sorted(sharpened(audio, int(at) * cell + cell // 2, cell) for at in steps)


def sharpened(audio: np.ndarray, edge: int, reach: int) -> int:
    """The likeliest frame within `reach` of `edge` at which the samples go from one covariance to another."""
    start, stop = edge - reach, edge + reach
    sides = audio[max(start - reach, 0) : max(start, 0)], audio[stop : stop + reach]
    if min(len(side) for side in sides) <= audio.shape[1] or not all(side.any() for side in sides):
        return edge
    earlier, later = (_log_density(audio[start:stop], side.astype(np.float64)) for side in sides)
    return start + 1 + int(np.argmax(np.cumsum(earlier - later) - PULL * np.abs(np.arange(1 - reach, reach + 1))))


def rewired_at(audio: np.ndarray, edge: int, reach: int, channel: int) -> int:
    """The likeliest frame within `reach` of `edge` at which this `channel` begins to follow the others differently."""
    start, stop = max(edge - reach, 0), max(edge + reach, 0)
    sides = audio[max(start - reach, 0) : start], audio[stop : stop + reach]
    if min(len(side) for side in sides) <= audio.shape[1]:
        return edge
    earlier, later = (_log_surprise(audio[start:stop], side.astype(np.float64), channel) for side in sides)
    return start + 1 + int(np.cumsum(later - earlier).argmax())


def _log_surprise(samples: np.ndarray, like: np.ndarray, channel: int) -> np.ndarray:
    """The log of how far `channel` is from the mix of the others that predicts it in `like`."""
    weights = np.linalg.lstsq(np.delete(like, channel, axis=1), like[:, channel], LOADING**0.5)[0]
    return np.log(np.abs(samples @ np.insert(-weights, channel, 1)) + 1e-30)


def _log_density(samples: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Of a Cauchy distribution with the covariance of `like`. Its tails forgive the changing level of speech."""
    size = like.shape[1]
    spread = like.T @ like / len(like)
    spread += LOADING * np.trace(spread) * np.eye(size)
    distance = np.vecdot(samples @ np.linalg.inv(spread), samples)
    return -(np.linalg.slogdet(spread)[1] + (size + 1) * np.log1p(distance)) / 2
