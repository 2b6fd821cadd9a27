"""Variational EM as published: the NMF prior, white noise, and all three M-steps."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.fft
from scipy.sparse.linalg import LinearOperator, cg

from rtbss.models.mdct.convolution import Excitation
from rtbss.models.mdct.em import SourceModel, update_sources
from rtbss.models.mdct.mixing import Mixing, autocorrelation
from rtbss.models.mdct.posterior import Posterior, expected_error, free_energy
from rtbss.transforms.mdct import imdct, sine_window

FILTER_STEPS = 8  # of conjugate gradients in each Toeplitz system


@dataclass(frozen=True)
class PublishedModel:
    """The sources, `filters` (a) with their `mixing`, and each channel's `noise` variance (σ²)."""

    sources: SourceModel
    filters: np.ndarray
    mixing: Mixing
    noise: np.ndarray

    @property
    def images(self) -> np.ndarray:
        """``(sources, channels, samples)``."""
        return self.mixing.room.apply_each(imdct(self.sources.posterior.mean), self.mixing.start)

    @property
    def free_energy(self) -> float:
        return free_energy(self.sources.posterior, self.mixing, self.sources.prior, self.noise)


def fit_published(
    start: SourceModel, filters: np.ndarray, noise: np.ndarray, rounds: int, steps: int, fixed_rounds: int
) -> tuple[PublishedModel, np.ndarray]:
    """The model after `rounds`, of which the first `fixed_rounds` keep the filters, and the free energy after each.

    Each E-step takes `steps` of conjugate gradients.
    """
    model, energies = PublishedModel(start, filters, _mixing(filters, start.posterior), noise), np.zeros(rounds)
    for done in range(rounds):
        model = update_published(model, steps, learn_filters=done >= fixed_rounds)
        energies[done] = model.free_energy
    return model, energies


def update_published(model: PublishedModel, steps: int, *, learn_filters: bool) -> PublishedModel:
    """One round. The free energy never falls."""
    sources = update_sources(model.sources, model.mixing, model.noise, steps, published=True)
    filters, mixing, posterior = model.filters, model.mixing, sources.posterior
    if learn_filters:
        filters, posterior = update_filters(filters, posterior)
        mixing = _mixing(filters, posterior)
    noise = expected_error(posterior, mixing) / posterior.residual.shape[1]
    return PublishedModel(replace(sources, posterior=posterior), filters, mixing, noise)


def update_filters(filters: np.ndarray, posterior: Posterior) -> tuple[np.ndarray, Posterior]:
    """The filters' M-step, source by source, and the posterior with the residual that it leaves.

    The Toeplitz matrix counts the convolution's ends too, which nobody heard. Solving for the change rather
    than for the filter makes that a cautious step, with no bias.
    """
    taps = filters.shape[-1]
    filters, residual = filters.copy(), posterior.residual
    signals = imdct(posterior.mean)
    start = signals.shape[1] - residual.shape[1]
    for response, signal, variance in zip(filters, signals, posterior.variance, strict=True):
        source, from_variance = Excitation(signal, taps, start), _variance_autocorrelation(variance, taps)
        shrinkage = scipy.fft.rfft(response, 2 * taps) * scipy.fft.hfft(from_variance, 2 * taps)[: taps + 1]
        slope = source.adjoint(residual) - scipy.fft.irfft(shrinkage)[:, :taps]
        change = _solve_toeplitz(autocorrelation(signal.astype(np.float64), taps) + from_variance, slope)
        response += change
        residual = residual - source.apply(change)
    return filters, Posterior(posterior.mean, posterior.variance, residual)


def _mixing(filters: np.ndarray, posterior: Posterior) -> Mixing:
    (_, frames, size), heard = posterior.mean.shape, posterior.residual.shape[1]
    return Mixing.of(filters, size, frames * size - heard, heard)


def _variance_autocorrelation(variance: np.ndarray, taps: int) -> np.ndarray:
    """What one source's posterior variances add to its expected autocorrelation."""
    size = variance.shape[-1]
    cosines = scipy.fft.dct(variance.sum(axis=0, dtype=np.float64)) / 2
    cosines = np.concatenate([cosines, [0], -cosines[:0:-1]])
    lagged = cosines * autocorrelation(sine_window(size), 2 * size) / size
    return np.pad(lagged, (0, taps))[:taps]


def _solve_toeplitz(lags: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """For each row of `sides`, by conjugate gradients, as Levinson's method takes the square of the taps.

    Every step raises the free energy. The preconditioner is the nearest circulant matrix (T. Chan, 1988).
    """
    taps = len(lags)
    size = scipy.fft.next_fast_len(2 * taps, real=True)
    exact, tapered = (
        scipy.fft.hfft(each, size)[: size // 2 + 1] for each in (lags, lags * (1 - np.arange(taps) / taps))
    )

    def filtering(response: np.ndarray) -> LinearOperator:
        return LinearOperator(
            (taps, taps), lambda x: scipy.fft.irfft(scipy.fft.rfft(x, size) * response, size)[:taps], dtype=float
        )

    matrix, inverse = filtering(exact), filtering(1 / (tapered + 1e-9 * lags[0]))
    return np.stack([cg(matrix, side.astype(float), maxiter=FILTER_STEPS, M=inverse)[0] for side in sides])
