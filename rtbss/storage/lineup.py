"""How the tracks of a session lie against each other: which share sound, and on what clocks."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np

from rtbss.errors import InputError
from rtbss.signal.alignment.clock import Clock
from rtbss.signal.alignment.coherence import share_sound
from rtbss.signal.alignment.guide import GUIDE_RATE, Guide, Some
from rtbss.signal.alignment.lags import Anchor
from rtbss.signal.alignment.links import link
from rtbss.signal.alignment.roles import Role, find_roles
from rtbss.signal.alignment.search import find_anchors
from rtbss.signal.alignment.speech import take_turns
from rtbss.signal.blocks import resampled
from rtbss.storage.spool import Spool
from rtbss.storage.track import DAY_SECONDS, Track

ALIKE_SECONDS = 0.1  # lengths that differ by less, as a codec's padding makes them, are one length
TELLING_SECONDS = 5  # shorter tracks may share sound that cannot be found
READING = 0.5  # its part of the time


class Survey:
    """One reading of some tracks, which leaves a guide of each.

    Attributes:
        frames: Each track's length, as counted; or as declared, if only its beginning was read.
        bad: The tracks that hold NaN or infinite samples.
    """

    def __init__(self, tracks: Sequence[Track]) -> None:
        self.tracks = tracks
        self.guides: list[Guide] = []
        self.frames: list[int] = []
        self.bad: set[int] = set()

    def seconds(self, number: int) -> float:
        return self.frames[number] / self.tracks[number].sample_rate

    def alike(self, first: int, second: int) -> bool:
        """Whether two tracks look as if one recorder made them at once."""
        ours, theirs = self.tracks[first], self.tracks[second]
        same_length = abs(self.seconds(first) - self.seconds(second)) < ALIKE_SECONDS
        return ours.path == theirs.path or (same_length and ours.sample_rate == theirs.sample_rate)

    def stated_lag(self, first: int, second: int) -> float | None:
        """By the time codes, if both have one. Programs that know none write 0."""
        ours, theirs = self.tracks[first], self.tracks[second]
        if not (ours.time_code and theirs.time_code):
            return None
        return math.remainder(ours.time_code / ours.sample_rate - theirs.time_code / theirs.sample_rate, DAY_SECONDS)

    def roles(self) -> list[list[Role]]:
        """Of each track's channels."""
        roles: dict[int, list[Role]] = {}
        for first in range(len(self.tracks)):
            if first not in roles:
                family = [k for k in range(first, len(self.tracks)) if k not in roles and self.alike(first, k)]
                found = find_roles([self.guides[k] for k in family], [self.tracks[k].path for k in family])
                roles.update(zip(family, found, strict=True))
        return [roles[number] for number in range(len(self.tracks))]


@contextmanager
def surveying(
    tracks: Sequence[Track],
    scratch: Path | None = None,
    progress: Callable[[float], object] = lambda _: None,
    seconds: float = math.inf,
) -> Iterator[Survey]:
    """Of the first `seconds` of each. The guides lie in the `scratch` folder until the block ends."""
    survey = Survey(tracks)

    def counted(number: int, track: Track) -> Iterator[np.ndarray]:
        frames = 0
        for block in track.blocks():
            if not np.isfinite(block).all():
                survey.bad.add(number)
                block = np.where(np.isfinite(block), block, 0)
            yield block
            frames += len(block)
            progress(READING * (number + frames / max(track.frames or np.inf, frames)) / len(tracks))
            if seconds * track.sample_rate <= frames < (track.frames or 0):
                frames = track.frames or 0
                break
        if not frames:
            raise InputError(f"{track.path}: no audio data")
        survey.frames.append(frames)

    with ExitStack() as stack:
        for number, track in enumerate(tracks):
            survey.guides.append(guide := stack.enter_context(closing(Spool(track.channels, scratch))))
            for block in resampled(counted(number, track), track.sample_rate, GUIDE_RATE):
                guide.append(block)
        yield survey


class Lineup:
    """Links tracks by the given `columns` of each. One that has none is left out.

    Attributes:
        groups: The numbers of tracks that share sound, be it through a third.
    """

    def __init__(
        self, survey: Survey, columns: Sequence[list[int]], progress: Callable[[float], object] = lambda _: None
    ) -> None:
        self.survey = survey
        self._guides = {number: Some(survey.guides[number], some) for number, some in enumerate(columns) if some}
        self._links: dict[tuple[int, int], Clock] = {}
        self.groups = [[number] for number in self._guides]
        # The shorter of two tracks gives the probes, so that they fall where both run.
        pairs = list(itertools.combinations(sorted(self._guides, key=survey.seconds), 2))
        anchors: dict[tuple[int, int], list[Anchor]] = {}
        for pair in sorted(pairs, key=lambda pair: not survey.alike(*pair)):
            progress(READING + (1 - READING) * (len(anchors) + len(self._links)) / (len(pairs) + len(self._guides)))
            if self._apart(*pair):
                anchors[pair] = find_anchors(self._guides[pair[0]], self._guides[pair[1]], self._guesses(*pair))
                if survey.alike(*pair):  # at once, which spares one recorder's tracks most of the searches
                    self._link(*pair, anchors.pop(pair))
        for pair in sorted(anchors, key=lambda pair: -sum(anchor.support for anchor in anchors[pair])):
            if self._apart(*pair):
                self._link(*pair, anchors[pair])
        for pair in pairs:
            if self._apart(*pair) and self._in_step(*pair):
                self._join(*pair, Clock.ahead_by(0))

    def leader(self, group: Sequence[int]) -> int:
        """The track whose clock serves best: one that missed nothing, and in step with as many as can be."""

        def merit(root: int) -> tuple[float, int]:
            clocks = self.clocks(root).values()
            missed = sum(max(leap, 0) for clock in clocks for _, leap in clock.skips())
            return -round(missed, 2), sum(clock.steady for clock in clocks)

        return max(group, key=merit)

    def clocks(self, root: int) -> dict[int, Clock]:
        """From the seconds of track `root` to those of each in its group."""
        clocks, reached = {root: Clock.ahead_by(0)}, [root]
        for known in reached:
            for (first, second), clock in self._links.items():
                if first == known and second not in clocks:
                    clocks[second] = clocks[first].then(clock)
                    reached.append(second)
        return dict(sorted(clocks.items()))

    def check_one_take(self) -> None:
        """Refuse groups that cannot be laid side by side, as they do not look like one session's."""
        first, *others = (group[0] for group in self.groups)
        for other in others:
            if cause := self._cause_apart(first, other):
                names = f"{self.survey.tracks[first].path} and {self.survey.tracks[other].path}"
                finding = "one is too short to be aligned" if self._short(first, other) else "they share no sound"
                raise InputError(f"{names} do not match as microphones of one take: {finding}, and {cause}")

    def _cause_apart(self, first: int, second: int) -> str | None:
        survey = self.survey
        lag, alike = survey.stated_lag(first, second), survey.alike(first, second)
        if survey.tracks[first].path == survey.tracks[second].path or (alike and lag == 0):
            return None
        if lag and not 1 - survey.seconds(first) < lag < survey.seconds(second) - 1:
            return "by their time codes one follows the other"
        if not alike:
            same_rate = survey.tracks[first].sample_rate == survey.tracks[second].sample_rate
            return f"their {'lengths' if same_rate else 'sample rates'} differ"
        stray = sum(len(group) > 1 for group in self.groups) == 1  # as a loopback among microphones is
        if stray or self._short(first, second) or self._take_turns:
            return None
        return "do not take turns as in one conversation"

    def _short(self, first: int, second: int) -> bool:
        return min(self.survey.seconds(first), self.survey.seconds(second)) < TELLING_SECONDS

    def _in_step(self, first: int, second: int) -> bool:
        """Tracks that look like one recorder's need no clock to be found, so any sound that they share will do."""
        doubt = self._short(first, second) and not self.survey.stated_lag(first, second)
        return self.survey.alike(first, second) and (doubt or share_sound(self._guides[first], self._guides[second]))

    @cached_property
    def _take_turns(self) -> bool:
        return take_turns(self._guides[group[0]] for group in self.groups)

    def _guesses(self, first: int, second: int) -> list[float]:
        return [lag, 0.0] if (lag := self.survey.stated_lag(first, second)) else [0.0]

    def _apart(self, first: int, second: int) -> bool:
        return not any(first in group and second in group for group in self.groups)

    def _link(self, first: int, second: int, anchors: list[Anchor]) -> None:
        guides = self._guides[first], self._guides[second]
        if anchors and (clock := link(*guides, anchors, self._guesses(first, second))):
            self._join(first, second, clock)

    def _join(self, first: int, second: int, clock: Clock) -> None:
        self._links[first, second], self._links[second, first] = clock, clock.inverse
        joined = sorted(number for group in self.groups if {first, second} & set(group) for number in group)
        self.groups = sorted([joined, *(group for group in self.groups if group[0] not in joined)])
