"""Variational EM as published: the NMF prior, white noise, and all three M-steps."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.fft
from scipy.linalg import solve_toeplitz

from rtbss.models.mdct.convolution import Convolver
from rtbss.models.mdct.em import SourceModel, update_sources
from rtbss.models.mdct.mixing import Mixing, autocorrelation, synthesise
from rtbss.models.mdct.posterior import Posterior, expected_error, free_energy
from rtbss.transforms.mdct import sine_window

STEPS = 15  # of conjugate gradients in each E-step


@dataclass(frozen=True)
class PublishedModel:
    """The sources, `filters` (a) and each channel's `noise` variance (σ²)."""

    sources: SourceModel
    filters: np.ndarray
    noise: np.ndarray

    @property
    def mixing(self) -> Mixing:
        _, frames, size = self.sources.prior.shape
        heard = self.sources.posterior.residual.shape[1]
        return Mixing.of(self.filters, size, frames * size - heard, heard)

    @property
    def images(self) -> np.ndarray:
        """``(sources, channels, samples)``."""
        mixing = self.mixing
        return mixing.room.apply_each(synthesise(self.sources.posterior.mean), mixing.start)

    @property
    def free_energy(self) -> float:
        return free_energy(self.sources.posterior, self.mixing, self.sources.prior, self.noise)


def update_published(model: PublishedModel, *, learn_filters: bool = True) -> PublishedModel:
    """One round. The free energy never falls."""
    sources = update_sources(model.sources, model.mixing, model.noise, STEPS, published=True)
    model = replace(model, sources=sources)
    if learn_filters:
        filters, posterior = update_filters(model.filters, sources.posterior)
        model = replace(model, sources=replace(sources, posterior=posterior), filters=filters)
    posterior = model.sources.posterior
    return replace(model, noise=expected_error(posterior, model.mixing) / posterior.residual.shape[1])


def update_filters(filters: np.ndarray, posterior: Posterior) -> tuple[np.ndarray, Posterior]:
    """The filters' M-step, source by source, and the posterior with the residual that it leaves.

    The Toeplitz matrix counts the convolution's ends too, which nobody heard. Solving for the change rather
    than for the filter makes that a cautious step, with no bias.
    """
    taps = filters.shape[-1]
    filters, residual = filters.copy(), posterior.residual
    signals = synthesise(posterior.mean)
    start = signals.shape[1] - residual.shape[1]
    room = Convolver.of(filters, residual.shape[1])
    for response, signal, variance in zip(filters, signals, posterior.variance, strict=True):
        from_variance = _variance_autocorrelation(variance, taps)
        shrinkage = scipy.fft.rfft(response, 2 * taps) * scipy.fft.hfft(from_variance, 2 * taps)[: taps + 1]
        slope = room.correlate(signal[None], residual, start)[0] - scipy.fft.irfft(shrinkage)[:, :taps]
        change = solve_toeplitz(autocorrelation(signal.astype(np.float64), taps) + from_variance, slope.T).T
        response += change
        residual = residual - Convolver.of(change[None], residual.shape[1]).apply(signal[None], start)
    return filters, replace(posterior, residual=residual)


def _variance_autocorrelation(variance: np.ndarray, taps: int) -> np.ndarray:
    """What one source's posterior variances add to its expected autocorrelation."""
    size = variance.shape[-1]
    cosines = scipy.fft.dct(variance.sum(axis=0, dtype=np.float64)) / 2
    cosines = np.concatenate([cosines, [0], -cosines[:0:-1]])
    lagged = cosines * autocorrelation(sine_window(size), 2 * size) / size
    return np.pad(lagged, (0, taps))[:taps]
