"""The slow half of a stream: gives the tracker what has just been heard, and the posterior what each person said."""

from dataclasses import replace

import numpy as np

from rtbss.methods.stft_fit import StftMethod
from rtbss.models.mixture.directions import Directions
from rtbss.profile import Profile
from rtbss.signal.channels import Channels
from rtbss.signal.onsets import noise_floor, steady_floor
from rtbss.sources.cells import CELL_FRAMES, SEGMENT_CELLS, Cells
from rtbss.sources.following import SEGMENTS, Follower
from rtbss.sources.onsets import Onsets
from rtbss.sources.panning import find_panned, panned_blocks
from rtbss.sources.parts import BLOCK_FRAMES
from rtbss.sources.places import Place
from rtbss.sources.seating import Seating
from rtbss.sources.signatures import RoomSound
from rtbss.sources.tracker import Tracker
from rtbss.streaming.hearing import Hearing, Recent
from rtbss.streaming.posteriors import CarriedPosterior
from rtbss.streaming.renderer import Strange
from rtbss.transforms.stft import Stft

FIRST_CELLS = 4  # before the first look at a stream; later ones come as its age doubles, up to once a segment
GLANCE_CELLS = 16  # that a newcomer is sought in
CONTEXT_CELLS = 8  # before the segments of a lesson, which an onset's past needs
CALM_SECONDS = 2.0  # without news, for each segment that a lesson takes in at once; less saves time, and learns later
MOST_SEGMENTS = 4  # in one lesson; more tells neighbours apart less surely
SURPRISE = 0.004  # seconds of strange sound that bring a lesson forward
FLOOR_SECONDS = 2.0  # between two looks at the noise
BEFORE_SECONDS = 0.3  # before a newcomer, which shows what sounded without them


class Learner:
    """`parameters` and `profile` are replaced whole, so another thread may read them."""

    _floors: tuple[np.ndarray, np.ndarray] | None  # of the short spectra: plain, and steady
    _with_unrelated = False  # whether to fit channels that do not hear the room

    def __init__(self, stft: Stft, method: StftMethod, stems: int, profile: Profile) -> None:
        self._rate, self._stems, self._counted = stft.sample_rate, stems, method.sources is None
        self._hearing = Hearing(profile.channels, self._rate, self._with_unrelated)
        self._segment_seconds = SEGMENT_CELLS * self._hearing.cell_seconds
        self._posterior = CarriedPosterior(stft, method, profile)
        self._lines = {stem: one for stem, one in profile.sources.items() if one.panned}
        self._follow(profile.room, [one for one in profile.sources.values() if not one.panned])
        self._mixing = bool(self._lines)  # the stems are the lines'
        self._room_seconds = np.inf if self._follower.tracker.places else 0.0
        self._heard_until = self._news_at = self._floors_at = -np.inf
        self._strange_seconds = 0.0  # at the last segment
        self._publish()

    def has_work(self, now: float, strange: Strange) -> bool:
        if self._segment_is_due(now, strange):
            return True
        return bool(self._floors) and not self._hearing.doubtful and self._follower.wants_glance(now, strange.now)

    def learn(self, recent: Recent, now: float, strange: Strange) -> None:
        """Take in the input up to `now`, in seconds."""
        self._hearing.advance(recent, now)
        if self._segment_is_due(now, strange):
            self._strange_seconds = strange.seconds
            self._hearing.check_wiring()
            unheard, self._heard_until = now - max(self._heard_until, self._hearing.since), now
            if (
                self._hearing.channels
                and not self._hearing.drops_out
                and len(self._hearing.audio(self._segment_seconds))
            ):
                self._hear_segment(self._hearing.channels, unheard)
                self._posterior.drop_audio()
            else:
                self._floors, self._news_at = None, now
                self._follower.skip()
        elif self._hearing.channels and self._floors and not self._hearing.drops_out:
            self._glance(self._hearing.channels, self._floors[0])
        self._publish()

    def _follow(self, room: RoomSound, places: list[Place]) -> None:
        self._follower = Follower(Tracker(room, places), self._stems, self._counted)
        self._floors = None

    def _segment_is_due(self, now: float, strange: Strange) -> bool:
        """Most of a lesson's cost is the same for any length, so lessons grow rare while nothing is new."""
        cell, segment, since = self._hearing.cell_seconds, self._segment_seconds, self._hearing.since
        waited = now - max(self._heard_until, since) + cell / 2
        if waited < segment:
            return waited > max((now - since) / 2, FIRST_CELLS * cell)
        patience = int(min((now - max(self._news_at, since)) / CALM_SECONDS, MOST_SEGMENTS))
        surprised = self._hearing.doubtful or strange.seconds - self._strange_seconds > SURPRISE
        return surprised or waited > segment * patience

    def _hear_segment(self, channels: Channels, unheard_seconds: float) -> None:
        hearing, fresh = self._hearing, min(max(round(unheard_seconds / self._segment_seconds), 1), MOST_SEGMENTS)
        young = hearing.now - hearing.since < SEGMENTS * self._segment_seconds / 2
        whole = young or self._mixing or not self._floors or bool(hearing.changed)
        whole = whole or hearing.now - self._floors_at > FLOOR_SECONDS
        reduced, onsets = self._onsets(channels, SEGMENTS if whole else fresh + 1)
        if self._follow_panned(onsets, channels, fresh * self._segment_seconds):
            self._floors, self._news_at = None, hearing.now
            return
        follower, tracker = self._follower, self._follower.tracker
        self._posterior.listen(reduced, channels, whole)
        if whole:
            self._floors, self._floors_at = (noise_floor(onsets.power), steady_floor(onsets.power)), hearing.now
        for channel in hearing.changed:
            follower.forget_channel(channel, onsets, channels)
            self._posterior.forget_channel(channel)
            self._news_at = hearing.now
        hearing.changed = set()
        unheard = max(round(unheard_seconds / onsets.frame_seconds), 1)
        tracker.listen(np.ascontiguousarray(onsets.plain[:, -1 - unheard : -1]), channels)
        cells, sounding = self._cells(onsets), []
        if several := follower.hear(cells, fresh):
            cells = cells if whole else self._cells(self._onsets(channels, SEGMENTS)[1])
            sounding = follower.search(cells, several, channels)
        before = follower.seating
        solos, active = follower.settle(hearing.now, sounding, channels)
        newcomer = follower.newcomer.stem if follower.newcomer else None
        if (before.people.keys(), before.proven) != (follower.seating.people.keys(), follower.seating.proven):
            self._news_at = hearing.now
        if self._mixing and not follower.seating.people:
            return
        self._leave_mix()
        self._posterior.keep(follower.seating, newcomer, hearing.now)
        if solos:
            self._posterior.hear_alone(solos, self._segment_seconds, hearing)
        if active.stems:
            self._posterior.hear_several(hearing, active, follower.seating.people)

    def _onsets(self, channels: Channels, segments: int) -> tuple[np.ndarray, Onsets]:
        """Of the last `segments`. Fewer than all that are looked at together have the floor of those."""
        cells = min(segments * SEGMENT_CELLS + CONTEXT_CELLS, SEGMENTS * SEGMENT_CELLS)
        reduced = channels.reduce(self._hearing.audio(cells * self._hearing.cell_seconds))
        floor = self._floors[0] if self._floors and segments < SEGMENTS else None
        return reduced, Onsets.of(reduced, self._rate, floor)

    def _cells(self, onsets: Onsets) -> Cells:
        assert self._floors
        start = self._hearing.now - (onsets.power.shape[1] - 1) * onsets.frame_seconds
        return Cells.of(onsets, self._floors[1], self._follower.tracker.basis, start)

    def _glance(self, channels: Channels, floor: np.ndarray) -> None:
        hearing = self._hearing
        seconds = GLANCE_CELLS * hearing.cell_seconds
        onsets = Onsets.of(channels.reduce(hearing.audio(seconds)), self._rate, floor)
        if onsets.power.shape[1] <= CELL_FRAMES:
            return
        if (newcomer := self._follower.glance(self._cells(onsets), hearing.now)) and newcomer.stem is not None:
            self._leave_mix()
            heard, self._news_at = hearing.now - newcomer.first_heard, hearing.now
            self._posterior.hear_first(newcomer.stem, channels.reduce(hearing.audio(heard + BEFORE_SECONDS)), heard)

    def _follow_panned(self, onsets: Onsets, channels: Channels, seconds: float) -> bool:
        """Whether the input is a panned mix just now. It takes the stems only once it has outlasted any room."""
        frames = onsets.power.shape[1] - 1
        panned = panned_blocks(onsets, np.arange(frames % BLOCK_FRAMES * (frames > BLOCK_FRAMES), frames, BLOCK_FRAMES))
        if not panned[-1]:
            self._room_seconds += 2 * seconds * bool(self._follower.seating.proven)
            if panned.any():  # the room is heard from the end of the mix on
                self._hearing.restart((np.argmax(panned[::-1]) - 0.5) * BLOCK_FRAMES * onsets.frame_seconds)
                self._heard_until = -np.inf
                self._follower.skip()
            return bool(panned.any())
        self._room_seconds = max(self._room_seconds - seconds, 0)
        if not self._room_seconds:
            known = [one.direction for one in self._lines.values() if one.direction]
            nobody = Directions.none(len(channels.gains))
            lines, _ = find_panned(onsets, sum(known, nobody).mixed(channels.reduction), self._stems)
            known += [lines[[line]].mixed(channels.expansion) for line in range(len(known), len(lines))]
            if known and (len(known) > len(self._lines) or not self._mixing):
                stems = [*self._lines, *sorted(set(range(self._stems)) - set(self._lines))]
                self._lines = self._posterior.set_panned(dict(zip(stems, known, strict=False)), channels)
                self._mixing = True
            if self._mixing:
                self._follow(RoomSound.unheard(len(channels.gains)), [])
        return True

    def _leave_mix(self) -> None:
        """Someone in the room needs a stem. The lines are remembered, and get theirs back if the mix returns."""
        if self._mixing:
            self._mixing = False
            self._posterior.keep(Seating({}, set(), {}, None), None, self._hearing.now)

    def _publish(self) -> None:
        # Until the first lesson the stream may be frozen, and then nobody new is to be found.
        free_stem = self._follower.free_stem if self._floors and not self._mixing else None
        self.parameters, self.profile = self._posterior.parameters(free_stem), self._profile()

    def _profile(self) -> Profile:
        posterior, seating = self._posterior.whole(), self._follower.seating
        people = (
            self._lines
            if self._mixing
            else {stem: seating.people[stem] for stem in sorted(seating.proven) if stem < self._stems}
        )
        known = {stem: one.timeless() for stem, one in people.items() if stem in posterior.sources}
        posterior = replace(posterior, sources={stem: posterior.sources[stem] for stem in known})
        return Profile(known, posterior, self._follower.tracker.room)
