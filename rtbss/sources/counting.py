"""Finds the sources: starts from too many directions, and removes those that the data does not support."""

import numpy as np

from rtbss.limits import MAX_SOURCES
from rtbss.models.mixture import angular
from rtbss.models.mixture.directions import Directions
from rtbss.sources.evidence import MARGIN, Evidence
from rtbss.sources.onsets import Onsets
from rtbss.sources.proposals import propose

CLASSES = MAX_SOURCES + 2  # new directions at most, before any is removed
PROMISING = 0.25  # of the standing that it needs, for a rough proposal to be worth refining
NEGLIGIBLE = 0.1  # standing of a direction whose removal changes nothing for the others
CLEAR = 1.3  # standing that admits a source without a second opinion
STAYED = 0.8  # likeness to itself that a known direction must keep when it is refined
SPREAD = 0.05  # added to a fitted direction, which would otherwise be overconfident
DIFFUSE_PRIOR = 0.5  # against 1 for a direction that clearly wins the frame
CLEAR_SCORE = 5.0  # of a frame, at which its winner has half that prior


def find_sources(onsets: Onsets, count: int | None, least: float = 1.0) -> Evidence:
    """The `count` best supported directions or, without a count, all with at least that standing."""
    loud = search(onsets, Directions.none(onsets.plain.shape[2])).directions
    # A quiet talker is proposed only once the louder ones are out of the way.
    return _prune(onsets, _shortlist(onsets, loud, slice(None), count, least), 0, count, least)


def search(onsets: Onsets, known: Directions, fresh: slice = slice(None), least: float = CLEAR) -> Evidence:
    """The `known` directions, silent or not, then any others from the `fresh` frames with `least` standing."""
    return _prune(onsets, _shortlist(onsets, known, fresh, None, least), len(known), None, least)


def refine(onsets: Onsets, evidence: Evidence, known: int = 0) -> Evidence:
    """One EM step in which each direction learns from the frames that it wins. The first `known` may be silent."""
    directions, scores, count = evidence.directions, evidence.scores, len(evidence)
    learning = (np.arange(count) >= known) | (evidence.standing >= 1)
    if not learning.any():
        return evidence
    wins = (scores / (scores.max(axis=1, keepdims=True) + 1e-9)) ** 3 * scores / (scores + CLEAR_SCORE)
    odds = wins / DIFFUSE_PRIOR
    fitted = Directions.fit(angular.scatter(onsets.points, directions.forms(onsets.grid), odds), onsets.grid, SPREAD)
    learning &= odds.any(axis=0)
    if known:  # one that is all but silent must not be dragged off to someone else's place
        learning[:known] &= np.diagonal(fitted.likeness(directions))[:known] > STAYED
    return Evidence.of(onsets, (directions + fitted)[np.arange(count) + count * learning])


def _shortlist(onsets: Onsets, known: Directions, fresh: slice, count: int | None, least: float) -> Evidence:
    """The known directions and, greedily, the proposals that add most to them."""
    candidates, chosen = Evidence.of(onsets, known + propose(onsets, known, fresh)), list(range(len(known)))
    while len(chosen) < len(known) + CLASSES:
        so_far = candidates[chosen]
        explained = so_far.scores.max(axis=1, keepdims=True, initial=0)
        gain = np.maximum(candidates.scores - MARGIN * explained, 0).sum(axis=0)
        if len(chosen) >= (count or 0) and gain.max() < PROMISING * least * so_far.least_support:
            break
        chosen.append(int(gain.argmax()))
    return candidates[chosen]


def _prune(onsets: Onsets, evidence: Evidence, known: int, count: int | None, least: float) -> Evidence:
    """Refine the directions, and remove the weakest until the rest are supported. The first `known` stay."""
    for _ in range(2 if len(evidence) > known else 0):
        evidence = refine(onsets, evidence, known)
    while len(evidence) > (count or known):
        # Two copies of a source spoil each other's standing, so one must go however little is asked.
        standing = np.where(evidence.copied & (evidence.standing < CLEAR), NEGLIGIBLE, 1) * evidence.standing
        standing = standing[known:]
        if count is None and len(standing) <= MAX_SOURCES and standing.min() >= least:
            break
        evidence = evidence.without(known + int(standing.argmin()))
        if standing.min() > NEGLIGIBLE:
            evidence = refine(onsets, evidence, known)
    return evidence
