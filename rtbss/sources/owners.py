"""Whose microphone each channel is, from how loudly it hears each person beside the others.

The gains are unknown, so only differences count: someone owns the channels that favour them most over every rival.
The room's own sound is a rival too, which serves while only one person has spoken.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rtbss.limits import MAX_SOURCES
from rtbss.models.activity import VOTING_HZ
from rtbss.models.bleed.paths import UNKNOWN
from rtbss.signal.channels import Channels
from rtbss.sources.places import Place
from rtbss.sources.signatures import BAND_HZ, RoomSound

# How much less a channel may favour someone than the best one does, and still be theirs: these dB, and this part of
# the whole range. More gives away a spare microphone, and less takes a voice from its owner's second one.
NEAR_DB, NEAR_PART = 2.0, 0.1
PAIR_DB = 7.0  # more for the other half of a stereo pair, as a head moves from one side of it to the other
PAIR_BANDS, PAIR_COHERENCE = slice(1, 3), 0.4  # of the room's sound to 750 Hz, which is alike only within 20 cm
AWAY_DB = 7.0  # of shortfall, from which a place is not just an owner who leans back
SELDOM = 0.15  # of the events of whoever talks most; less lets a blend of two make a guest of an owner
NEGLIGIBLE = 0.01  # of all events, for a guest or a second voice at a microphone; less takes odd moments for people
DEEPEST_DB = 25.0  # under someone's loudest channel, that any counts as: a clean feed has no finite level
SILENT_DB = 35.0  # under it, where a channel has not heard them at all
FAINTEST = 1e-5  # the least coupling, from which a path can still be learned
ECHO = 1.5  # times the coupling of onsets, which have little of the room in them


@dataclass(frozen=True)
class Owners:
    """Who is at which channel.

    Attributes:
        power: ``(people, channels)``, of each one's onsets, at any scale.
        keeps: ``(people, channels)``, the channels on which each voice stays. None for those who are negligible.
        shortfall: ``(people,)``, the dB by which even their best channel favours each too little.
        paired: ``(channels, channels)``, those that are at one spot, or copy each other.
    """

    power: np.ndarray
    keeps: np.ndarray
    shortfall: np.ndarray
    paired: np.ndarray

    @classmethod
    def nobody(cls, channels: int, people: int = 0) -> "Owners":
        power = np.zeros((people, channels))
        return cls(power, power > 0, np.zeros(people), np.eye(channels, dtype=bool))

    @classmethod
    def of(cls, people: Sequence[Place], room: RoomSound, channels: Channels) -> "Owners":
        usual = _band_powers(room.covariance)
        live = channels.kept[usual[:, channels.kept].any(axis=0)]
        if not len(live):
            return cls.nobody(usual.shape[1], len(people))
        copies, usual = np.square(channels.expansion @ channels.reduction).T[live], usual[:, live] + 1e-30
        paired = _paired(room.covariance[:, live[:, None], live])
        levels, events = _levels(people, live, usual), np.array([one.events for one in people])
        excess = _excess(levels, events)
        nearest = excess.min(axis=1)
        keeps = excess - PAIR_DB * paired[excess.argmin(axis=1)] <= np.maximum(nearest, 0)[:, None]
        ignored = _negligible(keeps, nearest, events)
        keeps[ignored], nearest[ignored] = False, 0
        power, twins = 10 ** (levels / 10 + np.log10(usual).mean(axis=0)), copies > 0
        paired = twins.T @ paired @ twins | np.eye(len(twins.T), dtype=bool)
        return cls(power @ copies, keeps @ twins, nearest, paired)

    @property
    def guests(self) -> np.ndarray:
        """Who has no microphone. The nearest one keeps them, or they would be lost."""
        return self.shortfall > 0

    @property
    def listed(self) -> np.ndarray:
        return np.count_nonzero(self.keeps, axis=1) > 0

    def by_channel(self) -> tuple[tuple[int, ...], ...]:
        """The people whom each channel keeps, numbered among those who are `listed`."""
        return tuple(tuple(np.flatnonzero(column).tolist()) for column in self.keeps[self.listed].T)

    @property
    def in_the_room(self) -> np.ndarray:
        """The channels that hear every owner. While one of them is silent, guests cannot be told from those."""
        return (self.power > 10 ** (-SILENT_DB / 10) * self.power.max(axis=1, keepdims=True))[
            self.listed & ~self.guests
        ].all(axis=0)

    def coupling(self) -> np.ndarray:
        """``(to, from)``, as `rtbss.models.bleed.step.step_bleed` takes it."""
        owns = self.keeps & ~self.guests[:, None]
        coupling, owned = np.full(self.paired.shape, UNKNOWN, np.float32), owns.any(axis=0)
        for channel in np.flatnonzero(owned):
            power = self.power[owns[:, channel]]
            coupling[:, channel] = np.maximum(ECHO * (power / power[:, [channel]]).max(axis=0), FAINTEST)
        coupling[~self.power.any(axis=0)] = UNKNOWN  # a channel that has not been heard yet
        coupling[(owns.T @ owns) | (self.paired & ~np.outer(owned, owned))] = 0
        return coupling


def guests_apart(people: list[list[Place]], room: RoomSound, channels: Channels) -> list[list[Place]]:
    """Split off each person's places that are at no microphone, while there are stems for them."""
    places = [place for group in people for place in group if place.described]
    shortfalls = Owners.of(places, room, channels).shortfall
    away = {place.name for place, shortfall in zip(places, shortfalls, strict=True) if shortfall > AWAY_DB}
    seated: list[list[Place]] = []
    guests: list[list[Place]] = []
    for group in people:
        split = 0 < sum(place.name in away for place in group) < sum(place.described for place in group)
        leaving = away if split and len(people) + len(guests) < MAX_SOURCES else set()
        seated.append([place for place in group if place.name not in leaving])
        guests += [[place for place in group if place.name in leaving]] * bool(leaving)
    return seated + guests


def _band_powers(scatter: np.ndarray) -> np.ndarray:
    """``(bands, channels)``, in the bands of speech."""
    return np.einsum("bii->bi", scatter[1 : round(VOTING_HZ / BAND_HZ)]).real.astype(float).clip(0)


def _levels(people: Sequence[Place], live: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """``(people, live)``, in dB over the room's `usual` powers, and with each one's greatest at 0."""
    onsets = np.array([_band_powers(one.scatter.sum(axis=0))[:, live] for one in people])
    relative = onsets.reshape(len(people), *usual.shape) / usual
    relative = np.maximum(relative, FAINTEST * relative.max(axis=2, keepdims=True)) + 1e-30
    levels = 10 * np.log10(relative).mean(axis=1)
    return levels - levels.max(axis=1, keepdims=True)


def _paired(room: np.ndarray) -> np.ndarray:
    size = np.sqrt(np.einsum("bii->bi", room[PAIR_BANDS]).real.astype(float)) + 1e-30
    return np.abs((room[PAIR_BANDS].real / size[:, None] / size[:, :, None]).mean(axis=0)) > PAIR_COHERENCE


def _excess(levels: np.ndarray, events: np.ndarray) -> np.ndarray:
    """``(people, channels)``, the dB by which a channel favours someone too little to be theirs."""
    rivals = np.vstack([levels, np.zeros(levels.shape[1])])
    # A channel that was silent while a rival spoke may only have been switched off.
    favour, heard = levels[:, None].clip(-DEEPEST_DB) - rivals.clip(-DEEPEST_DB), rivals > -SILENT_DB
    allowed = NEAR_DB + NEAR_PART * np.ptp(favour, axis=2, keepdims=True)
    against = np.where(heard, favour, -np.inf).max(axis=2, keepdims=True) - favour - allowed
    # Someone seldom heard may be a blend of two, so they count only at their own channel, and only against others.
    excess = against[:, np.append(events >= SELDOM * events.max(initial=0), True)].max(axis=1)
    homes = excess.argmin(axis=1)
    for rival, home in enumerate(homes):
        excess[:, home] = np.where(homes == home, excess[:, home], np.maximum(excess[:, home], against[:, rival, home]))
    return excess


def _negligible(keeps: np.ndarray, shortfall: np.ndarray, events: np.ndarray) -> np.ndarray:
    """Who is only some odd moments of a long recording. The main voice at a microphone never is."""
    claims = keeps * ((shortfall <= 0) * events)[:, None]
    main = ((claims == claims.max(axis=0, initial=0)) & (claims > 0)).any(axis=1)
    return ~main & (events < NEGLIGIBLE * events.sum())
