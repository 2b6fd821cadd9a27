"""Keeps each talker on one stem, as people come, pause, return and move."""

from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import combinations, permutations
from operator import add
from typing import NamedTuple

import numpy as np

from rtbss.models.mixture.directions import Directions
from rtbss.sources import counting, panning, voices
from rtbss.sources.onsets import Onsets

WAITING_PLACES = 2  # for sources beyond the last stem
HEARD, HEARD_SECONDS = 5.0, 0.25  # support within that time that shows a talker to be sounding
PRESENT = 6.0  # support in a window that earns a known talker a place in its fit
ESTABLISHED = 60.0  # support, a second or two of speech, after which a talker keeps its stem through any silence
LEAST_SPEECH = ESTABLISHED / 2  # support that is worth a stem in a file, a place in a profile, or a voice test
FORGET_SECONDS = 6.0  # of silence, after which a talker with less than that was a false alarm
SAME_DIRECTION = 0.97  # likeness above which two directions are one source
FOLLOW_SECONDS = 1.9  # between updates of the known directions, for people who shift in their seats
NEW_FOR_SECONDS = 6.0  # how long a newcomer may still turn out to be someone who moved
GONE_FOR_SECONDS = 2.5  # longer than a pause for breath
HANDOVER_SECONDS = 2.0  # a talker who moves in mid-speech is heard at the new place this soon
# The likeness of voices that shows a move. When one direction stops just as another starts, while other people
# talk on, it is seldom a coincidence; when nobody else talks, it is usually the next speaker.
SAME_VOICE, SAME_VOICE_AT_HANDOVER, SAME_VOICE_AMID_TALK = 0.72, 0.65, 0.2


class Identity(NamedTuple):
    """What tells a talker from others in another run: see `Talker`."""

    direction: Directions
    support: float = ESTABLISHED
    voice: np.ndarray | None = None


@dataclass(frozen=True)
class Talker:
    """A source that has been found. Times are in seconds of audio.

    Attributes:
        support: All the evidence that it has earned (see `rtbss.sources.evidence`).
        recent, standing: Its support and its standing in the latest window.
        amid_talk: Someone else talked through its arrival.
        name: Tells it from an earlier owner of its stem, and from itself at an earlier place.
    """

    direction: Directions
    name: int
    first_heard: float = -np.inf
    last_heard: float = -np.inf
    support: float = 0.0
    recent: float = 0.0
    standing: float = 0.0
    amid_talk: bool = False
    voice: np.ndarray | None = None


@dataclass
class Tracker:
    """The talkers by stem. Those numbered from `stems` up are waiting for one.

    Attributes:
        counted: False if the number of sources was given, so that a newcomer must be someone who moved.
    """

    stems: int
    counted: bool
    talkers: dict[int, Talker] = field(default_factory=dict)
    least_standing: float = counting.CLEAR
    names: int = 0
    followed_at: float = 0.0

    def admit(self, stem: int, known: Identity) -> Talker:
        """Give `stem` to someone from an earlier run, who keeps it through any silence."""
        self.names += 1
        talker = Talker(known.direction, self.names, support=max(known.support, ESTABLISHED), voice=known.voice)
        self.talkers[stem] = talker
        return talker

    def present(self, heard_after: float = np.inf) -> list[int]:
        """Who sounds in the latest window, or else since `heard_after`, and should be fitted."""
        places = self.stems + WAITING_PLACES * self.counted
        sounding = (stem for stem, one in self.talkers.items() if one.recent >= PRESENT or one.last_heard > heard_after)
        return sorted(stem for stem in sounding if stem < places)

    def directions(self, stems: list[int], channels: int) -> Directions:
        return reduce(add, [self.talkers[stem].direction for stem in stems], Directions.none(channels))

    def mix(self, matrix: np.ndarray) -> None:
        """Change to other channels (see `Directions.mixed`)."""
        self.talkers = {stem: replace(old, direction=old.direction.mixed(matrix)) for stem, old in self.talkers.items()}

    def observe(self, onsets: Onsets, start: float, fresh_from: float) -> None:
        """Look for the known talkers and for new ones in a window from `start`, unseen from `fresh_from` on."""
        owners = list(self.talkers)
        known = self.directions(owners, onsets.spectra.shape[2])
        times = start + np.arange(onsets.spectra.shape[1]) * onsets.frame_seconds
        fresh = slice(int(np.searchsorted(times[:-1], fresh_from)), None)
        directions, support, standing = self._search(onsets, known, fresh, times[-1])
        soundings = {}
        for column in [*range(len(owners)), *(len(owners) + directions[len(owners) :].order())]:
            sounding = times[_is_heard(support[:, column], standing[column], onsets.frame_seconds)]
            recent, direction = float(support[:, column].sum()), directions[[column]]
            if column < len(owners):
                stem, talker = owners[column], self.talkers[owners[column]]
                talker = replace(talker, direction=direction, support=talker.support + support[fresh, column].sum())
            elif free := self._free(self.stems + WAITING_PLACES):
                stem, self.names = free[0], self.names + 1
                talker = Talker(direction, self.names, sounding.min(initial=times[-1]), support=recent)
            else:
                break
            # The window is judged afresh: a newcomer may turn out to have made what was credited to a neighbour.
            soundings[stem] = sounding = np.append(sounding, min(talker.last_heard, start))
            self.talkers[stem] = replace(talker, last_heard=sounding.max(), recent=recent, standing=standing[column])
        for stem, other in permutations(soundings, 2):
            arrival = self.talkers[stem].first_heard
            if arrival >= start and _talks_through(soundings[other], arrival):
                self.talkers[stem] = replace(self.talkers[stem], amid_talk=True)

    def listen(self, stems: list[int], prints: np.ndarray) -> None:
        """Fold in the voice prints from the latest window."""
        for stem, voice in zip(stems, prints, strict=True):
            talker = self.talkers[stem]
            if talker.voice is not None:
                voice = talker.voice + (voice - talker.voice) * min(talker.recent / talker.support, 1)
            self.talkers[stem] = replace(talker, voice=voice)

    def drop_copies(self) -> None:
        """Of two talkers in one direction, forget the later."""
        for (one, a), (other, b) in combinations(list(self.talkers.items()), 2):
            if not a.direction.panned and a.direction.likeness(b.direction)[0, 0] > SAME_DIRECTION:
                self.talkers.pop(other if a.name < b.name else one, None)

    def reunite(self, now: float, arrived_after: float) -> dict[int, int]:
        """Give newcomers who have only moved their stems back. Returns their names, each with its earlier one."""
        moves = {}
        for stem, talker in sorted(self.talkers.items(), key=lambda item: item[1].name):
            new = stem >= self.stems or talker.first_heard > arrived_after
            home = self._earlier_self(stem, now) if new and talker.support >= LEAST_SPEECH else None
            if home is not None:
                moves[talker.name] = self.talkers[home].name
                self.talkers[home] = replace(self.talkers.pop(stem), first_heard=self.talkers[home].first_heard)
        return moves

    def settle(self, now: float, since: float) -> None:
        """All that a stream decides after `observe`. It last did so at `since`."""
        self.drop_copies()
        for stem, talker in list(self.talkers.items()):
            unproven = talker.support < ESTABLISHED or stem >= self.stems
            if unproven and talker.last_heard < since - FORGET_SECONDS:
                del self.talkers[stem]
        self.reunite(now, since - NEW_FOR_SECONDS)
        for stem in sorted(stem for stem in self.talkers if stem >= self.stems):
            if free := self._free(self.stems) or self._outdone(self.talkers[stem]):
                self.talkers[free[0]] = self.talkers.pop(stem)

    def _search(
        self, onsets: Onsets, known: Directions, fresh: slice, now: float
    ) -> tuple[Directions, np.ndarray, np.ndarray]:
        """The known directions and then the new ones, with their support in each frame and their standing."""
        if panned := panning.follow_panned(onsets.plain, onsets.grid, known):
            return *panned, np.full(len(panned[0]), np.inf)
        evidence = counting.search(onsets, known, fresh, self.least_standing).muting_silent()
        if len(evidence) == len(known) and now - self.followed_at >= FOLLOW_SECONDS:
            evidence = counting.refine(onsets, evidence, len(known)).muting_silent()
            self.followed_at = now
        return evidence.directions, evidence.support, evidence.standing

    def _free(self, places: int) -> list[int]:
        return [stem for stem in range(places) if stem not in self.talkers]

    def _outdone(self, rival: Talker) -> list[int]:
        """Stems whose owners never earned them, if `rival` has earned far more."""
        needed = min(ESTABLISHED, rival.support / 3)
        return [stem for stem, owner in self.talkers.items() if stem < self.stems and owner.support < needed]

    def _earlier_self(self, stem: int, now: float) -> int | None:
        """The stem of the talker that this newcomer is, at a new place."""
        newcomer, best, best_lead = self.talkers[stem], None, 0.0
        arrival = newcomer.first_heard
        for home, old in self.talkers.items():
            overlapped = old.last_heard > arrival + 2 * HEARD_SECONDS
            if home >= self.stems or old.name >= newcomer.name or overlapped or now - old.last_heard < GONE_FOR_SECONDS:
                continue
            handover = arrival - old.last_heard < HANDOVER_SECONDS
            if stem >= self.stems and not self.counted:
                lead = 2 + handover + newcomer.direction.likeness(old.direction)[0, 0]
            elif self.counted and old.voice is not None and newcomer.voice is not None:
                at_handover = SAME_VOICE_AMID_TALK if newcomer.amid_talk else SAME_VOICE_AT_HANDOVER
                lead = voices.likeness(old.voice, newcomer.voice) - (at_handover if handover else SAME_VOICE)
            else:
                continue
            if lead > best_lead:
                best, best_lead = home, lead
        return best


def _is_heard(support: np.ndarray, standing: float, frame_seconds: float) -> np.ndarray:
    """For each frame. A faint talker who is surely there is heard at its own loudest moments."""
    loudness = np.convolve(support, np.ones(min(round(HEARD_SECONDS / frame_seconds), len(support))), "same")
    return loudness > (min(HEARD, loudness.max() / 2) if standing >= 1 else HEARD)


def _talks_through(sounding: np.ndarray, moment: float) -> bool:
    since = sounding - moment
    shortly = np.abs(since) < HANDOVER_SECONDS
    return bool(np.any(shortly & (since < 0)) and np.any(shortly & (since > 2 * HEARD_SECONDS)))
