"""Whose microphone each channel is, from how loudly it hears each person beside the others.

The gains are unknown, so only differences count: someone owns the channels that favour them most over every rival.
The room's own sound is a rival too, which serves while only one person has spoken.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rtbss.models.activity import VOTING_HZ
from rtbss.models.gaussian.bleed import UNKNOWN
from rtbss.signal.channels import Channels
from rtbss.sources.places import Place
from rtbss.sources.signatures import BAND_HZ, RoomSound

# How much less a channel may favour someone than the best one does, and still be theirs: these dB, and this part of
# the whole range. More gives away a spare microphone, and less splits a stereo pair.
NEAR_DB, NEAR_PART = 3.0, 0.15
SAME_SPOT_DB = 10.0  # the range under which two are no rivals, such as one person at two sides of a stereo pair
DEEPEST_DB = 25.0  # under someone's loudest channel, that any counts as: a clean feed has no finite level
FAINTEST = 1e-5  # the least coupling, from which a path can still be learned
ECHO = 1.5  # times the coupling of onsets, which have little of the room in them


@dataclass(frozen=True)
class Owners:
    """Who is at which channel.

    Attributes:
        power: ``(people, channels)``, of each one's onsets, at any scale.
        keeps: ``(people, channels)``, the channels on which each voice stays.
        guests: ``(people,)``, who has no microphone. The nearest one keeps them, or they would be lost.
    """

    power: np.ndarray
    keeps: np.ndarray
    guests: np.ndarray

    @classmethod
    def nobody(cls, channels: int) -> "Owners":
        return cls(np.zeros((0, channels)), np.zeros((0, channels), bool), np.zeros(0, bool))

    @classmethod
    def of(cls, people: Sequence[Place], room: RoomSound, channels: Channels) -> "Owners":
        """A channel that copies another has the same owners."""
        usual = _power(room.covariance)
        live = channels.kept[usual[channels.kept] > 0]
        if not (people and len(live)):
            return cls.nobody(len(usual))
        relative = np.array([_power(one.scatter.sum(axis=0), room.covariance) for one in people])
        levels = 10 * np.log10(relative[:, live] / relative[:, live].max(axis=1, keepdims=True))
        levels = levels.clip(-DEEPEST_DB)
        favour = levels[:, None] - np.vstack([levels, 0 * levels[0]])
        span = np.ptp(favour, axis=2, keepdims=True)
        allowed = NEAR_DB + NEAR_PART * span
        allowed[:, :-1][span[:, :-1] < SAME_SPOT_DB] = np.inf
        excess = (favour.max(axis=2, keepdims=True) - favour - allowed).max(axis=1)
        nearest = excess.min(axis=1, keepdims=True)
        copies = np.square(channels.expansion @ channels.reduction).T[live]
        keeps = (excess <= np.maximum(nearest, 0)) @ (copies > 0)
        return cls((relative * usual)[:, live] @ copies, keeps, nearest[:, 0] > 0)

    def by_channel(self) -> tuple[tuple[int, ...], ...]:
        """The people whom each channel keeps."""
        return tuple(tuple(np.flatnonzero(column).tolist()) for column in self.keeps.T)

    def coupling(self) -> np.ndarray:
        """``(to, from)``, as `rtbss.models.gaussian.bleed.step_bleed` takes it."""
        owns = self.keeps & ~self.guests[:, None]
        coupling = np.full((owns.shape[1],) * 2, UNKNOWN, np.float32)
        for channel in np.flatnonzero(owns.any(axis=0)):
            power = self.power[owns[:, channel]]
            coupling[:, channel] = np.maximum(ECHO * (power / power[:, [channel]]).max(axis=0), FAINTEST)
        coupling[~self.power.any(axis=0)] = UNKNOWN  # a channel that has not been heard yet
        coupling[(owns.T @ owns) | np.eye(len(coupling), dtype=bool)] = 0
        return coupling


def _power(scatter: np.ndarray, reference: np.ndarray | None = None) -> np.ndarray:
    """Of each channel, as a geometric mean over the bands of speech, and relative to a `reference`."""
    bands = slice(1, round(VOTING_HZ / BAND_HZ))
    power = np.einsum("bii->bi", scatter[bands]).real.astype(float)
    if reference is not None:
        power /= np.einsum("bii->bi", reference[bands]).real + 1e-30
        power = np.maximum(power, FAINTEST * power.max(axis=1, keepdims=True) + 1e-30)
    return np.maximum(power, 0).prod(axis=0) ** (1 / len(power))
