"""Tracks that share sound, through the model and back to their own clocks.

Only the bleed is ever resampled. It is taken from each track's own samples.
"""

import itertools
import re
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import rtbss
from rtbss.errors import InputError
from rtbss.files.debleeding.account import BleedMeter, CleanedChannel
from rtbss.files.passes import Passes, Progress
from rtbss.signal.alignment.roles import Role
from rtbss.storage.reading import side_by_side
from rtbss.storage.retimed import Retimed
from rtbss.storage.subtracting import Subtractor


@dataclass(frozen=True)
class Member:
    """A track on the group's timeline, the roles of its channels, and where it is written."""

    track: Retimed
    roles: Sequence[Role]
    output: Subtractor


def microphones(roles: Sequence[Role]) -> list[int]:
    """The channels that the model hears."""
    return [channel for channel, role in enumerate(roles) if role.kind == "microphone"]


class Group:
    """Members by their numbers in the session. `people` and `notices` are known after `clean`."""

    def __init__(self, members: Mapping[int, Member]) -> None:
        self._members = members
        self._columns = [(number, k) for number, member in members.items() for k in microphones(member.roles)]
        self._spans = np.rint([members[number].track.span for number, _ in self._columns])
        track = next(iter(members.values())).track
        self._rate, self._frames = track.sample_rate, track.frames
        self._meter = BleedMeter(len(self._columns), self._rate)
        self._done = 0
        self._owners: Sequence[tuple[int, ...]] = ()
        self._guests: Sequence[int] = ()
        self.people = 0
        self.notices: list[str] = []

    def clean(self, reduction_db: float | None, scratch: Path, threads: int | None, progress: Progress) -> None:
        """Write every member."""
        plain = all(member.track.plain for member in self._members.values())
        passes = Passes(self._read, self._frames, None if plain else scratch, threads, progress)
        ways = {k: member.track.way_back(len(microphones(member.roles))) for k, member in self._members.items()}
        try:
            with closing(passes), closing(self._bleed(passes, reduction_db, threads)) as blocks:
                for bleed in blocks:
                    for number, way in ways.items():
                        self._subtract(number, way.feed(bleed[:, [track == number for track, _ in self._columns]]))
        except InputError as error:
            raise InputError(self._in_users_terms(str(error))) from error
        for number, way in ways.items():
            self._subtract(number, way.finish())

    def channels(self, number: int, first_person: int) -> tuple[CleanedChannel, ...]:
        """The account of a member. People are numbered in the order of their microphones, and guests last."""
        in_order = sorted(dict.fromkeys(itertools.chain(*self._owners)), key=self._guests.__contains__)

        def account(role: Role) -> CleanedChannel:
            if not role.is_cleaned:
                return CleanedChannel(role.kind)
            column = self._columns.index((number, role.twin))
            kept = {k: person for k, person in enumerate(in_order, first_person) if person in self._owners[column]}
            guests = tuple(k for k, person in kept.items() if person in self._guests)
            return CleanedChannel(role.kind, tuple(kept), guests, *self._meter.levels(column))

        return tuple(map(account, self._members[number].roles))

    def _bleed(
        self, passes: Passes, reduction_db: float | None, threads: int | None
    ) -> Generator[np.ndarray, None, None]:
        """The model's, a second at a time, which keeps the copies small."""
        for part in rtbss.debleed_blocks(passes.read, self._rate, reduction_db, threads=threads):
            self._owners, self._guests, self.people = part.owners, part.guests, part.people
            self.notices = list(map(self._in_users_terms, part.notices))
            for start in range(0, len(part.bleed), self._rate):
                second = slice(start, start + self._rate)
                bleed = self._where_shared(part.bleed[second])
                self._meter.add(part.tracks[second] + part.bleed[second], bleed)
                self._done += len(bleed)
                passes.rendered(len(bleed))
                yield bleed
            del part  # before the next is made

    def _where_shared(self, bleed: np.ndarray) -> np.ndarray:
        """None where a track runs alone or not at all."""
        if not np.isfinite(bleed := bleed.copy()).all():
            raise InputError(f"the model failed near {self._done / self._rate:.0f} s, so nothing was written")
        spans = self._spans - self._done
        edges = np.unique(np.clip([0, *spans.ravel(), np.inf], 0, len(bleed))).astype(int)
        for start, end in itertools.pairwise(edges):
            running = (spans[:, 0] <= start) & (start < spans[:, 1])
            bleed[start:end, ~running | (running.sum() < 2)] = 0
        return bleed

    def _read(self) -> Iterator[np.ndarray]:
        firsts = itertools.accumulate((member.track.channels for member in self._members.values()), initial=0)
        first_of = dict(zip(self._members, firsts, strict=False))
        for block in side_by_side([member.track.blocks() for member in self._members.values()]):
            yield block.take([first_of[number] + channel for number, channel in self._columns], axis=1)

    def _subtract(self, number: int, blocks: Iterator[np.ndarray]) -> None:
        member = self._members[number]
        heard = microphones(member.roles)
        spread = np.zeros((len(heard), len(member.roles)), np.float32)
        for channel, role in enumerate(member.roles):
            if role.is_cleaned:
                spread[heard.index(role.twin), channel] = role.gain
        for block in blocks:
            member.output.subtract(np.dot(block, spread))

    def _in_users_terms(self, message: str) -> str:
        """The model numbers the channels that it was given."""
        names = {}
        for place, (number, channel) in enumerate(self._columns, 1):
            track = self._members[number].track.source
            names[f"channel {place}"] = f"{track.name} channel {channel + 1}" if track.channels > 1 else track.name
        return re.sub(r"\bchannel \d+\b", lambda found: names.get(found[0], found[0]), message)
