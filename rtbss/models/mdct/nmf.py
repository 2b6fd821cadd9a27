"""The sources' variances: an Itakura-Saito NMF, and the default prior that builds on it."""

from dataclasses import dataclass, replace

import numpy as np

from rtbss.kernels.jit import kernel
from rtbss.models.mdct.smoothing import smooth

RANK = 16  # bases per source: more follow a voice closer, and its neighbours' leakage too
ACROSS_TIME = 0.1  # each neighbouring frame's weight in the local power: steadier, but onsets smear
ACROSS_FREQUENCY = 0.2  # each neighbouring frequency's weight: steadier, but partials smear
LEAST = np.float32(1e-12)  # keeps every factor off zero, which multiplicative steps could never leave


@dataclass(frozen=True)
class Nmf:
    """Variances ``activations @ bases``, the paper's WH transposed.

    Attributes:
        activations: ``(sources, frames, rank)``.
        bases: ``(sources, rank, size)``.
        memory: What frames that are gone still add to the two sides of the bases' update.
    """

    activations: np.ndarray
    bases: np.ndarray
    memory: np.ndarray

    @classmethod
    def start(cls, power: np.ndarray, rng: np.random.Generator) -> "Nmf":
        """Random factors with the envelope and the mean spectrum of `power`."""
        sources, frames, size = power.shape
        spectrum = power.mean(axis=1, keepdims=True)
        spectrum /= spectrum.mean(axis=2, keepdims=True)
        envelope = (power / spectrum).mean(axis=2, keepdims=True) / RANK
        bases = spectrum * (rng.random((sources, RANK, size), np.float32) + 0.5)
        activations = envelope * (rng.random((sources, frames, RANK), np.float32) + 0.5)
        return cls(activations, bases, np.zeros((2, *bases.shape), np.float32))

    @property
    def variance(self) -> np.ndarray:
        return self.activations @ self.bases


def update_nmf(nmf: Nmf, power: np.ndarray) -> Nmf:
    """One multiplicative step on each factor. It never lowers the free energy."""
    wanted, given = _weigh(power, nmf.variance) @ nmf.bases.mT
    activations = nmf.activations * (wanted / given)
    activations += LEAST * activations.max(axis=2, keepdims=True)
    nmf = replace(nmf, activations=activations)
    wanted, given = nmf.memory + _evidence(nmf, power)
    return replace(nmf, bases=wanted / given + LEAST)


def retire(nmf: Nmf, power: np.ndarray, keep: float) -> Nmf:
    """Move the first frames, whose power this is, into the memory, after scaling that by `keep`."""
    frames = power.shape[1]
    leaving = replace(nmf, activations=nmf.activations[:, :frames])
    memory = np.float32(keep) * nmf.memory + _evidence(leaving, power)
    # Only the factors' product is pinned down, and over hours they would drift apart.
    scale = nmf.bases.mean(axis=2, keepdims=True)
    memory[1] *= scale
    return Nmf(nmf.activations[:, frames:] * scale.mT, nmf.bases / scale, memory)


def local_prior(nmf: Nmf, power: np.ndarray) -> np.ndarray:
    """The geometric mean of the NMF and of the power around each coefficient."""
    prior = nmf.variance
    prior *= smooth(power, ACROSS_TIME, ACROSS_FREQUENCY)
    return np.sqrt(prior, out=prior)


def _evidence(nmf: Nmf, power: np.ndarray) -> np.ndarray:
    evidence = nmf.activations.mT @ _weigh(power, nmf.variance)
    evidence[0] *= nmf.bases
    return evidence


@kernel
def _weigh(power: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """``power / variance²`` and ``1 / variance``, stacked."""
    weights = np.empty((2, *variance.shape), np.float32)
    for j in range(variance.shape[0]):
        for n in range(variance.shape[1]):
            wanted, given = weights[0, j, n], weights[1, j, n]
            for f in range(len(given)):
                given[f] = np.float32(1) / variance[j, n, f]
                wanted[f] = power[j, n, f] * given[f]
            for f in range(len(given)):  # apart, so that no square of a tiny variance is ever formed
                wanted[f] *= given[f]
    return weights
