"""The tracker run causally: segments once they have been heard, and a glance for newcomers in between."""

from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rtbss.models.mixture.directions import Directions
from rtbss.signal.channels import Channels
from rtbss.sources import counting, newcomers
from rtbss.sources.cells import CELL_FRAMES, SEGMENT_CELLS, Cells
from rtbss.sources.onsets import Onsets
from rtbss.sources.parts import ActiveSources
from rtbss.sources.places import Place
from rtbss.sources.seating import Seating, seat
from rtbss.sources.tracker import Tracker

SEGMENTS = 8  # that directions are sought in, about 4 s
YOUNG_SECONDS = 0.6  # in which a newcomer is learned again and again, and compared with nobody
STANDING = 2.2  # of a new direction. A stream looks so often that at a file's threshold an echo would get one
BUSY = 100.0  # the weight of onsets in a segment in which something sounds
PRESENT = 6.0  # the support in those segments that shows a direction to sound in them
FIRST_LOOKS = 9  # at a stream, about 3 s, in which directions are sought whatever it sounds like
FAINT = 0.0005  # of the bins: a strange sound in fewer is worth no glance; more misses a soft newcomer
ROUTINE = 4  # segments between two refinements of the directions, or two looks at who is who, while nothing is new


class Solo(NamedTuple):
    """A stem's person was alone in the segment that ended `back` segments ago."""

    stem: int
    back: int


class Follower:
    """In each lesson, call `hear`, then `search` if it found several at once, and then `settle`.

    Attributes:
        newcomer: Someone who has a stem, and has not yet sounded for long enough to be compared with the others.
    """

    def __init__(self, tracker: Tracker, stems: int, counted: bool) -> None:
        self.tracker, self._stems, self._counted = tracker, stems, counted
        known = {place.stem: place for place in tracker.places if place.stem is not None}
        self.seating = Seating(known, set(known), {}, None)
        self.newcomer: Place | None = None
        self._alone = deque([0] * SEGMENTS, SEGMENTS)  # the place that was alone in each segment, or 0
        self._fresh_solos: list[int] = []
        self._arrived_at = -np.inf if known else np.inf
        self._looks, self._segments, self._routine = 0, 0, False

    def skip(self) -> None:
        """Forget the last segments, as the next will not follow them."""
        self._alone.extend([0] * SEGMENTS)

    def forget_channel(self, channel: int, onsets: Onsets, channels: Channels) -> None:
        """Go on after a channel has changed. A newcomer just then was only that change."""
        self.tracker.forget_channel(channel, onsets, channels)
        self.seating, self.newcomer, self._arrived_at = replace(self.seating, signatures=None), None, -np.inf
        self.skip()

    def hear(self, cells: Cells, fresh: int) -> int:
        """Take in the last `fresh` segments of `cells`. Returns how many of the last of those hold several at once."""
        self._alone.extend([0] * fresh)
        self._looks, self._segments = self._looks + 1, self._segments + fresh
        self._routine = self._segments % ROUTINE < fresh
        segments, self._fresh_solos = _last_segments(cells)[-1 - fresh :], []
        for span in cells.solos(segments):
            back = len(segments) - 1 - segments.index(span)
            if not self._alone[-1 - back]:
                self._alone[-1 - back] = self.tracker.add_solo(cells, span)
                self._fresh_solos.append(back)
        busy = [cells.weight[span].sum() > BUSY for span in segments[::-1]]
        at_once = [sounds and not name for sounds, name in zip(busy, reversed(self._alone), strict=False)]
        # One such segment may be a change of turn. At first a loud voice among several looks alone, as nobody else is
        # known yet.
        several = [*at_once, False].index(False) - (len(at_once) > 1)
        return max(several, int(self._looks <= FIRST_LOOKS and any(busy[:1])))

    def search(self, cells: Cells, several: int, channels: Channels) -> list[int]:
        """The names of the places whose directions sound in `cells`, among them any new ones."""
        tracker, solo_names, segments = self.tracker, np.zeros(len(cells), int), _last_segments(cells)
        for span, name in zip(segments[::-1], reversed(self._alone), strict=False):
            solo_names[span] = name
        directed = sorted((one for one in tracker.places if one.direction), key=lambda one: one.last_heard)
        known = [*{one.stem: one for one in directed if one.stem is not None}.values()]
        known += [one for one in directed if one.stem is None and one.last_heard > cells.start]
        fresh, least = segments[-several].start, STANDING if self._counted else counting.CLEAR
        evidence = counting.search(cells.onsets, _directions(known, channels), slice(CELL_FRAMES * fresh, None), least)
        evidence = evidence.muting_silent()
        if 0 < len(known) == len(evidence) and self._routine:
            evidence = counting.refine(cells.onsets, evidence, len(known)).muting_silent()
        names = tracker.add_directions(cells, evidence, channels, solo_names, [one.name for one in known], fresh)
        return [name for column, name in names.items() if evidence.support[:, column].sum() > PRESENT]

    def settle(self, now: float, sounding: list[int], channels: Channels) -> tuple[list[Solo], ActiveSources]:
        """Say who is who. Returns the solos that are new to each stem, and the stems of the `sounding` places."""
        tracker, before = self.tracker, self.seating
        if self.newcomer and now - self.newcomer.first_heard > YOUNG_SECONDS / (2 if sounding else 1):
            tracker.add(self.newcomer)
            self.newcomer = None
        tracker.tidy()
        merges, tracker.merges = tracker.merges, {}
        self._alone = deque((merges.get(name, name) for name in self._alone), SEGMENTS)
        sounding = [merges.get(name, name) for name in sounding]
        places = {place.name: place for place in tracker.places}
        lately = [self._alone[-1 - back] for back in (0, 1, *self._fresh_solos)]
        unseated = any(places[name].stem is None for name in (*sounding, *lately) if name)
        seated = {place.stem for place in tracker.places} - {None}
        if unseated or seated != before.proven or not before.signatures or self._routine:
            self.seating = seat(tracker, self._stems, self._counted, now, self.newcomer.stem if self.newcomer else None)
            self._arrived_at = now if self.seating.proven - before.proven else self._arrived_at
            places = {place.name: place for place in tracker.places}
        else:
            self.seating = replace(before, joined={})
        solos = [
            Solo(stem, back)
            for back, name in enumerate(reversed(self._alone))
            if name and (stem := places[name].stem) is not None
            if back in self._fresh_solos or stem not in before.proven
        ]
        heard = {one.stem: one for one in map(places.__getitem__, sounding) if one.stem is not None and one.direction}
        return solos, ActiveSources(list(heard), _directions(list(heard.values()), channels))

    def wants_glance(self, now: float, strange: float) -> bool:
        """`strange` is the part of the bins that hold a sound which nobody known accounts for."""
        if newcomer := self.newcomer:
            heard = newcomer.last_heard - newcomer.first_heard
            return now - newcomer.first_heard > 1.6 * heard and heard < YOUNG_SECONDS / 1.6
        return strange > FAINT and self.free_stem is not None

    def glance(self, cells: Cells, now: float) -> Place | None:
        """Look for a newcomer in the last of `cells`, or learn more of one."""
        known = self.seating.signatures
        if self.newcomer:
            first, stem = max(round((self.newcomer.first_heard - cells.start) / cells.seconds), 0), self.newcomer.stem
        elif (found := newcomers.first_cell(cells, known, max(now - self._arrived_at, 0))) is not None:
            first, stem = found, self.free_stem
        else:
            return None
        span = slice(min(first, len(cells) - 1), len(cells))
        place = Place.of(cells, span, newcomers.own_shares(cells, span, known), events=1.0)
        self.newcomer = replace(place, first_heard=cells.start + span.start * cells.seconds, last_heard=now, stem=stem)
        return self.newcomer

    @property
    def free_stem(self) -> int | None:
        taken = {*self.seating.people, self.newcomer.stem if self.newcomer else None}
        return min(set(range(self._stems)) - taken, default=None)


def _last_segments(cells: Cells) -> list[slice]:
    return cells.segments(len(cells) % SEGMENT_CELLS)


def _directions(places: list[Place], channels: Channels) -> Directions:
    nobody = Directions.none(len(channels.gains))
    return sum((place.direction for place in places if place.direction), nobody).mixed(channels.reduction)
