"""Directions that may be sources, read off single frames by their cross-correlations."""

import numpy as np

from rtbss.kernels.cores import share_rows
from rtbss.kernels.hermitian import TINY
from rtbss.models.mixture.directions import Directions, strongest_lags
from rtbss.models.mixture.e_step import e_step
from rtbss.sources.onsets import Onsets
from rtbss.transforms.grid import Grid

CLEAREST = 160  # frames that are considered; more rarely holds another source
PROPOSALS = 24  # of those, chosen to differ from one another
FRAMES_PER_PROPOSAL = 4  # at least, as neighbouring frames propose the same
SPREAD = 0.3  # a single frame gives only a rough direction
_BATCH = 32  # frames whose correlations fit in cache


def propose(onsets: Onsets, known: Directions, frames: slice) -> Directions:
    """The directions of some of these frames, each of which seems to hold one source that is not `known`."""
    spectra, weights = np.ascontiguousarray(onsets.spectra[:, frames]), onsets.weights[:, frames]
    if len(known):
        classes = known.with_diffuse().classes(onsets.grid).tempered(2)
        weights = weights * e_step(spectra, classes).responsibility[:, :, -1:] * np.float32(len(known) + 1)
    count, channels = spectra.shape[1:3]
    delays, gains, clarity = np.empty((count, channels)), np.empty((count, channels)), np.empty(count)

    def read(start: int, stop: int) -> None:
        for first in range(start * _BATCH, stop * _BATCH, _BATCH):
            batch = slice(first, first + _BATCH)
            delays[batch], gains[batch], clarity[batch] = _read_frames(
                spectra[:, batch], weights[:, batch], onsets.grid
            )

    share_rows(-(-count // _BATCH), read)
    clearest = np.argsort(-clarity, kind="stable")[:CLEAREST]
    directions = Directions.along(delays[clearest], gains[clearest], SPREAD)
    chosen, novelty = [], 1 - directions.likeness(known).max(axis=1, initial=0)
    for _ in range(min(PROPOSALS, -(-count // FRAMES_PER_PROPOSAL))):
        chosen.append(int(np.argmax(clarity[clearest] ** 3 * np.sqrt(np.maximum(novelty, 0)))))
        novelty = np.minimum(novelty, 1 - directions.likeness_to(chosen[-1]))
    return directions[np.unique(chosen)]


def _read_frames(spectra: np.ndarray, weights: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each frame's delays and gains, and how far its correlation peaks stand above chance."""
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
    clarity = np.abs(peaks).mean(axis=1) / np.sqrt(np.sum(weights**2, axis=(1, 2)) / 2 + 4)
    return delays, np.copysign(np.sqrt(levels / levels.sum(axis=1, keepdims=True)), signs), clarity
