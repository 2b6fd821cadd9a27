"""The mean-field posterior of the coefficients: the E-step, the noise's M-step, and the free energy."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rtbss.kernels.jit import kernel
from rtbss.models.mdct.mixing import Mixing

SOLVED = 1e-12  # about twice the free energy that one more step could gain
_APART = 1e-4  # keeps the step finite if its two directions are one


class Move(NamedTuple):
    """A change of the means, and the change that it makes at the microphones."""

    mean: np.ndarray
    heard: np.ndarray


@dataclass(frozen=True)
class Posterior:
    """Each coefficient's `mean` (m) and `variance` (γ), and what the means leave of the mixture (e)."""

    mean: np.ndarray
    variance: np.ndarray
    residual: np.ndarray
    move: Move | None = None

    @property
    def power(self) -> np.ndarray:
        return self.mean * self.mean + self.variance


def update_posterior(last: Posterior, mixing: Mixing, prior: np.ndarray, noise: np.ndarray, steps: int) -> Posterior:
    """The E-step: exact for the variances, and `steps` of conjugate gradients for the means.

    `prior` is each coefficient's variance (λ), and `noise` each channel's (σ²). Each step goes to the best point in the
    plane of the gradient and the last move. That is a conjugate step, but it stays good when the prior has changed,
    so no round need start afresh.
    """
    precision = (1 / noise).astype(np.float32)
    variance = prior / (1 + prior * (precision @ mixing.energy)[:, None])
    mean, residual, pull = last.mean.copy(), last.residual.copy(), 1 / prior.ravel()
    move = Move(*map(np.copy, last.move)) if last.move else Move(np.zeros_like(mean), np.zeros_like(residual))
    for _ in range(steps):
        ascent = mixing.adjoint(residual * precision[:, None])
        slopes, curvature = _precondition(ascent.ravel(), move.mean.ravel(), mean.ravel(), pull, variance.ravel())
        if slopes[0] < SOLVED:
            break
        heard = mixing.apply(ascent)
        lengths = _best_lengths(slopes, curvature, heard, move.heard, precision)
        _advance(mean.ravel(), move.mean.ravel(), ascent.ravel(), lengths, 1)
        _advance(residual.ravel(), move.heard.ravel(), heard.ravel(), lengths, -1)
    return Posterior(mean, variance, residual, move)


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
def _precondition(
    ascent: np.ndarray, move: np.ndarray, mean: np.ndarray, pull: np.ndarray, variance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Turn the likelihood's gradient into the direction of `ascent`, in place.

    Returns the slopes along that and `move`, and the prior's part of the curvature in their plane.
    """
    slope = moved_slope = own = shared = moved = 0.0
    for n in range(len(ascent)):
        gradient = ascent[n] - mean[n] * pull[n]
        ascent[n] = variance[n] * gradient
        slope += ascent[n] * gradient
        moved_slope += move[n] * gradient
        own += ascent[n] * pull[n] * ascent[n]
        shared += ascent[n] * pull[n] * move[n]
        moved += move[n] * pull[n] * move[n]
    return np.array((slope, moved_slope)), np.array((own, shared, moved))


@kernel
def _best_lengths(
    slopes: np.ndarray, curvature: np.ndarray, heard: np.ndarray, moved: np.ndarray, precision: np.ndarray
) -> tuple[np.float32, np.float32]:
    """How far to go along the ascent and the last move, which the microphones hear as `heard` and `moved`."""
    first, shared, second = curvature
    for i, weight in enumerate(precision):
        for n in range(heard.shape[1]):
            first += weight * heard[i, n] * heard[i, n]
            shared += weight * heard[i, n] * moved[i, n]
            second += weight * moved[i, n] * moved[i, n]
    onward = (slopes[1] - shared / first * slopes[0]) / ((1 + _APART) * second - shared / first * shared + 1e-30)
    return np.float32((slopes[0] - shared * onward) / first), np.float32(onward)


@kernel
def _advance(
    value: np.ndarray, move: np.ndarray, ascent: np.ndarray, lengths: tuple[np.float32, np.float32], sign: int
) -> None:
    along, onward = lengths
    for n in range(len(value)):
        move[n] = along * ascent[n] + onward * move[n]
        value[n] += np.float32(sign) * move[n]
