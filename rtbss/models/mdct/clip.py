"""Fits MDCT sources to a whole clip, given the room."""

from dataclasses import dataclass

import numpy as np

from rtbss.models.mdct.convolution import Convolver
from rtbss.models.mdct.em import (
    even_prior,
    guarded_noise,
    resume_sources,
    source_gain,
    start_sources,
    update_sources,
)
from rtbss.models.mdct.mixing import Mixing, analyse, atom_energy, synthesise
from rtbss.models.mdct.posterior import Posterior
from rtbss.models.mdct.whitening import band_power, chain, equaliser, spatial_whitener

ROUNDS = 22  # of EM: more cost time and gain little
REFIT_ROUNDS = 8  # likewise, from a good guess
STEPS = 4  # of conjugate gradients in each
FIRST_NOISE, LAST_NOISE = 0.1, 0.008  # least noise, of the whitened mixture: lowering it anneals the fit
ANNEALING = 0.7  # share of the rounds over which it falls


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


def fit_sources(clip: WhitenedClip, size: int, lead: int, rng: np.random.Generator) -> np.ndarray:
    """The dry sources, from `lead` samples before the clip, since those still ring in it."""
    samples = clip.mixture.shape[1]
    start = lead + size + -(lead + samples) % size
    mixing = Mixing.of(clip.filters, size, start, samples)
    earlier = np.pad(clip.mixture, ((0, 0), (start, 0)), "symmetric")
    sources = start_sources(clip.mixture, even_prior(earlier, mixing, atom_energy(clip.equaliser, size)), rng)
    noise, power = np.full(len(clip.mixture), FIRST_NOISE), float(np.mean(clip.mixture**2))
    for progress in np.minimum(np.arange(1, ROUNDS + 1) / (ANNEALING * ROUNDS), 1):
        sources = update_sources(sources, mixing, noise, STEPS)
        noise = guarded_noise(sources.posterior.residual, power, FIRST_NOISE * (LAST_NOISE / FIRST_NOISE) ** progress)
    return synthesise(sources.posterior.mean)[:, start - lead :]


def refit_sources(clip: WhitenedClip, dry: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """The dry sources, from a good guess at them. The filters are learned ones, so the noise stays high."""
    mixing, mean = Mixing.of(clip.filters, size, 0, dry.shape[1]), analyse(dry, size)
    variance = FIRST_NOISE / source_gain(mixing, atom_energy(clip.equaliser, size))
    sources = resume_sources(Posterior(mean, variance, clip.mixture - mixing.apply(mean)), rng)
    for _ in range(REFIT_ROUNDS):
        sources = update_sources(sources, mixing, np.full(len(clip.mixture), FIRST_NOISE), STEPS)
    return synthesise(sources.posterior.mean)
