"""The mean-field posterior of the coefficients: the E-step, the noise's M-step, and the free energy."""

from dataclasses import dataclass

import numpy as np

from rtbss.kernels.jit import kernel
from rtbss.models.mdct.mixing import Mixing

SOLVED = 1e-12  # about twice the free energy that one more step could gain


@dataclass(frozen=True)
class Posterior:
    """Each coefficient's `mean` (m) and `variance` (γ), and what the means leave of the mixture (e)."""

    mean: np.ndarray
    variance: np.ndarray
    residual: np.ndarray

    @property
    def power(self) -> np.ndarray:
        return self.mean * self.mean + self.variance


def update_posterior(
    mean: np.ndarray, residual: np.ndarray, mixing: Mixing, prior: np.ndarray, noise: np.ndarray, steps: int
) -> Posterior:
    """The E-step: exact for the variances, and `steps` of conjugate gradients from `mean` for the means.

    `prior` is each coefficient's variance (λ), and `noise` each channel's (σ²).
    """
    precision = (1 / noise).astype(np.float32)
    variance = prior / (1 + prior * (precision @ mixing.energy)[:, None])
    mean, direction, last_size = mean.copy(), np.zeros_like(mean), np.inf
    for _ in range(steps):
        gradient = mixing.adjoint(residual * precision[:, None])
        size = _add_prior(gradient.ravel(), mean.ravel(), prior.ravel(), variance.ravel())
        if size < SOLVED:
            break
        slope, curvature = _turn(direction.ravel(), size / last_size, gradient.ravel(), prior.ravel(), variance.ravel())
        heard = mixing.apply(direction)
        length = np.float32(slope / (curvature + precision @ np.vecdot(heard, heard)))
        mean += length * direction
        residual, last_size = residual - length * heard, size
    return Posterior(mean, variance, residual)


def expected_error(posterior: Posterior, mixing: Mixing) -> np.ndarray:
    """Each channel's expected squared error. Divided by the number of samples, it is the noise's M-step."""
    from_variance = np.einsum("jf,jif->i", posterior.variance.sum(axis=1, dtype=np.float64), mixing.energy)
    return np.square(posterior.residual, dtype=np.float64).sum(axis=1) + from_variance


def free_energy(posterior: Posterior, mixing: Mixing, prior: np.ndarray, noise: np.ndarray) -> float:
    """The lower bound on the mixture's log-likelihood."""
    samples = posterior.residual.shape[1]
    misfit = samples * np.log(2 * np.pi * noise) + expected_error(posterior, mixing) / noise
    prior = prior.astype(np.float64)
    divergence = np.log(prior / posterior.variance) + posterior.power / prior - 1
    return -0.5 * float(misfit.sum() + divergence.sum())


@kernel
def _add_prior(gradient: np.ndarray, mean: np.ndarray, prior: np.ndarray, variance: np.ndarray) -> float:
    """Complete `gradient` in place, and return its squared size under the preconditioner."""
    size = 0.0
    for n in range(len(gradient)):
        gradient[n] -= mean[n] / prior[n]
        size += gradient[n] * variance[n] * gradient[n]
    return size


@kernel
def _turn(
    direction: np.ndarray, inertia: float, gradient: np.ndarray, prior: np.ndarray, variance: np.ndarray
) -> tuple[float, float]:
    """Turn `direction` in place; return the slope along it, and the prior's part of the curvature."""
    slope = curvature = 0.0
    for n in range(len(direction)):
        direction[n] = variance[n] * gradient[n] + np.float32(inertia) * direction[n]
        slope += direction[n] * gradient[n]
        curvature += direction[n] / prior[n] * direction[n]
    return slope, curvature
