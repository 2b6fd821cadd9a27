"""The clock that explains a trail of lags.

Each talker adds a delay of their own to the lags, so a line through them would take a change of turn for drift. Only
differences count here, and only between two lags that the clock nearly explains: those are of one talker. Heads sway,
so of the clocks that explain about as many pairs, the stiffest is taken.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from rtbss.signal.alignment.clock import Clock
from rtbss.signal.alignment.guide import GUIDE_RATE
from rtbss.signal.alignment.lags import HOP, Lags

SWAY_SECONDS = 1e-4  # how far the lag of a seated talker strays
RATES = np.arange(-500, 501, 10) * 1e-6  # two recorders may err in opposite ways
KNOT_SECONDS = 3.0  # trades sudden changes of rate against time
SPAN_KNOTS = 600  # fitted at once; trades memory against work at the seams
PARTNERS = 24  # later windows that each is paired with, ever more sparsely
FIRST_GAP_SECONDS = 6  # of the pairs that vote on a rate; longer is sharper, and slower to follow a change
TELLING_SECONDS = 30  # nearer pairs count less for a clock, since any clock explains them
GAPS_SECONDS = 8, 20, 60, 180  # pairs further apart join in as the clock gets good enough to match them
RATE_CHANGE_COST = 2.0  # in pairs, for each step of `RATES`: trades sudden changes of rate against sway
SUPPLE, STIFFER = 3.0, (1e11, 1e6, 1e4, 2e2)  # what bending costs
JUDGED_SECONDS = 120  # a clock must do well in every stretch of this length
GOOD_ENOUGH = 0.85  # of the pairs that the most supple clock explains
MOST_CREEP, CREEP_RATES, CREEP_BINS = 3e-6, 601, 1 << 14  # the rates that are tried over the whole length
FEW_PAIRS = 8  # a loss of so many is chance


class Drift(NamedTuple):
    """A clock, but for its offset; and what a steady one explains as a part of what the most supple one does."""

    clock: Clock
    steadiness: float


def fit_drift(found: Lags) -> Drift:
    """One span at a time, which bounds the memory."""
    knots = found.times[0] + KNOT_SECONDS * np.arange(np.ptp(found.times) // KNOT_SECONDS + 3)
    gains, explained = np.full(len(knots) - 1, np.nan), np.zeros(2)
    for span in np.array_split(np.arange(len(gains)), -(-len(gains) // SPAN_KNOTS)):
        around = knots[span[0]] - GAPS_SECONDS[-1], knots[span[-1]] + GAPS_SECONDS[-1]
        if len((near := found.where(np.arange(*np.searchsorted(found.times, around)))).times):
            first, last = np.searchsorted(knots, near.times[[0, -1]], side="right")
            leads, by_steady, by_best = _fit_span(near, knots[first - 1 : last + 2])
            heard = span[(first - 1 <= span) & (span < last)]
            gains[heard] = np.diff(leads)[heard - (first - 1)]
            explained += by_steady, by_best
    known = np.flatnonzero(np.isfinite(gains))
    leads = np.r_[0, np.cumsum(np.interp(np.arange(len(gains)), known, gains[known]))]
    steadiness = (explained[0] + FEW_PAIRS) / (explained[1] + FEW_PAIRS)
    creep, sharpening = _creep(found.times, found.lags - np.interp(found.times, knots, leads))
    if not (creep or leads.any()):
        return Drift(Clock.ahead_by(0), 1.0)
    return Drift(Clock.through(knots, knots + leads + creep * knots), min(steadiness, 1 / sharpening))


def _fit_span(found: Lags, knots: np.ndarray) -> tuple[np.ndarray, float, float]:
    """The leads at the knots, and the pairs that a steady clock and the most supple one explain."""
    guess = _first_guess(found, knots)

    def fitted(stiffness: float) -> tuple[np.ndarray, np.ndarray]:
        leads = guess
        for gap in GAPS_SECONDS:
            pairs = _Pairs(found, knots, leads, gap)
            leads = pairs.refined(leads, stiffness)
        return leads, pairs.explained(leads)

    supple, best = fitted(SUPPLE)
    leads, enough = 0 * knots, GOOD_ENOUGH * best - FEW_PAIRS
    steady = _Pairs(found, knots, leads, GAPS_SECONDS[-1]).explained(leads)
    if (steady < enough).any():
        leads = next((stiffer for stiffer, explained in map(fitted, STIFFER) if (explained >= enough).all()), supple)
    return leads, steady.sum(), best.sum()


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
    early, late = np.hstack([*pair_up(found, found.lags, FIRST_GAP_SECONDS, RATES[-1])])
    gaps, changes = found.times[late] - found.times[early], found.lags[late] - found.lags[early]
    cells = ((found.times[early] + gaps / 2 - knots[0]) // KNOT_SECONDS).astype(int)
    votes = [np.bincount(cells, _closeness(changes - rate * gaps), len(knots) - 1) for rate in RATES]
    gains = np.transpose(votes) - 1e-6 * np.abs(RATES)  # without evidence, no drift
    steps = np.arange(len(RATES))
    rates = RATES[best_path(gains, RATE_CHANGE_COST * np.abs(steps[:, None] - steps))]
    return np.r_[0, np.cumsum(rates) * KNOT_SECONDS]


def pair_up(found: Lags, lags: np.ndarray, longest_gap: float, rate: float = 0) -> Iterator[np.ndarray]:
    """``(2, pairs)`` of peaks with one sign, whose `lags` are no further apart than sway and `rate` could take them."""
    hop = HOP / GUIDE_RATE
    apart = 2 * (np.ptp(lags) + 1)  # so that one sorted line holds every window and sign
    line = (np.round(found.times / hop) + (found.heights > 0) / 2) * apart + lags
    order = line.argsort()
    for hops in np.unique(np.geomspace(2, longest_gap / hop, PARTNERS).astype(int)):
        reach = 4 * SWAY_SECONDS + rate * hops * hop
        low, high = (np.searchsorted(line[order], line + hops * apart + side) for side in (-reach, reach))
        for further in range(max(1, (high - low).max())):
            early = np.flatnonzero(low + further < high)
            yield np.array([early, order[low[early] + further]])


class _Pairs:
    """The pairs of peaks that a clock nearly explains. A clock is its leads at the knots, of which the first is 0."""

    def __init__(self, found: Lags, knots: np.ndarray, leads: np.ndarray, longest_gap: float) -> None:
        times = found.times - knots[0]
        knot, part = np.divmod(times / KNOT_SECONDS, 1)
        places = np.tile(np.arange(len(times)), 2), np.r_[knot, knot + 1].astype(int)
        at_times = sparse.csr_array((np.r_[1 - part, part], places), (len(times), len(knots)))
        early, late = np.hstack([*pair_up(found, found.lags - at_times @ leads, longest_gap)])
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
