"""A source's spatial signature: how the onsets that it makes differ from the sound of the room, band by band.

A signature is the mean of ``x xᴴ`` over whitened unit vectors x, less the room's own mean. Averaging over a band
keeps the direct sound, and drops the reflections that change with every movement of a head. Phases and levels are
both in it, so it serves arrays, close microphones and crossed cardioids alike.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from rtbss.kernels import hermitian, tiles
from rtbss.models import covariance
from rtbss.signal.channels import Channels

BAND_BINS, BAND_HZ, BANDS = 8, 250.0, 24  # narrower bands resolve a wider array, and keep more reflections
LOADING = 1e-4  # of the room's covariance: what is weaker than this is not amplified further
TRUSTED_WEIGHT = 25.0  # of onsets in a band, at which it counts half
REMEMBERED_FRAMES = 4000.0  # of the room's sound, about a minute


class Basis(NamedTuple):
    """The whitening in each band, by the symmetric root, which unlike others is smooth across the bands.

    Attributes:
        forward: For the spectra of the kept channels at unit level, as `Whitening` has it.
        from_input, to_input: Complex ``(BANDS, kept, all)`` and its reverse, for channels as they were recorded.
        room: The room's own whitened covariance, flat.
    """

    forward: np.ndarray
    from_input: np.ndarray
    to_input: np.ndarray
    room: np.ndarray

    def deviation(self, scatter: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """The sum of the signatures of `weight` points with this complex `scatter` on the input's channels."""
        whitened = self.from_input @ scatter @ self.from_input.conj().mT
        mean = flat(hermitian.pack(whitened)) / (np.einsum("...ii", whitened).real[..., None] + 1e-30)
        return (weight[..., None] * (mean - self.room)).astype(np.float32)

    def scatter(self, deviation: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """The reverse of `deviation`."""
        whitened = square(deviation + weight[..., None] * self.room)
        return (self.to_input @ whitened @ self.to_input.conj().mT).astype(np.complex64)


@dataclass(frozen=True)
class RoomSound:
    """The mean of the unit vectors of all points, complex ``(BANDS, D, D)`` on the input's channels."""

    covariance: np.ndarray
    frames: float = 0.0

    @classmethod
    def unheard(cls, channels: int) -> "RoomSound":
        return cls(np.zeros((BANDS, channels, channels), np.complex64))

    def after(self, spectra: np.ndarray, channels: Channels) -> "RoomSound":
        """With more `spectra`, of the kept channels."""
        scatter = hermitian.unpack(in_bands(covariance.scatter(spectra, tiles.full(1, *spectra.shape[:2], 1)))[0])
        earlier, lift = min(self.frames, REMEMBERED_FRAMES), _lift(channels)
        frames = earlier + spectra.shape[1]
        return RoomSound((earlier * self.covariance + lift @ scatter @ lift.T / BAND_BINS) / frames, frames)

    def channels(self) -> Channels:
        """Those that it was heard on, at their levels."""
        power = np.einsum("bii->i", self.covariance).real
        return Channels(np.flatnonzero(power), (np.cumsum(power > 0) - 1).clip(0), np.sqrt(power), 1.0)

    def basis(self, channels: Channels) -> Basis:
        room = channels.reduction @ self.covariance @ channels.reduction.T
        values, vectors = np.linalg.eigh(room / (np.einsum("bii->b", room).real[:, None, None] + 1e-30))
        loaded = np.maximum(values, 0) + LOADING
        root, inverse_root, whitened = (
            (vectors * each[:, None]) @ vectors.conj().mT for each in (loaded**0.5, loaded**-0.5, 1 - LOADING / loaded)
        )
        whitened /= np.einsum("bii->b", whitened).real[:, None, None] + 1e-30
        forward = tiles.tile(np.stack([inverse_root.real, inverse_root.imag], axis=-1).repeat(BAND_BINS, axis=0))
        from_input, to_input = (
            each.astype(np.complex64) for each in (inverse_root @ channels.reduction, _lift(channels) @ root)
        )
        return Basis(forward, from_input, to_input, flat(hermitian.pack(whitened)).astype(np.float32))


class Signatures(NamedTuple):
    """Several signatures ``(count, BANDS, entries)``, with each band's `energy` free of noise, and `trust` in it."""

    mean: np.ndarray
    energy: np.ndarray
    trust: np.ndarray

    @classmethod
    def of(cls, deviation: np.ndarray, weight: np.ndarray) -> "Signatures":
        """From sums that come in two halves along axis 1. The halves' product is not inflated by their noise."""
        both, paired = weight.sum(axis=1) + 1e-6, weight[:, 0] * weight[:, 1]
        energy = np.vecdot(deviation[:, 0], deviation[:, 1]) / (paired + 1e-6)
        return cls(deviation.sum(axis=1) / both[..., None], energy, 4 * paired / (4 * paired + TRUSTED_WEIGHT * both))

    def cosines(self, other: "Signatures", emphasis: np.ndarray | float = 1.0) -> np.ndarray:
        """``(count, other's count)``, over the bands that both were heard in."""
        mine, theirs = self.trust * np.float32(emphasis), other.trust
        weighted = ((mean * trust[..., None]) for mean, trust in ((self.mean, mine), (other.mean, theirs)))
        left, right = (each.reshape(len(each), self.mean.shape[1] * self.mean.shape[2]) for each in weighted)
        least = 1e-3 * (mine @ theirs.T) + 1e-9
        energies = (
            np.maximum((mine * self.energy) @ theirs.T, least),
            np.maximum(mine @ (theirs * other.energy).T, least),
        )
        return np.clip(left @ right.T / np.sqrt(energies[0] * energies[1]), -1, 1)


def in_bands(tiled: np.ndarray) -> np.ndarray:
    """From ``(bands, count, ..., WIDTH)`` to sums ``(count, BANDS, ...)``. Bands above the input's are zero."""
    parts = tiles.WIDTH // BAND_BINS
    tiled = tiled[: BANDS // parts]
    sums = (tiled.reshape(-1, BAND_BINS) @ np.ones(BAND_BINS, np.float32)).reshape(*tiled.shape[:-1], parts)
    out = np.zeros((tiled.shape[1], BANDS // parts, parts, *tiled.shape[2:-1]), np.float32)
    out[:, : len(tiled)] = np.moveaxis(sums, (0, -1), (1, 2))
    return out.reshape(len(out), BANDS, *tiled.shape[2:-1])


def flat(packed: np.ndarray) -> np.ndarray:
    """Packed Hermitian matrices as vectors whose dot product is ``tr(a b)``."""
    return (packed * _lengths(packed.shape[-1])).reshape(*packed.shape[:-2], packed.shape[-1] ** 2)


def square(vectors: np.ndarray) -> np.ndarray:
    """The complex matrices that these are `flat`."""
    size = round(vectors.shape[-1] ** 0.5)
    return hermitian.unpack(vectors.reshape(*vectors.shape[:-1], size, size) / _lengths(size))


@cache
def _lengths(size: int) -> np.ndarray:
    return np.sqrt(2 - np.eye(size, dtype=np.float32))


def _lift(channels: Channels) -> np.ndarray:
    """``(all, kept)``: the kept channels back at their own levels, and nothing on the others."""
    return np.eye(len(channels.gains))[:, channels.kept] * channels.gains[channels.kept]
