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
SHARED = 0.45  # of the less talkative track's speech must be in both; less is a jingle or a phrase that comes twice


def link(first: Guide, second: Guide, anchors: Sequence[Anchor], guesses: Sequence[float]) -> Clock | None:
    """From the first track's seconds to the second's. If they keep to one of the `guesses`, it is exactly that."""
    found = lags.follow(first, second, anchors)
    clear = found.where(np.abs(found.heights) > lags.CLEAR)
    if len(clear.times) < lags.AGREEING:
        return None
    drift = fit_drift(found)
    if drift.steadiness > STEADY_ENOUGH:
        for guess in guesses:
            if _keeps_to(guess, clear):
                return Clock.ahead_by(guess)
    times, leads = find_skips(found._replace(lags=found.lags + found.times - drift.clock(found.times)))
    clock = drift.clock.then(Clock.skipping(drift.clock(times), leads))
    shared = _borne_out(clear, clock)
    return (
        clock if shared >= SHARED * min(_spoken(first, second, clock), _spoken(second, first, clock.inverse)) else None
    )


def _keeps_to(guess: float, found: Lags) -> bool:
    """Whether lags around the guess are there from start to end. Others may be too, as the echo of a call is."""
    near = np.abs(found.lags - guess) < ROOM_SECONDS
    throughout = all(part.mean() > 0.1 for part in np.array_split(near, 4))
    return throughout and abs(middle(found.lags[near]) - guess) < PATH_SECONDS


def _borne_out(found: Lags, clock: Clock) -> float:
    """The seconds in which a lag comes again and again, as that of two voices which happen on one pitch does not."""
    paired = np.concatenate(pair_up(found, found.lags + found.times - clock(found.times), RECURRING_SECONDS))
    return len(np.unique(found.times[np.bincount(paired, minlength=len(found.times)) > 1])) * lags.HOP / GUIDE_RATE


def _spoken(guide: Guide, other: Guide, clock: Clock) -> float:
    """The seconds of speech in a track while the other runs."""
    shown = clock(np.flatnonzero(speech(guide)) * CELL_SECONDS) * GUIDE_RATE
    return np.count_nonzero((shown >= 0) & (shown < len(other))) * CELL_SECONDS
