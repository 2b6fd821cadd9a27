"""Who is there, where, and when: one tracker for clips, long files and streams.

It keeps too many places, in fixed memory. They come from the moments in which someone sounds alone, and from a
search for the directions of sources that never do. `rtbss.sources.people` then says which of them are one person.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from rtbss.models import covariance
from rtbss.signal.channels import Channels
from rtbss.sources import people
from rtbss.sources.cells import SEGMENT_CELLS, Cells
from rtbss.sources.evidence import Evidence
from rtbss.sources.onsets import Onsets
from rtbss.sources.people import EMPHASIS, Sketch
from rtbss.sources.places import Place, halves
from rtbss.sources.signatures import Basis, RoomSound, Signatures

MOST_PLACES = 32  # more follow a walker more finely, and take longer to compare
SAME_PLACE = 0.88  # the cosine above which two are kept as one
SUDDEN, SUDDEN_SECONDS = 0.6, 1.1  # under this cosine, one segment that follows another so soon is a jump
GRADUAL = 0.1  # of a jump, that is taken back by a segment that follows smoothly
EVENT_WEIGHT, EVENT_SUPPORT = 60.0, 6.0  # onsets in a quarter second, or support in a half, that make one event
FEWEST_EVENTS = 2.0  # of a new direction, since one is a knock
COPY, SHOWN = 0.72, 0.7  # cosines at which a direction is an echo of a stronger one, or someone heard alone meanwhile
UNLIKE = 0.4  # the cosine under which two directions are two people even amid turns
TURNS = 0.2  # the part of the time that someone is alone, above which people are taking turns


class Tracker:
    """Call `listen` before adding what was heard, and `tidy` after.

    Attributes:
        merges: The name of each place that has become part of another, and that one's. The caller empties it.
    """

    basis: Basis

    def __init__(self, room: RoomSound, places: Sequence[Place] = ()) -> None:
        self.room, self.places = room, list[Place]()
        self.merges: dict[int, int] = {}
        self._ties = np.zeros((2, 0, 0))
        self._names = 0
        self._last_solo: tuple[Place, Signatures] | None = None
        for place in places:
            self.add(place)

    def listen(self, spectra: np.ndarray, channels: Channels) -> None:
        """Take in the room's sound, from new spectra as `Onsets` has them."""
        self.room = self.room.after(spectra, channels)
        self.basis = self.room.basis(channels)

    def forget_channel(self, channel: int, onsets: Onsets, channels: Channels) -> None:
        """Go on after a channel has changed. `onsets` are all from after that."""
        self.room = RoomSound.unheard(len(channels.gains))
        self.listen(onsets.plain, channels)
        self._last_solo = None
        self.places = [
            replace(
                place,
                scatter=covariance.completed(place.scatter, channel, self.room.covariance),
                direction=None,
                stale_events=place.events,
            )
            for place in self.places
        ]

    def add(self, place: Place) -> int:
        """Returns its name."""
        self._names += 1
        self.places.append(replace(place, name=self._names))
        ties, self._ties = self._ties, np.zeros((2, len(self.places), len(self.places)))
        self._ties[:, :-1, :-1] = ties
        return self._names

    def add_solo(self, cells: Cells, span: slice) -> int:
        """Add a segment in which someone is alone, later than all before."""
        quarters = np.add.reduceat(cells.weight[span].sum(axis=1), range(0, span.stop - span.start, SEGMENT_CELLS // 2))
        name = self.add(Place.solo(cells, span, float(np.minimum(quarters / EVENT_WEIGHT, 1).sum())))
        place, signature = self.places[-1], _signature(cells, span, np.ones(span.stop - span.start))
        if self._last_solo and place.first_heard - self._last_solo[0].last_heard < SUDDEN_SECONDS:
            earlier, its_signature = self._last_solo
            if its_signature.mean.shape == signature.mean.shape:
                self._tie(0, earlier.name, name, max(SUDDEN - signature.cosines(its_signature)[0, 0], -GRADUAL))
        self._last_solo = place, signature
        return name

    def add_directions(
        self,
        cells: Cells,
        evidence: Evidence,
        channels: Channels,
        solo_names: np.ndarray,
        known: Sequence[int] = (),
        fresh: int = 0,
        certain: bool = False,
    ) -> dict[int, int]:
        """Add what a search of these cells found, and return the name of the place of each direction that stays.

        Args:
            solo_names: The place that is alone in each cell, or 0.
            known: The names of the places whose directions come first. They gain only from cell `fresh` on.
            certain: The number of directions was given, so none is doubted.
        """
        support, everything = cells.pooled(evidence.support), slice(0, len(cells))
        alone = solo_names > 0
        amid_turns, block = alone.mean() > TURNS, np.arange(len(cells)) // SEGMENT_CELLS
        names: dict[int, int] = {}
        kept: list[tuple[Signatures, np.ndarray, int | None]] = []
        for column in [*range(len(known)), *(len(known) + np.argsort(-evidence.standing[len(known) :]))]:
            new, shares = column >= len(known), np.minimum(support[:, column] / 4, 1)
            signature, since = _signature(cells, everything, shares), 0 if new else fresh
            strength = np.bincount(block[since:], support[since:, column], block[-1] + 1) / EVENT_SUPPORT
            events = np.minimum(strength, 1)
            direction = evidence.directions[[column]].mixed(channels.expansion)
            echo = any(signature.cosines(other)[0, 0] > COPY for other, *_ in kept)
            if new and not certain and (echo or events.sum() < FEWEST_EVENTS):
                continue
            if new and not certain and shares @ alone > shares.sum() / 2:
                meanwhile = np.bincount(block, shares * alone)[block] * alone / SEGMENT_CELLS
                if signature.cosines(_signature(cells, everything, meanwhile))[0, 0] > SHOWN:
                    kept.append((signature, strength, None))
                    names[column] = int(np.bincount(solo_names, shares * alone).argmax())
                    row = self.row_of(names[column])
                    self.places[row] = replace(self.places[row], direction=direction)
                    continue
            heard = cells.start + cells.seconds * SEGMENT_CELLS * (np.flatnonzero(events > 0.8) + 0.5)
            place = replace(
                Place.of(cells, slice(since, len(cells)), shares[since:], float(events.sum())),
                first_heard=heard.min(initial=np.inf),
                last_heard=heard.max(initial=-np.inf),
                faint_events=float(np.clip(2 * events.sum() - cells.syllabic(shares, alone, since), 0, events.sum())),
                direction=direction,
            )
            name = names[column] = self.add(place) if new else self._grow(known[column], place)
            for other, its_strength, its_name in kept:
                # Amid turns, noise flips the frames of one talker between two like directions, but only faint ones.
                flips = amid_turns and signature.cosines(other, EMPHASIS)[0, 0] > UNLIKE
                if its_name:
                    self._tie(1, name, its_name, np.clip(np.minimum(strength, its_strength) - flips, 0, 1).sum())
            kept.append((signature, strength, name))
        return names

    def tidy(self) -> None:
        """Merge the places that are the same, and the likest ones while there are too many."""
        if not self.places:
            return
        sketch, labels = self.sketch(), np.arange(len(self.places))
        while True:
            grouped = sketch.grouped(labels)
            signatures, surplus = grouped.signatures, len(grouped.events) - MOST_PLACES
            alike = np.minimum(signatures.cosines(signatures, EMPHASIS), signatures.cosines(signatures) + 0.15)
            alike -= np.minimum(grouped.ties[1], 1)
            pairs = people.best_pairs(alike, SAME_PLACE)
            if not len(pairs) and surplus > 0:
                pairs = people.best_pairs(alike, -np.inf)[:1]
            if not len(pairs):
                break
            labels = people.joined(labels, pairs)
        groups = self.members(labels)
        self.merges |= {place.name: group[0].name for group in groups for place in group[1:]}
        self.places, self._ties = [reduce(add, group) for group in groups], grouped.ties.astype(float)
        if self._last_solo:
            place, signature = self._last_solo
            self._last_solo = replace(place, name=self.merges.get(place.name, place.name)), signature

    def sketch(self) -> Sketch:
        return Sketch.of(self.places, self._ties, self.basis)

    def members(self, labels: np.ndarray) -> list[list[Place]]:
        """The places with each label."""
        return [[self.places[row] for row in np.flatnonzero(labels == label)] for label in range(labels.max() + 1)]

    def row_of(self, name: int) -> int:
        return [place.name for place in self.places].index(name)

    def _grow(self, name: int, more: Place) -> int:
        row = self.row_of(name)
        self.places[row] = replace(self.places[row] + more, direction=more.direction)
        return name

    def _tie(self, kind: int, one: int, other: int, amount: float) -> None:
        rows = [self.row_of(one), self.row_of(other)]
        self._ties[kind, rows, rows[::-1]] += amount


def _signature(cells: Cells, span: slice, shares: np.ndarray) -> Signatures:
    deviation, weight = halves(cells, span, shares)
    return Signatures.of(deviation[None], weight[None])
