"""Runs the tracker over the parts of a recording that were made in a room, and then says who the people are."""

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from rtbss.limits import MAX_SOURCES
from rtbss.models.mixture.directions import Directions
from rtbss.signal.channels import Channels
from rtbss.signal.onsets import steady_floor
from rtbss.signal.wiring import Change
from rtbss.sources import people
from rtbss.sources.cells import Cells
from rtbss.sources.evidence import Evidence
from rtbss.sources.onsets import Onsets
from rtbss.sources.places import Place
from rtbss.sources.recognition import recognise
from rtbss.sources.signatures import RoomSound
from rtbss.sources.solos import Solos
from rtbss.sources.tracker import FEWEST_EVENTS, TURNS, Tracker
from rtbss.transforms.stft import Stft

DOUBTS = 0.0, 1.5, 3.0  # nats that are asked of a merge, in turn, while there are fewer people than were given


class Found(NamedTuple):
    """The `directions` in some audio, on its kept channels, and the `names` of their places or their panned lines."""

    names: list[int]
    directions: Directions

    @classmethod
    def nobody(cls, channels: Channels) -> "Found":
        return cls([], Directions.none(len(channels.kept)))


class Census:
    """Give `hear` the audio in order. `count` is the number of people, if it is known."""

    def __init__(self, stft: Stft, channel_count: int, count: int | None, changes: Sequence[Change]) -> None:
        self.tracker = Tracker(RoomSound.unheard(channel_count))
        self.solos = Solos(stft, channel_count, changes)
        self._count, self._changes, self._era = count, changes, 0
        self._merged_into: dict[int, int] = {}

    def hear(
        self, reduced: np.ndarray, onsets: Onsets, evidence: Evidence, channels: Channels, era: int, start: float
    ) -> Found:
        """Take in audio from second `start` on, when the wiring had changed `era` times."""
        tracker = self.tracker
        for change in self._changes[self._era : era]:
            tracker.forget_channel(change.channel, onsets, channels)
        self._era = max(self._era, era)
        tracker.listen(onsets.plain, channels)
        cells = Cells.of(onsets, steady_floor(onsets.power), tracker.basis, start)
        if not len(cells):
            return Found.nobody(channels)
        alone = np.zeros(len(cells), int)
        for span in cells.solos(cells.segments()):
            alone[span] = tracker.add_solo(cells, span)
        certain = self._count is not None and bool(np.mean(alone > 0) <= TURNS)
        names = tracker.add_directions(cells, evidence, channels, alone, certain=certain)
        tracker.tidy()
        self._merged_into |= tracker.merges
        tracker.merges = {}
        self.solos.rename(self.name_now)
        self.solos.add(
            reduced, channels, era, np.array([self.name_now(name) for name in alone.tolist()]), cells.seconds
        )
        return Found([names[column] for column in sorted(names)], evidence.directions[sorted(names)])

    def name_now(self, name: int) -> int:
        """Of a place that may since have become part of another."""
        while name in self._merged_into:
            name = self._merged_into[name]
        return name

    def people(self, expected: Mapping[int, Place] | None = None) -> list[list[Place]]:
        """The places of each person who gets a stem. A word or two earns one for somebody who is `expected`."""
        if not self.tracker.places:
            return []
        sketch, most = self.tracker.sketch(), self._count or MAX_SOURCES
        for doubt in DOUBTS:
            labels = people.at_most(most, sketch, people.find_people(sketch, doubt))
            found = sketch.grouped(labels)
            earning = found.earn_stems()
            if np.count_nonzero(earning) >= (self._count or 0):
                break
        ranked, groups = np.lexsort([-found.events, ~earning]), self.tracker.members(labels)
        if expected and not self._count:
            heard = {label: reduce(add, groups[label]) for label in ranked if found.events[label] >= FEWEST_EVENTS}
            stems = recognise(heard, expected, self.tracker.room)
            unseated = expected.keys() - {stems.get(label) for label in np.flatnonzero(earning).tolist()}
            earning[[label for label, stem in stems.items() if stem in unseated]] = True
            ranked = np.lexsort([-found.events, ~earning])
        return [groups[label] for label in ranked[: self._count or min(np.count_nonzero(earning), most)]]
