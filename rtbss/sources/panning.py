"""Finds sources that were mixed by gains alone, as on a mixing desk.

Where such a source sounds alone, a few frames in a row all lie on one real line, whatever the frequency. In a
room that almost never happens above the lowest frequencies.
"""

import numpy as np

from rtbss.kernels import hermitian, tiles
from rtbss.kernels.cores import share_rows
from rtbss.kernels.hermitian import TINY
from rtbss.kernels.jit import kernel
from rtbss.kernels.lanes import lanes, scratch, spread
from rtbss.limits import MAX_SOURCES
from rtbss.models import covariance
from rtbss.models.mixture.directions import Directions
from rtbss.transforms.grid import Grid

RUN = 3  # frames that must agree; fewer agree by chance
IMPURITY = 3e-3  # of their power may lie off the line
TELLING_HZ = 1500.0  # below this, close microphones in a room pass the test too
LEAST_PURE = 0.02  # of the audible points above that, for a mix to count as panned
LEAST_REAL = 0.7  # of the points there that lie on any line
AUDIBLE = 1e-3  # of the mean power
TOLERANCE = 0.03  # radians around a direction; sources panned closer become one
CLEARANCE = 3.0  # tolerances around a source in which no other is sought
LEAST_SHARE = 0.015  # of the pure points' weight
SPREAD = 1e-4
_POINTS, _BY_CHANCE = 1500, 20


def find_panned(spectra: np.ndarray, grid: Grid, count: int | None, fewest: int = 2) -> Directions | None:
    """The panned sources, or None unless there are `count` of them or, without a count, at least `fewest`."""
    impurity, power = tiles.full(1, *spectra.shape[:2], 2), covariance.power(spectra)
    share_rows(len(spectra), _impurity, spectra, impurity)
    audible = power > AUDIBLE * power.mean() + TINY
    on_a_line = audible & (impurity < IMPURITY)
    on_a_line[0, :, :, 0] = False  # the bin at 0 Hz is always real
    pure, high = on_a_line[:, :, :1], slice(grid.below(TELLING_HZ).bands, None)
    # Without a room, delayed sources lie on lines too, but those are real only at a few frequencies.
    needed = max(LEAST_PURE * np.count_nonzero(audible[high]), LEAST_REAL * np.count_nonzero(on_a_line[high, :, 1]))
    if np.count_nonzero(pure[high]) <= needed + _BY_CHANCE:
        return None
    band, frame, _, lane = np.nonzero(pure)
    # Drawn by loudness, so that a bass in a few bins counts as much as a cymbal in many.
    loudness = np.cumsum(power[band, frame, 0, lane].astype(np.float64) ** 0.25)
    drawn = np.searchsorted(loudness, (np.arange(_POINTS) + 0.5) * loudness[-1] / _POINTS)
    parts = spectra[band[drawn], frame[drawn], :, :, lane[drawn]]
    lines = parts[np.arange(_POINTS), :, np.sum(parts**2, axis=1).argmax(axis=1)]
    gains = _modes(lines / np.linalg.norm(lines, axis=1, keepdims=True), count or MAX_SOURCES)
    if len(gains) < (count or fewest):
        return None
    return Directions.along(np.zeros_like(gains), gains, SPREAD, panned=True)


def follow_panned(spectra: np.ndarray, grid: Grid, known: Directions) -> tuple[Directions, np.ndarray] | None:
    """The `known` sources, then any new ones, and 1 for each in every frame if it sounds; None if not panned."""
    found = find_panned(spectra, grid, None, 1 if known.panned else 2)
    if found is None or (len(known) and not known.panned):
        return None
    same = np.einsum("aij,bji->ab", known.coherence, found.coherence).real > 1 - (CLEARANCE * TOLERANCE) ** 2
    new = ~same.any(axis=0)
    sounding = np.concatenate([same.any(axis=1), new[new]])
    return known + found[np.flatnonzero(new)], np.tile(sounding.astype(float), (spectra.shape[1], 1))


def _modes(lines: np.ndarray, most: int) -> np.ndarray:
    """Up to `most` sharp peaks among unit vectors whose sign means nothing."""
    distance = np.sqrt(np.maximum(1 - (lines @ lines.T) ** 2, 0))
    near, around = (np.count_nonzero(distance < reach * TOLERANCE, axis=1) for reach in (1, CLEARANCE))
    height = np.where(2 * near > around, near, 0)
    modes: list[np.ndarray] = []
    while len(modes) < most and height.max() >= LEAST_SHARE * len(lines):
        peak = distance[height.argmax()]
        members = lines[peak < TOLERANCE]
        modes.append(np.linalg.eigh(members.T @ members)[1][:, -1])
        height[peak < CLEARANCE * TOLERANCE] = 0
    return np.reshape(modes, (len(modes), lines.shape[1]))


@kernel
def _impurity(start: int, stop: int, spectra_: np.ndarray, out_: np.ndarray) -> None:
    """For each run of frames, the part of its power that is off the best real line, and off the best line."""
    spectra, out, size = lanes(spectra_), lanes(out_), spectra_.shape[2]
    recent, mean = scratch((RUN, size, size)), scratch((size, size))
    for band in range(start, stop):
        for frame in range(spectra.shape[1]):
            point = recent[frame % RUN]
            hermitian.outer(spectra[band, frame], point)
            hermitian.scale(1 / (RUN * hermitian.trace(point) + TINY), point, point)
            if frame >= RUN - 1:
                hermitian.scale(1, recent[0], mean)
                for past in range(1, RUN):
                    hermitian.add(1, recent[past], mean)
                impurity, imaginary = (1 - hermitian.inner(mean, mean)) / 2, spread(0)
                for i in range(size):
                    for j in range(i):
                        imaginary += mean[j, i] * mean[j, i]
                out[band, frame - RUN // 2, 0], out[band, frame - RUN // 2, 1] = (impurity + imaginary, impurity)
