"""Looks through a recording, and then says which stems it has and what is known of each in every piece."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import repeat
from operator import add
from typing import NamedTuple

import numpy as np

from rtbss.kernels import hermitian, tiles
from rtbss.limits import MAX_SOURCES
from rtbss.models.gaussian.spatial import SpatialPosterior
from rtbss.models.mixture.directions import Directions
from rtbss.signal.channels import Channels
from rtbss.signal.wiring import Change
from rtbss.sources.census import Census, Found
from rtbss.sources.counting import find_sources
from rtbss.sources.evidence import Evidence
from rtbss.sources.onsets import Onsets
from rtbss.sources.owners import guests_apart
from rtbss.sources.panning import find_panned
from rtbss.sources.parts import DROPOUT, PANNED, ROOM, ActiveSources, Part, Stretch, split
from rtbss.sources.places import Place
from rtbss.sources.signatures import BAND_BINS, BAND_HZ, RoomSound
from rtbss.transforms.grid import Grid
from rtbss.transforms.stft import Stft

LEAST_STANDING = 0.8  # of a direction that is offered to the tracker
MINOR = 0.25  # a panned mix or a room with less of the time than this gets no stems of its own


class Survey(NamedTuple):
    """How many stems were found, the parts of each piece, and what a stream needs to know the same people."""

    found: int
    parts: Iterable[list[Part]]
    people: dict[int, Place] | None = None
    room: RoomSound | None = None

    @classmethod
    def throughout(cls, count: int, channels: Channels) -> "Survey":
        """Every piece has `count` sources, of which nothing is known."""
        return cls(count, repeat([Part(channels, ActiveSources.undirected(range(count), channels))]))


class Look(NamedTuple):
    """A stretch of a piece from frame `start` of the recording on, and the directions in it if it is a room's."""

    stretch: Stretch
    channels: Channels
    reduced: np.ndarray
    onsets: Onsets
    evidence: Evidence | None
    start: int


class _Visit(NamedTuple):
    """A stretch of a piece, the channels that are live in it, and who was found there."""

    stretch: Stretch
    channels: Channels
    found: Found


class Surveyor:
    """Give `hear` each piece's `look` in order, and then call `finish`. The priors are for the bins of `stft`."""

    def __init__(self, stft: Stft, channels: Channels, sources: int | None, changes: Sequence[Change] = ()) -> None:
        self._rate, self._channels, self._sources, self._changes = stft.sample_rate, channels, sources, changes
        self._census = Census(stft, len(channels.gains), sources, changes)
        self._lines = Directions.none(len(channels.kept))  # of the panned sources
        self._visits: list[list[_Visit]] = []  # of each piece
        self._room_frames = self._panned_frames = 0

    def look(self, audio: np.ndarray, start: int) -> list[Look]:
        """What the piece that starts at this frame shows by itself. Any thread may do this ahead."""
        reduced = self._channels.reduce(audio)
        onsets, looks = Onsets.of(reduced, self._rate), []
        stretches = split(audio, onsets, self._rate, [Change(at - start, which) for at, which in self._changes])
        for stretch in stretches:
            part = stretch.take(audio)
            channels = self._live_channels(part, stretch.kind)
            if len(channels.kept) < 2:
                continue
            if len(stretches) > 1 or channels is not self._channels:
                onsets = Onsets.of(reduced := channels.reduce(part), self._rate)
            evidence = find_sources(onsets, self._sources, LEAST_STANDING) if stretch.kind == ROOM else None
            looks.append(Look(stretch, channels, reduced, onsets, evidence, start + stretch.spans[0].start))
        return looks

    def hear(self, looks: list[Look]) -> None:
        """Take in the next piece."""
        visits = []
        for stretch, channels, reduced, onsets, evidence, start in looks:
            found = Found.nobody(channels)
            if stretch.kind == PANNED:
                self._lines, sounding = find_panned(onsets, self._lines, self._sources)
                found = Found(np.flatnonzero(sounding).tolist(), self._lines[np.flatnonzero(sounding)])
                self._panned_frames += len(reduced) * bool(found.names)
            elif evidence is not None:
                found = self._census.hear(reduced, onsets, evidence, channels, stretch.era, start / self._rate)
                self._room_frames += len(reduced)
            visits.append(_Visit(stretch, channels, found))
        self._visits.append([_with_neighbours(visit, visits) for visit in visits])

    def finish(self, expected: Mapping[int, Place] | None = None, by_microphone: bool = False) -> Survey:
        """Stems are in order of direction in a clip, and of first appearance in a longer recording.

        `by_microphone` keeps sound from no microphone's seat apart from its owner's, however alike the voices are.
        """
        least_frames, grid = MINOR * (self._room_frames + self._panned_frames), self._census.solos.grid
        groups = self._census.people(expected) if self._room_frames > least_frames else []
        if by_microphone:
            groups = guests_apart(groups, self._census.tracker.room, self._channels)
        groups = self._in_order(groups)
        line_stems = self._line_stems(len(groups)) if self._panned_frames > least_frames else []
        stem_of = {place.name: stem for stem, group in enumerate(groups) for place in group}
        known = {stem: replace(reduce(add, group), stem=stem) for stem, group in enumerate(groups)}
        described = {stem for stem, one in known.items() if one.described}
        priors = self._census.solos.posteriors(stem_of)

        def part(visit: _Visit) -> Part | None:
            if groups and visit.stretch.kind != PANNED:
                return self._room_part(visit, stem_of, described, priors[visit.stretch.era])
            return self._panned_part(visit, line_stems)

        parts = [list(filter(None, map(part, visits))) for visits in self._visits]
        for line, stem in enumerate(line_stems):
            direction = self._lines[[line]].mixed(self._channels.expansion)
            known.setdefault(stem, Place.known_by(direction.covariance(grid), grid, direction, stem))
        return Survey(len(known), parts, known, self._census.tracker.room)

    @property
    def _is_clip(self) -> bool:
        return len(self._visits) == 1

    def _live_channels(self, audio: np.ndarray, kind: int) -> Channels:
        if kind == DROPOUT:
            audio = audio * (np.mean(audio == 0, axis=0) < 0.1)
        elif kind == PANNED or not self._changes:
            return self._channels
        return Channels.of(audio, self._rate).without(self._channels.unrelated)

    def _in_order(self, groups: list[list[Place]]) -> list[list[Place]]:
        if not (self._is_clip and groups):
            return sorted(groups, key=lambda group: min((place.first_heard, place.name) for place in group))
        directions = reduce(add, (_direction_of(reduce(add, group)) for group in groups))
        return [groups[index] for index in directions.order()]

    def _line_stems(self, people: int) -> list[int]:
        """They follow the people's. A room and a panned mix never sound at once, so they share if there are too few."""
        first = min(people, (self._sources or MAX_SOURCES) - len(self._lines))
        ranks = np.argsort(self._lines.order()) if self._is_clip else range(len(self._lines))
        return [first + int(rank) for rank in ranks]

    def _panned_part(self, visit: _Visit, line_stems: list[int]) -> Part | None:
        """A stretch that only seemed to be a room's may hold any of the lines."""
        if not line_stems or not np.array_equal(visit.channels.kept, self._channels.kept):
            return None
        lines = visit.found.names if visit.stretch.kind == PANNED else list(range(len(line_stems)))
        active = ActiveSources([line_stems[line] for line in lines], self._lines[lines])
        return Part(self._channels, active, visit.stretch.spans)

    def _room_part(self, visit: _Visit, stem_of: dict[int, int], described: set[int], prior: SpatialPosterior) -> Part:
        """Directions start the fit only if someone in it is not `described` by their solos."""
        described = described & prior.sources.keys()
        names = map(self._census.name_now, visit.found.names)
        stem_in = {column: stem_of[name] for column, name in enumerate(names) if name in stem_of}
        strays = [column for column in range(len(visit.found.names)) if column not in stem_in]
        if described.issuperset(stem_in.values()):
            stem_in = {}
        directed = list(stem_in.values())
        others = sorted(described.difference(directed) if directed else prior.sources)
        # A clip's solos are in the frames that are fitted anyway, and unless most people have some they are chance.
        by_chance = self._is_clip and 2 * len(described) <= len(directed + others)
        with_prior = others if by_chance else described.union(others)
        prior = replace(prior, sources={stem: prior.sources[stem] for stem in with_prior})
        active = ActiveSources(directed + others, visit.found.directions[list(stem_in)], visit.found.directions[strays])
        return Part(visit.channels, active, visit.stretch.spans, prior if with_prior else None)


def _with_neighbours(visit: _Visit, visits: list[_Visit]) -> _Visit:
    """A dropout is not searched. It is taken to hold those who were found in the room around it."""
    rooms = [each for each in visits if each.stretch.kind == ROOM and each.found.names]
    if visit.stretch.kind != DROPOUT or not rooms:
        return visit
    _, channels, (names, directions) = max(rooms, key=lambda room: len(room.found.names))
    return visit._replace(found=Found(names, directions.mixed(channels.expansion).mixed(visit.channels.reduction)))


def _direction_of(place: Place) -> Directions:
    if place.direction:
        return place.direction
    scatter = hermitian.pack(place.scatter.sum(axis=0)).repeat(BAND_BINS, axis=0)[:, None]
    scatter = tiles.tile(scatter / (np.einsum("fkii->fk", scatter)[..., None, None] + 1e-30))
    return Directions.fit(scatter, Grid.spaced(BAND_HZ / BAND_BINS, len(scatter)), 0)
