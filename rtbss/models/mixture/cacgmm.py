"""A variational complex angular central Gaussian mixture (cACGMM) in every bin: classes of full rank.

A whitened point is ``y ~ N(0, (τ Λ_k)⁻¹)``, with its own scale τ and a Wishart prior on the precision Λ_k. The
posterior mean of τ is the weight ``D / (yᴴ E[Λ] y)`` that makes the scatter robust.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, gammaln

from rtbss.kernels import tiles
from rtbss.models import covariance
from rtbss.models.mixture.e_step import Classes, Expectations


@dataclass(frozen=True)
class Cacgmm:
    """``q(Λ) = Wishart(D + counts, (I + scatter)⁻¹)``; the prior is the case of no counts and no scatter."""

    counts: np.ndarray
    scatter: np.ndarray

    @classmethod
    def start(cls, scatter: np.ndarray) -> "Cacgmm":
        """The posterior that a plain scatter of unit vectors gives, while every point has the same scale."""
        return cls(covariance.trace(scatter), scatter.shape[2] * scatter)

    def updated(self, expectations: Expectations) -> "Cacgmm":
        """The M-step."""
        return Cacgmm(expectations.counts, self.scatter.shape[2] * expectations.scatter)

    def classes(self) -> Classes:
        """The expected log densities, without the class weights."""
        size = self.scatter.shape[2]
        inverse, log_determinant = covariance.invert(self.scatter + covariance.identity(size))
        inverse *= (size + self.counts)[:, :, None, None]
        offset = digamma(self._degrees()).sum(axis=0) / np.log(2) - log_determinant
        return Classes(inverse, tiles.copy(offset), size, angular=True)

    def divergence(self) -> np.ndarray:
        """The KL divergence of all classes from their prior, ``(bands, WIDTH)``."""
        size, degrees = self.scatter.shape[2], self._degrees().astype(np.float64)
        inverse, log_determinant = covariance.invert(self.scatter + covariance.identity(size))
        shape = self.counts * digamma(degrees) - gammaln(degrees) + gammaln(degrees - self.counts)
        spread = size * np.log(2) * log_determinant + degrees[0] * (covariance.trace(inverse) - size)
        return (shape.sum(axis=0) + spread).sum(axis=1)

    def _degrees(self) -> np.ndarray:
        """ν, ν - 1, ..., ν - D + 1."""
        steps = np.arange(self.scatter.shape[2], 0, -1, dtype=np.float32)
        return self.counts + steps[:, None, None, None]
