"""The clock between two tracks, if they share sound."""

from collections.abc import Sequence

import numpy as np

from rtbss.signal.alignment import lags
from rtbss.signal.alignment.clock import Clock
from rtbss.signal.alignment.drift import fit_drift, pair_up
from rtbss.signal.alignment.guide import GUIDE_RATE, Guide
from rtbss.signal.alignment.lags import Anchor, Lags
from rtbss.signal.alignment.skips import ROOM_SECONDS, find_skips, middle
from rtbss.signal.alignment.speech import CELL_SECONDS, speech

PATH_SECONDS = 0.03  # a lag that sound's way through a room explains
STEADY_ENOUGH = 0.6  # tracks that start together get the benefit of the doubt, or a walking talker sets them adrift
RECURRING_SECONDS = 30
LEAST_SECONDS = 5  # of shared sound, but in a clip; trades short overlaps against a sound that comes twice
SHARED = 0.55  # of one track's speech must be in the other; less is a jingle or a phrase that comes twice


def link(first: Guide, second: Guide, anchors: Sequence[Anchor], guesses: Sequence[float]) -> Clock | None:
    """From the first track's seconds to the second's. If they keep to one of the `guesses`, it is exactly that."""
    found = lags.follow(first, second, _without_echoes(anchors, guesses))
    if not len(found.times):
        return None
    drift = fit_drift(found)
    level = found._replace(lags=found.lags + found.times - drift.clock(found.times))
    if not (sure := _recurring(level)).any():
        return None
    kept = (guess for guess in guesses if drift.steadiness > STEADY_ENOUGH and _keeps_to(guess, found.where(sure)))
    if not (clock := next(map(Clock.ahead_by, kept), None)):
        times, leads = find_skips(level, sure)
        clock = drift.clock.then(Clock.skipping(drift.clock(times), leads))
    shared = np.unique(found.times[sure & (np.abs(found.times + found.lags - clock(found.times)) < ROOM_SECONDS)])
    parts = _shared_part(first, second, clock, shared), _shared_part(second, first, clock.inverse, clock(shared))
    enough = len(shared) * lags.HOP >= min(LEAST_SECONDS * GUIDE_RATE, len(first) / 3, len(second) / 3)
    return clock if enough and max(parts) >= SHARED else None


def _without_echoes(anchors: Sequence[Anchor], guesses: Sequence[float]) -> Sequence[Anchor]:
    """Those at a guess, if the others come in between them, as the echo of a call does. After a skip they do not."""
    for guess in guesses:
        if near := [anchor for anchor in anchors if abs(anchor.lag - guess) < PATH_SECONDS]:
            between = [anchor.lag for anchor in anchors if min(near).time <= anchor.time <= max(near).time]
            if all(np.abs(np.subtract(between, anchor.lag)).min() < ROOM_SECONDS for anchor in anchors):
                return near
    return anchors


def _recurring(level: Lags) -> np.ndarray:
    """Which clear peaks come again and again, as that of two voices which happen on one pitch does not."""
    pairs = pair_up(level, level.lags, RECURRING_SECONDS)
    partners = sum(np.bincount(some.ravel(), minlength=len(level.times)) for some in pairs)
    return (partners > 1) & (np.abs(level.heights) > lags.CLEAR)


def _keeps_to(guess: float, found: Lags) -> bool:
    """Whether there are lags around the guess from start to end."""
    near = np.abs(found.lags - guess) < ROOM_SECONDS
    throughout = all(part.mean() > 0.1 for part in np.array_split(near, min(len(near), 8)))
    return throughout and abs(middle(found.lags[near]) - guess) < PATH_SECONDS


def _shared_part(guide: Guide, other: Guide, clock: Clock, shared: np.ndarray) -> float:
    """How much of a track's speech, while the other runs, lies in the windows around the `shared` seconds.

    A steady sound counts as speech throughout.
    """
    speaks = speech(guide)
    times = (np.flatnonzero(speaks | ~speaks.any()) + 0.5) * CELL_SECONDS
    times = times[(clock(times) >= 0) & (clock(times) * GUIDE_RATE < len(other))]
    starts, ends = (np.searchsorted(shared, times + side * lags.HOP / GUIDE_RATE) for side in (-1, 1))
    return float(np.mean(ends > starts)) if len(times) else 0.0
