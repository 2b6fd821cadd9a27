"""Aligns independently fitted bins by their activity over time, after Sawada, Araki and Makino (2011)."""

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.optimize import linear_sum_assignment

from rtbss.kernels import tiles
from rtbss.transforms.grid import Grid

STARTS, ROUNDS = 3, 8  # of the search for one activity per source; more seldom finds a better one
START_HZ = 500.0, 4000.0  # where a single bin is likeliest to show them all
VOTING_HZ = 8000.0  # bins above this are aligned too, but are mostly noise
NEIGHBOURHOODS = 128, 48, 16, 6  # bins on each side, in the passes that follow


def align(responsibility: np.ndarray, grid: Grid, rng: np.random.Generator) -> np.ndarray:
    """`responsibility` ``(bands, frames, classes, WIDTH)`` with each bin's classes in one common order."""
    by_bin = tiles.untile(responsibility).mT.copy()
    activity, bins = _standardised(by_bin), np.arange(len(by_bin))
    voting = activity[grid.frequencies < VOTING_HZ]

    def centroids_from(centroids: np.ndarray) -> tuple[float, np.ndarray]:
        for _ in range(ROUNDS):
            mean = _ordered(voting, voting, centroids).mean(axis=0)
            centroids = _standardised(mean)
        return np.vdot(mean, centroids), centroids

    low, high = np.searchsorted(grid.frequencies, START_HZ).tolist()
    starts = rng.integers(low, high, size=STARTS)
    targets = max(map(centroids_from, activity[starts]), key=lambda found: found[0])[1]
    for width in NEIGHBOURHOODS:
        aligned = _ordered(activity, activity, targets)
        near = (2 * width + 1) * uniform_filter1d(aligned, 2 * width + 1, axis=0, mode="constant") - aligned
        targets = _standardised(near + aligned[bins // 2] + aligned[np.minimum(2 * bins, bins[-1])])  # and octaves
    return tiles.tile(_ordered(by_bin, activity, targets).mT)


def _ordered(values: np.ndarray, activity: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """`values` ``(bins, classes, frames)``, in the order in which each bin's `activity` best matches `targets`."""
    orders = [linear_sum_assignment(scores, maximize=True)[1] for scores in targets @ activity.mT]
    return values[np.arange(len(values))[:, None], orders]


def _standardised(sequences: np.ndarray) -> np.ndarray:
    centred = sequences - sequences.mean(axis=-1, keepdims=True)
    return centred / (np.linalg.norm(centred, axis=-1, keepdims=True) + 1e-6)
