"""What a separation returns, offline and streamed."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from rtbss.signal.activity import ActivityMeter, Intervals
from rtbss.signal.turns import Turn, in_order

if TYPE_CHECKING:
    from rtbss.profile import Profile


@dataclass(frozen=True, eq=False)
class Separation:
    """Stems and background, which add up to the input.

    Attributes:
        stems: ``(sources, frames, channels)``, each source as every microphone hears it.
        background: ``(frames, channels)``, what no source owns.
        sample_rate: In hertz.
        active: ``(sources,)``, whether each stem sounds in these frames.
        dry: ``(sources, frames)``, each source without the room. From ``"mdct"`` and ``"leglaive2017"``.
        profile: What an offline run learned about the room, to start a stream from.
        notices: What was odd about the input, and what was done about it.
        bound: The variational lower bound in nats after each round, from ``"taghia2012"`` and ``"leglaive2017"``.
    """

    stems: np.ndarray
    background: np.ndarray
    sample_rate: int
    active: np.ndarray
    dry: np.ndarray | None = None
    profile: "Profile | None" = None
    notices: tuple[str, ...] = ()
    bound: np.ndarray | None = None

    @property
    def shares(self) -> np.ndarray:
        """``(sources,)``, each stem's part of the energy. The background holds the rest."""
        return self._meter.shares()[:-1]

    @property
    def activity(self) -> list[Intervals]:
        """For each stem, the ``(start, end)`` of each stretch in which it sounds, in seconds."""
        return self._meter.intervals()

    @property
    def turns(self) -> list[Turn]:
        """Those stretches of all stems, as ``(start, end, stem)`` in order of time."""
        return in_order(self.activity)

    @property
    def microphones(self) -> np.ndarray:
        """``(sources,)``, each stem's strongest channel, from 0: the first, unless another is over 3 dB louder."""
        return self._meter.strongest_microphones()[:-1]

    @cached_property
    def mono(self) -> np.ndarray:
        """``(sources, frames)``, each stem at that microphone."""
        return self.stems[np.arange(len(self.stems)), :, self.microphones]

    @cached_property
    def _meter(self) -> ActivityMeter:
        meter = ActivityMeter(len(self.stems), self.background.shape[1], self.sample_rate)
        meter.add(self.stems, self.background)
        return meter


@dataclass(frozen=True, eq=False)
class Debleeding:
    """Cleaned tracks and what was taken from them, which add up to the input.

    Attributes:
        tracks: ``(frames, channels)``, each channel less the voices of those who do not own it.
        bleed: ``(frames, channels)``.
        owners: For each channel, the people whose voices it keeps, numbered from 0. None at a spare microphone.
        people: How many were found.
        guests: Those who have no microphone. The nearest one keeps them.
        notices: What was odd about the input, and what was done about it.
    """

    tracks: np.ndarray
    bleed: np.ndarray
    owners: tuple[tuple[int, ...], ...]
    people: int
    guests: tuple[int, ...] = ()
    notices: tuple[str, ...] = ()
