"""The variational Watson mixture of Taghia, Mohammadiha and Leijon (2012), in every bin.

A whitened unit vector x lies near the line through its class's centroid μ, with precision λ. The centroid
lives on the sphere, so its posterior is complex Bingham instead of the paper's Gaussian (docs/methods.md).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, gammaln

from rtbss.kernels import tiles
from rtbss.kernels.eigen import compose, eigen
from rtbss.models import covariance
from rtbss.models.mixture.e_step import Classes, Expectations

PRIOR_SHAPE, PRIOR_RATE = 1.0, 0.1  # a₀ and b₀ of the Gamma prior on λ
_NEWTON_STEPS = 4


@dataclass(frozen=True)
class WatsonMixture:
    """The posterior of the centroids and precisions.

    Attributes:
        axes, moments: The eigenvectors and eigenvalues (ω) of ``M = E[μ μᴴ]``.
        shape, rate: a and b of ``q(λ) = Gamma(a, b)``.
    """

    axes: np.ndarray
    moments: np.ndarray
    shape: np.ndarray
    rate: np.ndarray

    @classmethod
    def start(cls, scatter: np.ndarray) -> "WatsonMixture":
        """The posterior that a scatter of unit vectors gives, from the prior's precision."""
        return cls._fit(scatter, PRIOR_SHAPE / PRIOR_RATE)

    def updated(self, expectations: Expectations) -> "WatsonMixture":
        """The M-step."""
        return self._fit(expectations.scatter, (self.shape / self.rate)[:, :, None])

    def classes(self) -> Classes:
        """The expected log densities, without the class weights."""
        size = self.moments.shape[2]
        form = compose((1 - self.moments) * (self.shape / self.rate)[:, :, None], self.axes)
        offset = (size - 1) * (digamma(self.shape) - np.log(self.rate)) / np.log(2)
        return Classes(form, tiles.copy(offset), 1 / np.log(2), angular=False)

    def divergence(self) -> np.ndarray:
        """The KL divergence of all classes from their prior, ``(bands, WIDTH)``."""
        shape, rate = self.shape.astype(np.float64), self.rate.astype(np.float64)
        precision = (shape - PRIOR_SHAPE) * digamma(shape) - gammaln(shape) + gammaln(PRIOR_SHAPE)
        precision += PRIOR_SHAPE * np.log(rate / PRIOR_RATE) + shape * (PRIOR_RATE / rate - 1)
        centroid = -np.log(self.moments.shape[2] * self.moments).sum(axis=2)
        return (precision + centroid).sum(axis=1)

    @classmethod
    def _fit(cls, scatter: np.ndarray, precision: np.ndarray | float) -> "WatsonMixture":
        values, axes = eigen(scatter)
        moments, counts = bingham_moments(precision * values), covariance.trace(scatter)
        shape = PRIOR_SHAPE + (scatter.shape[2] - 1) * counts
        return cls(axes, moments, shape, PRIOR_RATE + np.sum((1 - moments) * values, axis=2))


def bingham_moments(concentration: np.ndarray) -> np.ndarray:
    """``E|μ_i|²`` of a complex Bingham distribution with these eigenvalues along axis 2.

    This is the saddlepoint approximation ``1 / (t - concentration_i)``, with t such that they sum to one. It is
    the gradient of a convex normaliser, so the bound that uses it still never falls.
    """
    gaps = 1 + (concentration.max(axis=2, keepdims=True) - concentration)
    for _ in range(_NEWTON_STEPS):
        moments = 1 / gaps
        summed = moments.sum(axis=2, keepdims=True)
        gaps += summed * (summed - 1) / np.sum(moments**2, axis=2, keepdims=True)
    return 1 / gaps
