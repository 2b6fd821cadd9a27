"""Which places are one person. One score decides every merge, and so every birth and split: the log odds of that.

It adds up where the two are, how they sound, and when they were heard.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rtbss.limits import MAX_SOURCES
from rtbss.sources import voices
from rtbss.sources.places import Place
from rtbss.sources.signatures import BAND_HZ, BANDS, Basis, Signatures

# A head that moves changes the high bands first, so the low ones say more about who it is.
EMPHASIS = 0.15 + 1 / (1 + (BAND_HZ * (np.arange(BANDS) + 0.5) / 1500) ** 4)
# The distance, 1 - cosine, at which two places are as likely one person as two: for someone who sits, what each
# unit of their own spread adds, and the most. Wider keeps a walker whole, and joins neighbours.
SEATED, ROAMING, FARTHEST = 0.29, 1.7, 0.8
NEAR, FAR, CLOSEST = 1.3, 1.9, 0.06  # nats per e-fold of the distance and per unit of it; the least that it counts as
SETTLED_SECONDS = 0.8  # alone, after which places are compared as people and no longer as directions
JUMP, TOGETHER = 7.0, 0.3  # nats against, for one sudden change of place, and for one event of both at once
MANY_EVENTS = 60.0  # beyond which such ties count by their rate, since a few in an hour are chance
SMALL, SMALL_EVENTS = 1.4, 3.5  # the prior: nats for a place with no events to join another; the events that halve it
MOVED = 2.0  # nats for two that were never heard in the same period, or with the same wiring
HANDED_OVER, HANDOVER_SECONDS = 8.0, 2.0  # nats for a direction that starts as another stops, while others talk on
SAME_SEAT, OTHER_SEAT = 1.0, 2.5  # the most nats that a seat says on another occasion: more names a stranger in it
HELD = 1.0  # nats for what a stream has decided so far, so that it does not waver
LEAST_EVENTS, LEAST_SHARE = 3.0, 0.005  # for a stem: more than a knock or two, and that part of all events
ODD, ODD_SHARE, RESEMBLES = 4.0, 0.02, 0.45  # nats for a place with this part of the events, at this cosine to another
LEAST_ALONE = 0.027  # seconds for each event, a tenth of their length, under which being alone is chance
CROWD_SECONDS = 4.0  # more that is chance, times the part of all events that are faint ones from elsewhere
TAKES_TURNS_SECONDS = 3.0  # alone, for two people, which makes the recording a conversation


class Sketch(NamedTuple):
    """The fields of some places side by side.

    Attributes:
        sharpness: The energy of the signatures of the places in each, weighted, and those weights.
        stems: Each one's events on each stem.
        ties: The jumps between each two, and their events together.
    """

    deviation: np.ndarray
    weight: np.ndarray
    events: np.ndarray
    faint_events: np.ndarray
    stale_events: np.ndarray
    alone: np.ndarray
    sharpness: np.ndarray
    voice: np.ndarray
    stems: np.ndarray
    first_heard: np.ndarray
    last_heard: np.ndarray
    ties: np.ndarray

    @classmethod
    def of(cls, places: Sequence[Place], ties: np.ndarray, basis: Basis) -> "Sketch":
        copied = [name for name in cls._fields if name in Place.__annotations__]
        fields = {name: np.array([getattr(place, name) for place in places]) for name in ("scatter", *copied)}
        deviation = basis.deviation(fields.pop("scatter"), fields["weight"])
        own = Signatures.of(deviation, fields["weight"])
        counted = own.trust * fields["weight"].sum(axis=1) * (fields["alone"] / (fields["events"] + 1))[:, None]
        sharpness = np.stack([own.energy * counted, counted], axis=1)
        stems = np.array([(np.arange(2 * MAX_SOURCES) == place.stem) * (place.events + 1e-3) for place in places])
        return cls(deviation, **fields, sharpness=sharpness, stems=stems, ties=ties)

    def grouped(self, labels: np.ndarray) -> "Sketch":
        """With those that have the same label as one."""
        members = labels == np.arange(labels.max() + 1)[:, None]
        adding = members.astype(np.float32)
        sums = ((adding @ each.reshape(len(labels), -1)).reshape(-1, *each.shape[1:]) for each in self[:-3])
        first = np.where(members, self.first_heard, np.inf).min(axis=1)
        last = np.where(members, self.last_heard, -np.inf).max(axis=1)
        return Sketch._make([*sums, first, last, adding @ self.ties @ adding.T])

    @property
    def signatures(self) -> Signatures:
        return Signatures.of(self.deviation, self.weight)

    @property
    def maturity(self) -> float:
        """From 0 to 1, as so much is heard that anybody new becomes unlikely."""
        return self.events.sum() / (self.events.sum() + MANY_EVENTS)

    def same_person(self) -> np.ndarray:
        """The score of each pair, in nats."""
        events = np.minimum.outer(self.events, self.events)
        jumps, together = np.maximum(self.ties, 0) * np.minimum(MANY_EVENTS / (events + 1e-9), 1)
        when = self._succession() - JUMP * jumps - TOGETHER * together
        odd = self._odd_moments()
        prior = SMALL / (1 + events / SMALL_EVENTS) + HELD * self._as_seated() + ODD * (odd | odd.T)
        return self._nearness() + voices.sameness(self.voice, self.alone) + when + prior

    def same_person_again(self) -> np.ndarray:
        """The score of each pair if they were heard on different occasions, between which people change seats."""
        return np.clip(self._nearness(), -OTHER_SEAT, SAME_SEAT) + voices.sameness(self.voice, self.alone)

    def own_events(self) -> np.ndarray:
        """Those that count toward a stem. Where people take turns, whoever is alone only by chance is the crowd."""
        conversation = np.count_nonzero(self.alone > TAKES_TURNS_SECONDS) > 1
        crowd = (self.faint_events.sum() - self.faint_events) / (self.events.sum() + 1)
        by_chance = self.alone < LEAST_ALONE * self.events + CROWD_SECONDS * crowd
        doubted = np.minimum(self.faint_events, np.where(by_chance, np.inf, LEAST_EVENTS))  # a few are, in any case
        return self.events - doubted * conversation

    def earn_stems(self) -> np.ndarray:
        enough = self.own_events() > LEAST_EVENTS + LEAST_SHARE * min(self.events.sum(), 10 * MANY_EVENTS)
        return enough & ~self._odd_moments().any(axis=1)

    def _odd_moments(self) -> np.ndarray:
        """Whether each may be just another's: in a long recording they add up to a small place somewhat like that."""
        small = self.events < ODD_SHARE * (self.events.sum() - 10 * MANY_EVENTS)
        if not small.any():
            return np.zeros((len(small), len(small)), bool)
        signatures = self.signatures
        return (signatures.cosines(signatures, EMPHASIS) > RESEMBLES) & np.outer(small, ~small)

    def _nearness(self) -> np.ndarray:
        signatures, alone = self.signatures, np.minimum.outer(self.alone, self.alone)
        broad, low = signatures.cosines(signatures), signatures.cosines(signatures, EMPHASIS)
        distance = 1 - broad - (low - broad) * alone / (alone + SETTLED_SECONDS)
        kept = (self.sharpness[:, 1] * signatures.energy) @ EMPHASIS / (self.sharpness[:, 0] @ EMPHASIS + 1e-9)
        spread = np.clip(1 - kept, 0, 1) * self.alone / (self.alone + 1)
        even = np.minimum(SEATED + ROAMING * np.maximum.outer(spread, spread), FARTHEST)
        return -NEAR * np.log((distance + CLOSEST) / even) - FAR * (distance - even)

    def _succession(self) -> np.ndarray:
        """The odds that one took the other's place, as it has moved or a channel has changed."""
        timed, alone = np.isfinite(self.first_heard), np.minimum.outer(self.alone, self.alone)
        first, last = (np.where(timed, times, 0) for times in (self.first_heard, self.last_heard))
        gap, outlasts = first - last[:, None], last - last[:, None] > HANDOVER_SECONDS
        # When nobody else talks on, what starts as another stops is usually the next speaker.
        together = self.ties[1] * (1 - np.eye(len(first)))
        seldom_alone = self.alone < 3 * LEAST_ALONE * self.events
        company = ((together > 0.4 * self.events[:, None]) & seldom_alone[:, None]).astype(float)
        apart = together < 0.15 * np.minimum.outer(self.events, self.events)
        handed_over = (np.abs(gap) < HANDOVER_SECONDS) & outlasts & (company @ company.T > 0) & apart
        moved = (gap > -1) * alone / (alone + 2 * TAKES_TURNS_SECONDS)
        unheard = (self.stale_events > 0) / (1 + (self.events - self.stale_events) / SMALL_EVENTS)
        odds = (MOVED * moved + HANDED_OVER * handed_over) * np.outer(timed, timed)
        odds += MOVED * np.outer(unheard, self.stale_events == 0)
        return np.maximum(odds, odds.T)

    def _as_seated(self) -> np.ndarray:
        """Positive for two on one stem, and for one that has none yet; negative for two on different stems."""
        on_stem = self.stems / (self.events[:, None] + 0.5)
        seated = on_stem.sum(axis=1)
        joining = self.maturity * np.outer(seated, 1 - seated)
        return 1.5 * on_stem @ on_stem.T - np.outer(seated, seated) + joining + joining.T


def find_people(sketch: Sketch, least_score: float = 0.0) -> np.ndarray:
    """A label for each place. Those that are each other's best match are merged, until no score is high enough."""
    labels = np.arange(len(sketch.events))
    while len(pairs := best_pairs(sketch.grouped(labels).same_person(), least_score)):
        labels = joined(labels, pairs)
    return labels


def at_most(count: int, sketch: Sketch, labels: np.ndarray) -> np.ndarray:
    """`labels` with no more people than that, as far as the likeliest merges of those who never overlap allow."""
    while np.count_nonzero(earning := (people := sketch.grouped(labels)).earn_stems()) > count:
        apart = people.ties[1] < LEAST_EVENTS + 0.2 * np.minimum.outer(people.events, people.events)
        pairs = best_pairs(np.where(earning & earning[:, None] & apart, people.same_person(), -np.inf), -np.inf)
        if not len(pairs):
            break
        labels = joined(labels, pairs[:1])
    return labels


def best_pairs(scores: np.ndarray, least: float) -> np.ndarray:
    """``(pairs, 2)``: those that are each other's best and score over `least`, from the best down."""
    scores = np.where(np.eye(len(scores), dtype=bool), -np.inf, np.maximum(scores, scores.T))
    one, other = np.arange(len(scores)), scores.argmax(axis=1)
    chosen = one[(other[other] == one) & (one < other) & (scores[one, other] > least)]
    chosen = chosen[np.argsort(-scores[chosen, other[chosen]], kind="stable")]
    return np.column_stack([chosen, other[chosen]])


def joined(labels: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """`labels` with each pair of them as one, numbered from 0 again."""
    renamed = np.arange(labels.max() + 1)
    renamed[pairs[:, 1]] = pairs[:, 0]
    return np.unique(renamed, return_inverse=True)[1][labels]
