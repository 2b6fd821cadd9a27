"""Where a recorder dropped samples or was paused: steps in the lags that drift does not explain.

A change of turn is a step too. So a step counts if it is longer than any room, or if the whole pattern of echoes
comes again behind it, moved by as much.
"""

import numpy as np
from scipy import fft
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from rtbss.signal.alignment.drift import SWAY_SECONDS, best_path
from rtbss.signal.alignment.lags import AGREEING, Lags

ROOM_SECONDS = 0.08  # the paths and early echoes of a room lie within this of their middle
SKIP_COST = 12  # windows that must bear out a long step
SIDE_SECONDS, CELL_SECONDS = 30, 5  # the patterns before and after each cell's edge are compared
BINS = 4096  # of `SWAY_SECONDS` each
SHORTEST_SECONDS = 0.001
ALIKE, UNLIKE = 0.55, 0.4  # how well the moved pattern must fit, and the unmoved one at most as a part of that
RICH = 4  # distinct peaks that a pattern needs: a lone one fits any other talker's


def find_skips(found: Lags, sure: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The times of the steps in lags that are free of drift, and the lead before the first and after each.

    Long steps rest on the peaks that are `sure`.
    """
    times, leads = _long_steps(found.where(sure))
    level = found._replace(lags=found.lags - leads[np.searchsorted(times, found.times)])
    steps = dict(zip(times, np.diff(leads), strict=True))
    for time, size in _short_steps(level.where(np.abs(level.lags) < BINS * SWAY_SECONDS / 2)):
        time = next((other for other in times if abs(other - time) < SIDE_SECONDS / 2), time)
        steps[time] = steps.get(time, 0) + size
    return np.array(sorted(steps)), leads[0] + np.cumsum([0, *(steps[time] for time in sorted(steps))])


def middle(lags: np.ndarray) -> float:
    """Halfway between the talkers on either side, however unequal their shares."""
    return float(np.quantile(lags, [0.05, 0.95]).mean())


def _long_steps(found: Lags) -> tuple[np.ndarray, np.ndarray]:
    times, window = np.unique(found.times, return_inverse=True)
    places, counts = np.unique(np.round(found.lags / ROOM_SECONDS * 4), return_counts=True)
    places = places[counts >= min(AGREEING, counts.max())] * ROOM_SECONDS / 4
    gains = np.zeros((len(times), len(places)), np.float32)
    for state, place in enumerate(places):
        gains[window[np.abs(found.lags - place) < ROOM_SECONDS], state] = 1
    path = places[best_path(gains, SKIP_COST * (1 - np.eye(len(places))))]
    edges = np.flatnonzero(np.diff(path)) + 1
    inside = np.abs(found.lags - path[window]) < ROOM_SECONDS
    runs = np.searchsorted(edges, window, side="right")
    leads = [middle(found.lags[inside & (runs == run)]) for run in range(len(edges) + 1)]
    return (times[edges - 1] + times[edges]) / 2, np.array(leads)


def _short_steps(found: Lags) -> list[tuple[float, float]]:
    bins = np.round(found.lags / SWAY_SECONDS).astype(int) % BINS

    def pattern(start: float, end: float) -> np.ndarray:
        counts = np.bincount(bins[slice(*np.searchsorted(found.times, [start, end]))], minlength=BINS)
        return gaussian_filter1d(np.log1p(counts) * (counts > 1), 1.0, mode="wrap")

    candidates = []
    for edge in np.arange(found.times[0] + CELL_SECONDS, found.times[-1], CELL_SECONDS):
        before, after = pattern(edge - SIDE_SECONDS, edge), pattern(edge, edge + SIDE_SECONDS)
        fits = fft.irfft(fft.rfft(before).conj() * fft.rfft(after))
        fits /= np.linalg.norm(before) * np.linalg.norm(after) + 1e-20
        shift = (int(fits.argmax()) + BINS // 2) % BINS - BINS // 2
        shared = before * np.roll(after, -shift)
        peaks = (shared == maximum_filter1d(shared, 31, mode="wrap")) & (shared > 0.1 * shared.max())
        moved = abs(shift) * SWAY_SECONDS >= SHORTEST_SECONDS and fits[shift] > max(ALIKE, fits[0] / UNLIKE)
        if moved and peaks.sum() >= RICH:
            near = np.flatnonzero(np.abs(found.times - edge) < SIDE_SECONDS)
            last_before = near[np.cumsum(shared[bins[near]] - shared[(bins[near] - shift) % BINS]).argmax()]
            candidates.append((fits[shift] - fits[0], found.times[last_before], shift * SWAY_SECONDS))
    steps: list[tuple[float, float]] = []
    for _, time, size in sorted(candidates, reverse=True):
        if all(abs(time - other) > SIDE_SECONDS for other, _ in steps):
            steps.append((time, size))
    return steps
