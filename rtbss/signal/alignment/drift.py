"""The clock that explains a trail of lags.

Each talker adds a delay of their own to the lags, so a line through them would take a change of turn for drift. Only
differences count here, and only between two lags that the clock nearly explains: those are of one talker. Heads sway,
so of the clocks that explain about as many pairs, the stiffest is taken.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from rtbss.signal.alignment.clock import Clock
from rtbss.signal.alignment.guide import GUIDE_RATE
from rtbss.signal.alignment.lags import HOP, Lags

SWAY_SECONDS = 1e-4  # how far the lag of a seated talker strays
RATES = np.arange(-500, 501, 10) * 1e-6  # two recorders may err in opposite ways
KNOT_SECONDS = 3.0
PARTNERS = 24  # later windows that each is paired with, ever more sparsely
FIRST_GAP_SECONDS = 6
TELLING_SECONDS = 30  # nearer pairs count less for a clock, since any clock explains them
GAPS_SECONDS = 8, 20, 60, 180  # pairs further apart join in as the clock gets good enough to match them
RATE_CHANGE_COST = 2.0  # in pairs, for each step of `RATES`: trades sudden changes of rate against sway
SUPPLE, STIFFER = 3.0, (1e11, 1e6, 1e4, 2e2)  # what bending costs
JUDGED_SECONDS = 120  # a clock must do well in every stretch of this length
GOOD_ENOUGH = 0.85  # of the pairs that the most supple clock explains
MOST_CREEP, CREEP_RATES, CREEP_BINS = 3e-6, 601, 1 << 14
FEW_PAIRS = 8  # a loss of so many is chance


class Drift(NamedTuple):
    """A clock, but for its offset; and what a steady one explains as a part of what the most supple one does."""

    clock: Clock
    steadiness: float


def fit_drift(found: Lags) -> Drift:
    knots = found.times[0] + KNOT_SECONDS * np.arange(np.ptp(found.times) // KNOT_SECONDS + 3)
    guess = _first_guess(found, knots)

    def fitted(stiffness: float) -> tuple[np.ndarray, np.ndarray]:
        leads = guess
        for gap in GAPS_SECONDS:
            pairs = _Pairs(found, knots, leads, gap)
            leads = pairs.refined(leads, stiffness)
        return leads, pairs.explained(leads)

    supple, best = fitted(SUPPLE)
    enough = GOOD_ENOUGH * best - FEW_PAIRS
    steady = _Pairs(found, knots, 0 * knots, GAPS_SECONDS[-1]).explained(0 * knots)
    steadiness = (steady.sum() + FEW_PAIRS) / (best.sum() + FEW_PAIRS)
    if (steady >= enough).all():
        leads = 0 * knots
    else:
        leads = next((leads for leads, explained in map(fitted, STIFFER) if (explained >= enough).all()), supple)
    creep, sharpening = _creep(found.times, found.lags - np.interp(found.times, knots, leads))
    if not leads.any():
        if not creep:
            return Drift(Clock.ahead_by(0), 1.0)
        steadiness = 1 / sharpening
    return Drift(Clock.through(knots, knots + leads + creep * knots), steadiness)


def _creep(times: np.ndarray, lags: np.ndarray) -> tuple[float, float]:
    """A rate too slow for pairs to show, which adds up over hours; and how it sharpens the lags' histogram."""

    def sharpness(rate: float) -> float:
        counts = np.bincount(((lags - rate * times) // (2 * SWAY_SECONDS)).astype(int) % CREEP_BINS)
        return float(counts @ counts)

    if np.ptp(times) < 2 * GAPS_SECONDS[-1]:
        return 0.0, 1.0
    best = max(np.linspace(-MOST_CREEP, MOST_CREEP, CREEP_RATES), key=sharpness)
    sharpening = sharpness(best) / sharpness(0)
    return (float(best), sharpening) if sharpening > 1 / GOOD_ENOUGH else (0.0, 1.0)


def best_path(gains: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """The states that collect most `gains` ``(steps, states)``, less the `costs` ``(states, states)`` of changing."""
    totals, origins = np.zeros(gains.shape[1]), np.zeros(gains.shape, np.int32)
    for step, gain in enumerate(gains):
        options = totals - costs
        origins[step], totals = options.argmax(axis=1), options.max(axis=1) + gain
    path = [int(totals.argmax())]
    for origin in origins[:0:-1]:
        path.append(origin[path[-1]])
    return np.array(path[::-1])


def _first_guess(found: Lags, knots: np.ndarray) -> np.ndarray:
    """The leads at the knots, from the rates on which near pairs agree."""
    early, late = pair_up(found, found.lags, FIRST_GAP_SECONDS, RATES[-1])
    gaps, changes = found.times[late] - found.times[early], found.lags[late] - found.lags[early]
    cells = ((found.times[early] + gaps / 2 - knots[0]) // KNOT_SECONDS).astype(int)
    votes = [np.bincount(cells, _closeness(changes - rate * gaps), len(knots) - 1) for rate in RATES]
    gains = np.transpose(votes) - 1e-6 * np.abs(RATES)  # without evidence, no drift
    steps = np.arange(len(RATES))
    rates = RATES[best_path(gains, RATE_CHANGE_COST * np.abs(steps[:, None] - steps))]
    return np.r_[0, np.cumsum(rates) * KNOT_SECONDS]


def pair_up(found: Lags, lags: np.ndarray, longest_gap: float, rate: float = 0) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of peaks with one sign, whose `lags` are no further apart than sway and this `rate` could take them."""
    hop = HOP / GUIDE_RATE
    apart = 2 * (np.ptp(lags) + 1)  # so that one sorted line holds every window and sign
    line = (np.round(found.times / hop) + (found.heights > 0) / 2) * apart + lags
    order, early, late = line.argsort(), [], []
    for hops in np.unique(np.geomspace(2, longest_gap / hop, PARTNERS).astype(int)):
        reach = 4 * SWAY_SECONDS + rate * hops * hop
        low, high = (np.searchsorted(line[order], line + hops * apart + side) for side in (-reach, reach))
        for further in range((high - low).max()):
            early.append(np.flatnonzero(low + further < high))
            late.append(order[low[early[-1]] + further])
    return np.concatenate([order[:0], *early]), np.concatenate([order[:0], *late])


class _Pairs:
    """The pairs of peaks that a clock nearly explains. A clock is its leads at the knots, of which the first is 0."""

    def __init__(self, found: Lags, knots: np.ndarray, leads: np.ndarray, longest_gap: float) -> None:
        times = found.times - knots[0]
        knot, part = np.divmod(times / KNOT_SECONDS, 1)
        places = np.tile(np.arange(len(times)), 2), np.r_[knot, knot + 1].astype(int)
        at_times = sparse.csr_array((np.r_[1 - part, part], places), (len(times), len(knots)))
        early, late = pair_up(found, found.lags - at_times @ leads, longest_gap)
        self._across, self._changes = at_times[late] - at_times[early], found.lags[late] - found.lags[early]
        self._worth = np.minimum((times[late] - times[early]) / min(TELLING_SECONDS, times[-1] / 4 + 1), 1)
        self._stretches = ((times[early] + times[late]) / 2 // JUDGED_SECONDS).astype(int)
        self._count = int(times[-1] // JUDGED_SECONDS) + 1
        bends = sparse.diags_array([1.0, -2.0, 1.0], offsets=[0, 1, 2], shape=(len(knots) - 2, len(knots)))
        self._bending = bends.T @ bends

    def refined(self, leads: np.ndarray, stiffness: float) -> np.ndarray:
        """By reweighted least squares."""
        for _ in range(3):
            weighted = self._across.T * _closeness(self._changes - self._across @ leads)
            normal = weighted @ self._across + stiffness * self._bending + 1e-6 * sparse.eye_array(len(leads))
            wanted = weighted @ self._changes + 1e-6 * leads
            leads = np.r_[0, spsolve(normal.tocsc()[1:, 1:], wanted[1:], "NATURAL")]
        return leads

    def explained(self, leads: np.ndarray) -> np.ndarray:
        """How many pairs in each stretch."""
        return np.bincount(self._stretches, _closeness(self._changes - self._across @ leads) * self._worth, self._count)


def _closeness(errors: np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * (errors / SWAY_SECONDS) ** 2)
