"""Which microphones carry signal of their own, and the gains that bring them to one level."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np

from rtbss.kernels.jit import kernel
from rtbss.signal.levels import ROBUST_ROOT

CELL_SECONDS = 0.05  # every cell counts the same, so a bang does not outvote the rest
DEAD = 10 ** (-55 / 10)  # of the loudest channel's power
HISS = 10 ** (-15 / 10)  # a channel this much quieter is dead too if it is steady while the others are not
STEADY_DB, LIVELY_DB = 1.5, 4.0  # standard deviations of a channel's level
COPY = 1e-5  # of a channel's power may be its own, for it to be a copy of another
SPIKE = 30.0  # times the usual level and both its neighbours: no sound does that to a sample


@dataclass(frozen=True)
class Channels:
    """The way from all channels to those that are fitted, each at unit level, and back.

    Attributes:
        kept: Their indices.
        twins: For every channel, its place in `kept`, or that of the channel that it copies.
        gains: For every channel, what multiplies that twin to give it, relative to `level`. 0 if dead.
        unrelated: Those that are left out as they do not hear the room.
    """

    kept: np.ndarray
    twins: np.ndarray
    gains: np.ndarray
    level: float
    unrelated: tuple[int, ...] = ()

    @classmethod
    def of(cls, audio: np.ndarray, sample_rate: int, responses: np.ndarray | None = None) -> "Channels":
        """Of one stretch of audio. `ChannelMeter.channels` explains `responses`."""
        meter = ChannelMeter(audio.shape[1], sample_rate)
        meter.add(audio)
        return meter.channels(responses)

    @property
    def spread(self) -> np.ndarray:
        """``(all, kept)``, from the kept channels at their own levels."""
        return (self.expansion / self.gains[self.kept]).astype(np.float32)

    @property
    def expansion(self) -> np.ndarray:
        """``(all, kept)``, without the level."""
        return np.eye(len(self.kept))[self.twins] * self.gains[:, None]

    @property
    def reduction(self) -> np.ndarray:
        """``(kept, all)``, without the level."""
        return np.eye(len(self.gains))[self.kept] / self.gains[self.kept, None]

    def without(self, unrelated: Sequence[int]) -> "Channels":
        """With these channels, and their copies, left out."""
        gone = np.isin(self.kept, unrelated)
        if not gone.any():
            return self
        twins, gains = (np.cumsum(~gone) - 1)[self.twins].clip(0), np.where(gone[self.twins], 0, self.gains)
        return Channels(self.kept[~gone], twins, gains, self.level, tuple(np.flatnonzero(gains != self.gains)))

    def reduce(self, audio: np.ndarray) -> np.ndarray:
        """The kept channels as float32 at unit level, without any DC offset or lone wild sample."""
        planar = np.empty((len(self.kept), len(audio)), np.float32)
        _reduce(np.ascontiguousarray(audio), self.kept, self.gains * self.level, planar)
        return planar.T

    def without_offset(self, audio: np.ndarray) -> np.ndarray:
        """All channels as float32 at their own levels, less any DC offset. Dead ones are silent."""
        out = np.zeros(audio.shape, np.float32)
        self.add_expanded(self.reduce(audio), out)
        return out

    def add_expanded(self, audio: np.ndarray, out: np.ndarray) -> None:
        """Add the kept channels to `out`, which has every channel at its own level."""
        _add_expanded(np.ascontiguousarray(audio.T), self.twins, (self.gains * self.level).astype(out.dtype), out)

    def notices(self) -> tuple[str, ...]:
        def cause(channel: int) -> str:
            if channel in self.unrelated:
                return "does not hear what the others hear"
            return (
                f"is a copy of channel {self.kept[self.twins[channel]] + 1}" if self.gains[channel] else "has no signal"
            )

        unused = np.setdiff1d(np.arange(len(self.gains) if len(self.kept) else 0), self.kept)
        return tuple(f"channel {channel + 1} {cause(channel)}, and was left out of the fit" for channel in unused)


class ChannelMeter:
    """Measures any number of blocks in fixed memory."""

    def __init__(self, channels: int, sample_rate: int) -> None:
        self._cell = round(CELL_SECONDS * sample_rate)
        self._products = np.zeros((channels, channels))
        self._moments = np.zeros((3, channels))  # of each channel's level in dB
        self._amplitude = 0.0

    def add(self, audio: np.ndarray) -> None:
        products = np.zeros((-(-len(audio) // self._cell), *self._products.shape))
        _cell_covariances(np.ascontiguousarray(audio), self._cell, products)
        products = products[np.trace(products, axis1=1, axis2=2) > 0]
        powers = np.einsum("cii->ci", products)
        loudness = powers.mean(axis=1)
        self._products += np.sum(products / loudness[:, None, None], axis=0)
        self._amplitude += np.sum(loudness**ROBUST_ROOT)
        decibels = 10 * np.log10(powers + 1e-12 * loudness[:, None])
        self._moments += [np.sum(decibels**order, axis=0) for order in range(3)]

    def __add__(self, other: "ChannelMeter") -> "ChannelMeter":
        """What one meter would have measured of the blocks of both."""
        both = copy(self)
        both._products, both._moments = self._products + other._products, self._moments + other._moments
        both._amplitude += other._amplitude
        return both

    def channels(self, responses: np.ndarray | None = None) -> Channels:
        """`responses` are `products_of` known filters. Silence or a copy is no fault if one of them would cause it."""
        cells = max(self._moments[0, 0], 1)
        power = np.diag(self._products)
        variation = np.sqrt(np.maximum(self._moments[2] / cells - (self._moments[1] / cells) ** 2, 0))
        hisses = (power < HISS * power.max()) & (variation < STEADY_DB) & (variation.max() > LIVELY_DB)
        kept: list[int] = []
        twins, gains = np.zeros(len(power), int), np.zeros(len(power))
        dead, copies = is_dead(power) | hisses, _are_copies(self._products)
        if responses is not None and power.any():
            responses = responses[responses.any(axis=(1, 2))]
            dead &= ~is_dead(np.einsum("kii->ki", responses)).any(axis=0)
            copies &= ~_are_copies(responses).any(axis=0)
        for channel in np.flatnonzero(~dead):
            shared, copied = self._products[channel, kept], np.flatnonzero(copies[channel, kept])
            gains[channel], twins[channel] = np.sqrt(max(power[channel], DEAD * power.max()) / cells), len(kept)
            if len(copied):
                gains[channel], twins[channel] = gains[channel] * np.sign(shared[copied[0]]), copied[0]
            else:
                kept.append(int(channel))
        return Channels(np.array(kept, int), twins, gains, float((self._amplitude / cells) ** (0.5 / ROBUST_ROOT)))


def is_dead(power: np.ndarray) -> np.ndarray:
    """Which channels, along the last axis, are too faint beside the others to be worth fitting."""
    return power <= DEAD * power.max(axis=-1, keepdims=True)


def products_of(filters: np.ndarray) -> np.ndarray:
    """``(sources, channels, channels)``, of filters ``(sources, channels, taps)``."""
    filters = filters.astype(np.float64)
    return filters @ filters.mT


def _are_copies(products: np.ndarray) -> np.ndarray:
    """Which pairs of channels differ by a gain alone."""
    power = np.einsum("...ii->...i", products)[..., None]
    return products**2 > (1 - COPY) * power * power.mT


@kernel
def _cell_covariances(audio: np.ndarray, cell: int, out: np.ndarray) -> None:
    centred = np.empty((audio.shape[1], cell))
    for index in range(len(out)):
        piece = audio[index * cell : (index + 1) * cell]
        for i in range(audio.shape[1]):
            # Measured from the first sample, a constant is exactly zero.
            mean = 0.0
            for n in range(len(piece)):
                centred[i, n] = piece[n, i] - piece[0, i]
                mean += centred[i, n] / len(piece)
            for n in range(len(piece)):
                centred[i, n] -= mean
            for j in range(i + 1):
                product = 0.0
                for n in range(len(piece)):
                    product += centred[i, n] * centred[j, n]
                out[index, i, j] = out[index, j, i] = product / len(piece)


@kernel
def _reduce(audio: np.ndarray, kept: np.ndarray, gains: np.ndarray, planar: np.ndarray) -> None:
    sounding = np.zeros(len(audio), np.bool_)  # digital silence has no offset, and must not be given one
    for row, channel in enumerate(kept):
        out, gain = planar[row], 1 / gains[channel]
        for frame in range(len(audio)):
            sample = gain * audio[frame, channel]
            if abs(sample) > SPIKE and len(audio) > 1:
                before, after = gain * audio[abs(frame - 1), channel], gain * audio[(frame + 1) % len(audio), channel]
                sample = sample if abs(sample) < SPIKE * (abs(before) + abs(after)) else (before + after) / 2
            out[frame] = sample
        for frame in range(len(audio)):
            sounding[frame] |= out[frame] != 0
    for row in range(len(kept)):
        out, summed, count = planar[row], 0.0, 0
        for frame in range(len(out)):
            summed, count = summed + out[frame], count + sounding[frame]
        offset = np.float32(summed / max(count, 1))
        for frame in range(len(out)):
            out[frame] -= offset * sounding[frame]


@kernel
def _add_expanded(planar: np.ndarray, twins: np.ndarray, gains: np.ndarray, out: np.ndarray) -> None:
    for channel in range(len(twins)):
        gain, heard = gains[channel], planar[twins[channel]]
        for frame in range(len(out)):
            out[frame, channel] += gain * heard[frame]
