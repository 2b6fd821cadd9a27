"""Which stem each person has in a stream. Nobody moves, whoever comes or is taken back."""

from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np
from scipy.optimize import linear_sum_assignment

from rtbss.sources import people
from rtbss.sources.people import Sketch
from rtbss.sources.places import Place
from rtbss.sources.signatures import Signatures
from rtbss.sources.tracker import FEWEST_EVENTS, Tracker

WAITING_PLACES = 2  # for sources beyond the last stem, so that they can be kept out of the stems
UNPROVEN_SECONDS = 5.0  # of silence, after which a first sound that never became speech loses its stem
DISTINCT = 2.0  # nats by which someone new must differ from all who have stems, in a long stream
PRESENT_SECONDS = 3.0  # within which someone must have been heard, to be given a stem


@dataclass(frozen=True)
class Seating:
    """Who has which stem.

    Attributes:
        people: Each stem's person, as one place. Stems past the last are waiting for one.
        proven: The stems whose people have sounded enough to keep them.
        joined: The stems that were given up, each with the stem that its places now belong to.
        signatures: Of those people and of their main places, to tell a newcomer from.
    """

    people: dict[int, Place]
    proven: set[int]
    joined: dict[int, int]
    signatures: Signatures | None


def seat(tracker: Tracker, stems: int, counted: bool, now: float, reserved: int | None) -> Seating:
    """Say anew who is who, and mark the tracker's places with their stems. One may be `reserved` for a newcomer."""
    if not tracker.places:
        return Seating({}, set(), {}, None)
    sketch = tracker.sketch()
    labels = people.find_people(sketch)
    labels = labels if counted else people.at_most(stems, sketch, labels)
    found, persons = sketch.grouped(labels), [reduce(add, group) for group in tracker.members(labels)]
    stem_of = _kept_stems(found, now)
    earning = _earning(found, persons, stem_of)
    for label in np.argsort(-found.events).tolist():
        # While a newcomer is being learned, whoever else seems new may well be that one.
        may_wait = reserved is not None and label not in stem_of
        if earning[label] and found.last_heard[label] > now - PRESENT_SECONDS and not may_wait:
            _give_stem(label, stem_of, found, earning, stems, WAITING_PLACES * counted, reserved)
    now_on = [stem_of.get(label) for label in labels.tolist()]
    joined = {
        place.stem: stem
        for place, stem in zip(tracker.places, now_on, strict=True)
        if place.stem is not None and stem is not None and place.stem not in now_on
    }
    tracker.places = [replace(place, stem=stem) for place, stem in zip(tracker.places, now_on, strict=True)]
    main_places = np.isin(labels, list(stem_of)) & (sketch.events > people.LEAST_EVENTS)
    deviation = np.concatenate([found.deviation[list(stem_of)], sketch.deviation[main_places]])
    weight = np.concatenate([found.weight[list(stem_of)], sketch.weight[main_places]])
    return Seating(
        {stem: replace(persons[label], stem=stem) for label, stem in stem_of.items()},
        {stem for label, stem in stem_of.items() if earning[label]},
        joined,
        Signatures.of(deviation, weight) if stem_of else None,
    )


def _kept_stems(found: Sketch, now: float) -> dict[int, int]:
    """A stem stays with whoever has made most of its sound, and a person keeps the one that has had most of theirs."""
    real = (found.events > people.LEAST_EVENTS) | (found.alone > 0) | (found.last_heard > now - UNPROVEN_SECONDS)
    claims = found.stems * real[:, None]
    pairs = zip(*linear_sum_assignment(claims, maximize=True), strict=True)
    return {int(label): int(stem) for label, stem in pairs if claims[label, stem]}


def _earning(found: Sketch, persons: list[Place], stem_of: dict[int, int]) -> np.ndarray:
    """Whether each has earned a stem."""
    # A stream's search asks so much of a direction that it needs no more proof.
    directed = np.array([bool(one.direction) for one in persons]) & (found.events - found.faint_events >= FEWEST_EVENTS)
    earning = found.earn_stems() | directed
    nearest = found.same_person()[:, [label for label in stem_of if earning[label]]].max(axis=1, initial=-np.inf)
    return earning & (found.stems.any(axis=1) | (nearest < -DISTINCT * found.maturity))


def _give_stem(
    label: int,
    stem_of: dict[int, int],
    found: Sketch,
    earning: np.ndarray,
    stems: int,
    waiting: int,
    reserved: int | None,
) -> None:
    """Unless it has one: that of a first sound that was probably its own, a free one, or an unproven one."""
    if stem_of.get(label, stems) < stems:
        return
    unproven = [other for other in stem_of if not earning[other] and stem_of[other] < stems]
    guesses = [other for other in unproven if not found.alone[other]]
    free = min(set(range(stems + waiting)) - {*stem_of.values(), reserved}, default=stems + waiting)
    if guesses or (unproven and free >= stems):
        stem_of[label] = stem_of.pop((guesses or unproven)[0])
    elif free < stem_of.get(label, stems + waiting):
        stem_of[label] = free
