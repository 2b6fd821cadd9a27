"""Finds sources that were mixed by gains alone, as on a mixing desk.

Where such a source sounds alone, a few frames in a row all lie on one real line, whatever the frequency. In a
room that almost never happens above the lowest frequencies.
"""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from rtbss.kernels import hermitian, tiles
from rtbss.kernels.cores import share_rows
from rtbss.kernels.hermitian import TINY
from rtbss.kernels.jit import kernel
from rtbss.kernels.lanes import lanes, scratch, spread
from rtbss.limits import MAX_SOURCES
from rtbss.models import covariance
from rtbss.models.mixture.directions import Directions
from rtbss.signal.levels import usual_level
from rtbss.sources.onsets import Onsets

RUN = 3  # frames that must agree; fewer agree by chance
IMPURITY = 3e-3  # of their power may lie off the line
TELLING_HZ = 1500.0  # below this, close microphones in a room pass the test too
LEAST_PURE = 0.02  # of the audible points above that, for a mix to count as panned
LEAST_REAL = 0.7  # of the points there that lie on any line
AUDIBLE = 1e-3  # of the usual power
ON_AXIS = 0.98  # of a point's power, in one channel
SWITCH = 4.0  # nats for a change between a room and a panned mix: more ignores a short jingle
SURE_ODDS, DENSE_ODDS = 2.0, -1.0  # the most nats for and against in a block, as a dense mix has no pure points either
SILENT_ODDS = -0.05  # of a block that shows nothing
TOLERANCE = 0.03  # radians around a direction; sources panned closer become one
CLEARANCE = 3.0  # tolerances around a source in which no other is sought
LEAST_SHARE = 0.015  # of the pure points' weight
SPREAD = 1e-4
_POINTS, _BY_CHANCE = 1500, 20


class Lines(NamedTuple):
    """Which audible points, shaped like `Onsets.power`, lie on a `real` line, and which on `any_line`."""

    audible: np.ndarray
    real: np.ndarray
    any_line: np.ndarray

    @classmethod
    def of(cls, onsets: Onsets) -> "Lines":
        impurity = tiles.full(1, *onsets.plain.shape[:2], 2)
        share_rows(len(impurity), _impurity, onsets.plain, impurity)
        audible = onsets.power > AUDIBLE * usual_level(onsets.power.mean(axis=(0, 2, 3))) + TINY
        audible[0, :, :, 0] = False  # the bin at 0 Hz is always real
        on_a_line = audible & (impurity < IMPURITY)
        return cls(audible, on_a_line[:, :, :1], on_a_line[:, :, 1:])


def panned_blocks(onsets: Onsets, edges: np.ndarray) -> np.ndarray:
    """For the frames from each of these `edges` to the next, whether they were mixed by gains alone."""

    def count(points: np.ndarray) -> np.ndarray:
        return np.add.reduceat(points.sum(axis=(0, 2, 3)), edges)

    lines, high = Lines.of(onsets), slice(onsets.grid.below(TELLING_HZ).bands, None)
    power, real_power = count(onsets.power), count(onsets.power * lines.real)
    if not lines.real[high].any() and (real_power <= LEAST_REAL * power).all():
        return np.zeros(len(edges), bool)
    # What one channel alone hears is on a real line too, but is as likely to be a close microphone's owner.
    on_axis = covariance.shares(onsets.plain).max(axis=2, keepdims=True) > ON_AXIS
    pure, audible = count((lines.real & ~on_axis)[high]), count((lines.audible & ~on_axis)[high])
    plenty = np.log((pure + _BY_CHANCE) / (LEAST_PURE * audible + _BY_CHANCE))
    # Without a room, delayed sources lie on lines too, but those are real only at a few frequencies.
    real = np.log((pure + _BY_CHANCE) / (LEAST_REAL * count((lines.any_line & ~on_axis)[high]) + _BY_CHANCE))
    odds = np.minimum(plenty, SURE_ODDS * real / -np.log(LEAST_REAL)).clip(DENSE_ODDS, SURE_ODDS) + SILENT_ODDS
    # A codec may drop the phase of the treble, which leaves one line at most. A lone source has all its power on one.
    if odds.max() > 0 and len(_gains(onsets, lines.real, 2)) < 2:
        odds = np.where((odds > 0) & (real_power <= LEAST_REAL * power), DENSE_ODDS, odds)
    tone = count(onsets.power * (lines.real & ~on_axis)) > (1 - IMPURITY) * power + TINY
    return _sticky(np.where(tone & (audible <= _BY_CHANCE), SURE_ODDS, odds), SWITCH) > 0


def find_panned(onsets: Onsets, known: Directions, count: int | None = None) -> tuple[Directions, np.ndarray]:
    """The `known` sources of panned audio and then up to `count` in all, and whether each of them sounds in it."""
    gains = _gains(onsets, Lines.of(onsets).real, count or MAX_SOURCES)
    if not len(gains):
        return known, np.zeros(len(known), bool)
    found = Directions.along(np.zeros_like(gains), gains, SPREAD, panned=True)
    same = np.einsum("aij,bji->ab", known.coherence, found.coherence).real > 1 - (CLEARANCE * TOLERANCE) ** 2
    new = np.flatnonzero(~same.any(axis=0))[: (count or MAX_SOURCES) - len(known)]
    return known + found[new], np.concatenate([same.any(axis=1), np.ones(len(new), bool)])


def _gains(onsets: Onsets, real: np.ndarray, most: int) -> np.ndarray:
    """``(lines, channels)``: up to `most` lines that many of the `real` points share."""
    band, frame, _, lane = np.nonzero(real)
    if np.count_nonzero(band >= onsets.grid.below(TELLING_HZ).bands) <= _BY_CHANCE:
        return np.zeros((0, onsets.plain.shape[2]))
    # Drawn by loudness, so that a bass in a few bins counts as much as a cymbal in many.
    loudness = np.cumsum(onsets.power[band, frame, 0, lane].astype(np.float64) ** 0.25)
    drawn = np.searchsorted(loudness, (np.arange(_POINTS) + 0.5) * loudness[-1] / _POINTS)
    parts = onsets.plain[band[drawn], frame[drawn], :, :, lane[drawn]]
    lines = parts[np.arange(_POINTS), :, np.sum(parts**2, axis=1).argmax(axis=1)]
    return _modes(lines / np.linalg.norm(lines, axis=1, keepdims=True), most)


def _sticky(odds: np.ndarray, switch: float) -> np.ndarray:
    """The posterior log odds of a chain of two states, in which a change costs `switch` nats."""

    def carried(odds: np.ndarray) -> np.ndarray:
        steps = accumulate(odds[:-1], lambda so_far, new: np.clip(so_far + new, -switch, switch), initial=0.0)
        return np.array(list(steps))

    return carried(odds) + odds + carried(odds[::-1])[::-1]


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
