"""The model of the sources, and one round of variational EM on it. Files and streams share it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import uniform_filter

from rtbss.models.mdct.mixing import Mixing
from rtbss.models.mdct.nmf import LEAST, Nmf, local_prior, update_nmf
from rtbss.models.mdct.posterior import Posterior, update_posterior
from rtbss.transforms.mdct import mdct

WEAKEST_BAND = 0.01  # of a room's mean gain: under it, a band is not boosted to explain the mixture
QUIETEST = 1e-6  # of the whitened mixture's power, the least variance to start from
NMF_STEPS = 3  # for each E-step. They cost little beside it.
NOISE_PER_RESIDUAL = 6  # more withstands noise and wrong filters, but stalls the fit on clean audio
MOST_NOISE = 0.2  # of the whitened mixture's power: more withstands wrong filters, but can stall the fit


@dataclass(frozen=True)
class SourceModel:
    """The coefficients' posterior, their prior variance, and the NMF behind that."""

    posterior: Posterior
    prior: np.ndarray
    nmf: Nmf


def source_gain(mixing: Mixing, equaliser_gain: np.ndarray) -> np.ndarray:
    """The energy that one coefficient puts into the whitened mixture, ``(sources, 1, size)``."""
    return mixing.energy.sum(axis=1, keepdims=True) + np.float32(WEAKEST_BAND) * equaliser_gain


def even_prior(whitened: np.ndarray, mixing: Mixing, equaliser_gain: np.ndarray) -> np.ndarray:
    """Variances that share a whitened signal evenly among the sources."""
    heard = np.square(mdct(whitened, len(equaliser_gain))).sum(axis=0)
    heard = np.maximum(uniform_filter(heard, (3, 5)), np.float32(QUIETEST))
    gain = source_gain(mixing, equaliser_gain)
    return heard / (gain * len(gain))


def start_sources(mixture: np.ndarray, prior: np.ndarray, rng: np.random.Generator) -> SourceModel:
    """Sources that explain nothing of `mixture` yet."""
    return SourceModel(Posterior(np.zeros_like(prior), prior, mixture), prior, Nmf.start(prior, rng))


def resume_sources(posterior: Posterior, rng: np.random.Generator) -> SourceModel:
    """Sources whose prior suits a posterior found in some other way."""
    power = posterior.power
    nmf = Nmf.start(power, rng)
    for _ in range(3 * NMF_STEPS):
        nmf = update_nmf(nmf, power)
    return SourceModel(posterior, local_prior(nmf, power), nmf)


def rescale_sources(sources: SourceModel, ratio: float) -> SourceModel:
    """With every power times `ratio`, but no variance so small that its square would vanish."""

    def scaled(power: np.ndarray) -> np.ndarray:
        return np.maximum(ratio * power, LEAST)

    old = sources.posterior
    return SourceModel(
        replace(old, mean=ratio**0.5 * old.mean, variance=scaled(old.variance)),
        scaled(sources.prior),
        replace(sources.nmf, activations=scaled(sources.nmf.activations)),
    )


def update_sources(
    sources: SourceModel, mixing: Mixing, noise: np.ndarray, steps: int, *, published: bool = False
) -> SourceModel:
    """The E-step and the NMF's M-step.

    The `published` prior is the NMF alone. Only under that is the free energy sure to rise.
    """
    posterior = update_posterior(sources.posterior, mixing, sources.prior, noise, steps)
    power, nmf = posterior.power, sources.nmf
    for _ in range(NMF_STEPS):
        nmf = update_nmf(nmf, power)
    return SourceModel(posterior, nmf.variance if published else local_prior(nmf, power), nmf)


def guarded_noise(residual: np.ndarray, power: float, least: float) -> np.ndarray:
    """Each whitened channel's noise variance under the default prior. `power` is the whitened mixture's.

    The sources have more coefficients than the mixture has samples, so they soak up noise, and the M-step
    finds too little. A multiple of what they leave does not, and is small when the filters are right.
    """
    left = np.vecdot(residual, residual) / (residual.shape[1] * power)
    return np.maximum(np.clip(NOISE_PER_RESIDUAL * left, least, MOST_NOISE), left)
