"""Directions that may be sources, read off single frames by their cross-correlations."""

import numpy as np

from rtbss.kernels.cores import share_rows
from rtbss.kernels.hermitian import TINY
from rtbss.models.mixture import angular
from rtbss.models.mixture.directions import Directions, strongest_lags
from rtbss.sources.onsets import Onsets
from rtbss.transforms.grid import Grid

READ = 320  # frames with the most onsets, whose correlations are taken; fewer miss a quiet talker
CLEAREST = 160  # of those, that are considered; more rarely holds another source
PROPOSALS = 24  # of those, chosen to differ from one another
FRAMES_PER_PROPOSAL = 4  # at least, as neighbouring frames propose the same
SPREAD = 0.3  # a single frame gives only a rough direction
_BATCH = 32  # frames whose correlations fit in cache


def propose(onsets: Onsets, known: Directions, frames: slice) -> Directions:
    """The directions of some of these frames, each of which seems to hold one source that is not `known`."""
    points = angular.Points(*(np.ascontiguousarray(each[:, frames]) for each in onsets.points))
    weights = angular.unexplained(points, known.forms(onsets.grid)) if len(known) else points.weights
    chance = np.sqrt(np.einsum("btkl,btkl->t", weights, weights) / 2 + 4)
    read_frames = np.sort(np.argsort(-np.einsum("btkl->t", weights) / chance, kind="stable")[:READ])
    count, channels = len(read_frames), points.spectra.shape[2]
    delays, gains, clarity = np.empty((count, channels)), np.empty((count, channels)), np.empty(count)

    def read(start: int, stop: int) -> None:
        for first in range(start * _BATCH, stop * _BATCH, _BATCH):
            batch = slice(first, first + _BATCH)
            chosen = read_frames[batch]
            delays[batch], gains[batch], peaks = _read_frames(
                points.spectra[:, chosen], weights[:, chosen], onsets.grid
            )
            clarity[batch] = peaks / chance[chosen]

    share_rows(-(-count // _BATCH), read)
    clearest = np.argsort(-clarity, kind="stable")[:CLEAREST]
    directions = Directions.along(delays[clearest], gains[clearest], SPREAD)
    chosen, novelty = [], 1 - directions.likeness(known).max(axis=1, initial=0)
    for _ in range(min(PROPOSALS, -(-count // FRAMES_PER_PROPOSAL))):
        chosen.append(int(np.argmax(clarity[clearest] ** 3 * np.sqrt(np.maximum(novelty, 0)))))
        novelty = np.minimum(novelty, 1 - directions.likeness_to(chosen[-1]))
    return directions[np.unique(chosen)]


def _read_frames(spectra: np.ndarray, weights: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each frame's delays and gains, and the mean height of its correlation peaks."""
    points = np.ascontiguousarray(spectra.transpose(1, 2, 0, 4, 3)).view(np.complex64).reshape(*spectra.shape[1:3], -1)
    weights = weights.transpose(1, 2, 0, 3).reshape(len(points), 1, -1)
    sizes = np.abs(points) + np.float32(TINY**0.5)
    levels = np.sum(sizes**2 * (weights / np.sum(sizes**2, axis=1, keepdims=True)), axis=2) + TINY
    points *= 1 / sizes
    frame, loudest = np.arange(len(points))[:, None], levels.argmax(axis=1)[:, None]
    others = (loudest + np.arange(1, points.shape[1])) % points.shape[1]
    delays, signs = np.zeros(levels.shape), np.ones(levels.shape)
    delays[frame, others], peaks = strongest_lags(
        points[frame, others] * (weights * points[frame, loudest].conj()), grid
    )
    signs[frame, others] = peaks
    return delays, np.copysign(np.sqrt(levels / levels.sum(axis=1, keepdims=True)), signs), np.abs(peaks).mean(axis=1)
