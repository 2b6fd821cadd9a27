"""Aligns independently fitted bins by their activity over time, after Sawada, Araki and Makino (2011)."""

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.optimize import linear_sum_assignment

from rtbss.kernels import tiles
from rtbss.transforms.grid import Grid

STARTS, ROUNDS = 3, 8  # of the search for one activity per source; more seldom finds a better one
SETTLED = 0.999  # the correlation of two rounds' activities at which it ends sooner
START_HZ = 500.0, 4000.0  # where a single bin is likeliest to show them all
VOTING_HZ = 8000.0  # bins above this are aligned too, but are mostly noise
NEIGHBOURHOODS = 128, 48, 16, 6  # bins on each side, in the passes that follow


def align(responsibility: np.ndarray, grid: Grid, rng: np.random.Generator) -> np.ndarray:
    """`responsibility` ``(bands, frames, classes, WIDTH)`` with each bin's classes in one common order."""
    activity = _standardised(tiles.untile(responsibility).mT.copy())
    voting, bins = activity[: np.searchsorted(grid.frequencies, VOTING_HZ)], np.arange(len(activity))
    low, high = np.searchsorted(grid.frequencies, START_HZ).tolist()
    starts = activity[rng.integers(low, high, size=STARTS)]
    centroids = max((_search(voting, start) for start in starts), key=lambda found: found[0])[1]
    orders = _best_orders(centroids @ activity.mT)
    for width in NEIGHBOURHOODS:
        aligned = activity[bins[:, None], orders]
        near = uniform_filter1d(aligned, 2 * width + 1, axis=0, mode="constant")
        near *= 2 * width + 1
        near -= aligned
        for octave in (bins // 2, np.minimum(2 * bins, bins[-1])):
            near += aligned[octave]
        orders = _best_orders(_standardised(near) @ activity.mT)
    by_band = orders.reshape(len(responsibility), 1, tiles.WIDTH, -1).mT
    return tiles.copy(np.take_along_axis(responsibility, by_band, axis=2))


def _search(activity: np.ndarray, centroids: np.ndarray) -> tuple[float, np.ndarray]:
    """How well the bins' `activity` ``(bins, classes, frames)`` agrees with one for each class, and those."""
    rows, choices = activity.reshape(-1, activity.shape[2]), np.eye(len(centroids), dtype=np.float32)
    for _ in range(ROUNDS):
        orders = _best_orders((rows @ centroids.T).reshape(len(activity), len(centroids), -1).mT)
        summed = choices[orders.T].reshape(len(centroids), -1) @ rows
        last, centroids = centroids, _standardised(summed.copy())
        if np.vecdot(last, centroids).min() > SETTLED:
            break
    return np.vdot(summed, centroids), centroids


def _best_orders(scores: np.ndarray) -> np.ndarray:
    """From ``(bins, targets, classes)``, each bin's class for each target."""
    orders = scores.argmax(axis=2)
    for contested in np.flatnonzero((np.diff(np.sort(orders)) == 0).any(axis=1)):
        orders[contested] = linear_sum_assignment(scores[contested], maximize=True)[1]
    return orders


def _standardised(sequences: np.ndarray) -> np.ndarray:
    """In place."""
    sequences -= sequences.mean(axis=-1, keepdims=True)
    sequences /= np.sqrt(np.vecdot(sequences, sequences))[..., None] + 1e-6
    return sequences
