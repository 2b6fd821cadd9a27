"""Fits MDCT sources to a whole clip, given the room."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import scipy.fft

from rtbss.models.mdct.convolution import Convolver, images
from rtbss.models.mdct.em import (
    SourceModel,
    even_prior,
    guarded_noise,
    resume_sources,
    source_gain,
    start_sources,
    update_sources,
)
from rtbss.models.mdct.mixing import Mixing, atom_energy
from rtbss.models.mdct.posterior import Posterior
from rtbss.models.mdct.room import trim_room
from rtbss.models.mdct.whitening import band_power, chain, equaliser, spatial_whitener
from rtbss.signal.channels import Channels, products_of
from rtbss.transforms.mdct import imdct, mdct

ROUNDS, STEPS = 22, 3  # of EM, and of conjugate gradients in each: more cost time and gain little
REFIT_ROUNDS, REFIT_STEPS = 7, 2  # likewise, from a good guess
FIRST_NOISE, LAST_NOISE = 0.1, 0.008  # least noise, of the whitened mixture: lowering it anneals the fit
ANNEALING = 0.7  # share of the rounds over which it falls
INVERSE_LENGTH = 4  # of the whitener's inverse, in its own lengths: less cuts off a live room's ringing
SKIP_MS = 3  # at the start, left out of the fit: the whitener turns an abrupt start into a loud click


@dataclass(frozen=True)
class WhitenedClip:
    """A mixture and its room after the same `whitener`, and the part of that which is an `equaliser`."""

    mixture: np.ndarray
    filters: np.ndarray
    whitener: np.ndarray
    equaliser: np.ndarray

    @classmethod
    def of(cls, mixture: np.ndarray, filters: np.ndarray, sample_rate: int) -> "WhitenedClip":
        channels, samples = mixture.shape
        spatial = spatial_whitener(filters, sample_rate)
        taps = equaliser(band_power(Convolver.of(spatial, samples).apply(mixture), sample_rate))
        whitener = chain(spatial, np.eye(channels, dtype=np.float32)[..., None] * taps)
        return cls(Convolver.of(whitener, samples).apply(mixture), chain(filters, whitener), whitener, taps)

    def unwhiten(self, signals: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Undo the whitener on each ``(channels, samples)``."""
        taps = scipy.fft.next_fast_len(INVERSE_LENGTH * self.whitener.shape[-1], real=True)
        inverse = scipy.fft.irfft(np.linalg.inv(scipy.fft.rfft(self.whitener, taps).T).T, taps)
        return map(Convolver.of(inverse, taps).apply, signals)


@dataclass(frozen=True)
class KnownClip:
    """Audio and its known filters made ready for a fit, and the way back from that.

    Attributes:
        audio: ``(frames, channels)``, without any offset.
        room, gains: From `trim_room`.
        level: That `whitened` was divided by.
        lead: Samples before `whitened` that the sources are fitted from, since those still ring in it.
    """

    audio: np.ndarray
    room: np.ndarray
    gains: np.ndarray
    channels: Channels
    level: np.float32
    whitened: WhitenedClip
    lead: int

    @classmethod
    def of(cls, audio: np.ndarray, filters: np.ndarray, sample_rate: int) -> "KnownClip | None":
        """None if no source could have made any of the audio."""
        room, gains = trim_room(filters, sample_rate)
        channels = Channels.of(audio, sample_rate, products_of(room))
        if not room[:, channels.kept].any():
            return None
        audio = channels.without_offset(audio)
        level, skip = np.abs(audio).max(), min(SKIP_MS * sample_rate // 1000, len(audio) // 8)
        clip = WhitenedClip.of(audio.T[channels.kept] / level, room[:, channels.kept], sample_rate)
        clip = replace(clip, mixture=clip.mixture[:, skip:])
        return cls(audio, room, gains, channels, level, clip, room.shape[-1] + skip)

    def stems(self, sources: np.ndarray, whitened_change: np.ndarray | None = None) -> np.ndarray:
        """``(sources, frames, channels)``, from fitted `sources` and any change to the whitened filters."""
        start, spread = sources.shape[1] - len(self.audio), self.level * self.channels.spread.T
        stems = np.empty((len(sources), *self.audio.shape), np.float32)
        for stem, image in zip(stems, images(sources, self.room[:, self.channels.kept], start), strict=True):
            np.matmul(image.T, spread, out=stem)
        if whitened_change is not None:
            for stem, image in zip(stems, self.whitened.unwhiten(images(sources, whitened_change, 0)), strict=True):
                stem += image[:, start:].T @ spread
        return stems

    def dry(self, sources: np.ndarray) -> np.ndarray:
        """``(sources, frames)``, at the level that the filters as they were given need."""
        return (self.level * sources[:, -len(self.audio) :] / self.gains[:, None]).astype(np.float32)


def cold_start(clip: WhitenedClip, size: int, lead: int, rng: np.random.Generator) -> tuple[SourceModel, Mixing]:
    """Sources from at least `lead` samples before the clip, which all expect an even share of it."""
    samples = clip.mixture.shape[1]
    start = lead + size + -(lead + samples) % size
    mixing = Mixing.of(clip.filters, size, start, samples)
    earlier = np.pad(clip.mixture, ((0, 0), (start, 0)), "symmetric")
    return start_sources(clip.mixture, even_prior(earlier, mixing, atom_energy(clip.equaliser, size)), rng), mixing


def fit_sources(clip: WhitenedClip, size: int, lead: int, rng: np.random.Generator) -> np.ndarray:
    """The dry sources, from at least `lead` samples before the clip to its end."""
    sources, mixing = cold_start(clip, size, lead, rng)
    noise, power = np.full(len(clip.mixture), FIRST_NOISE), float(np.mean(clip.mixture**2))
    for progress in np.minimum(np.arange(1, ROUNDS + 1) / (ANNEALING * ROUNDS), 1):
        sources = update_sources(sources, mixing, noise, STEPS)
        noise = guarded_noise(sources.posterior.residual, power, FIRST_NOISE * (LAST_NOISE / FIRST_NOISE) ** progress)
    return imdct(sources.posterior.mean)


def refit_sources(clip: WhitenedClip, dry: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """The dry sources, from a good guess at them. The filters are learned ones, so the noise stays high."""
    mixing, mean = Mixing.of(clip.filters, size, 0, dry.shape[1]), mdct(dry, size)
    variance = FIRST_NOISE / source_gain(mixing, atom_energy(clip.equaliser, size))
    sources = resume_sources(Posterior(mean, variance, clip.mixture - mixing.apply(mean)), rng)
    for _ in range(REFIT_ROUNDS):
        sources = update_sources(sources, mixing, np.full(len(clip.mixture), FIRST_NOISE), REFIT_STEPS)
    return imdct(sources.posterior.mean)
