"""The narrowband baseline: EM for multichannel NMF (Ozerov and Févotte, 2010).

It takes each room response to be one complex gain per STFT bin, which is wrong once the room outlasts the
window. Nmf here are ``(bins, rows, frames)``.
"""

import numpy as np
from scipy.signal import ShortTimeFFT, fftconvolve
from scipy.signal.windows import cosine

from rtbss.models.mdct.nmf import Nmf, update_nmf


def fit_nmf(power: np.ndarray, rng: np.random.Generator) -> Nmf:
    """An NMF of the true sources' ``(sources, frames, bins)`` power, for the oracle start."""
    power = (power + 1e-7 * power.mean()).astype(np.float32)
    spectra = Nmf.start(power, rng)
    for _ in range(100):
        spectra = update_nmf(spectra, power)
    return spectra


def separate_narrowband(
    mixture: np.ndarray, dry: np.ndarray, filters: np.ndarray, size: int, rounds: int, noise_share: float
) -> np.ndarray:
    """Images ``(sources, channels, samples)``, started from the true `dry` sources and `filters`."""
    transform = ShortTimeFFT(cosine(2 * size), size, fs=1, phase_shift=None)
    heard, true = (transform.stft(signals).transpose(1, 0, 2) for signals in (mixture, dry))
    bins, channels, frames = heard.shape
    spectra = fit_nmf(np.abs(true.transpose(1, 2, 0)) ** 2, np.random.default_rng(0))
    # The gains that best explain each true image: kinder than the DFT of a response cut to the window.
    images = transform.stft(convolve(dry, filters)).transpose(2, 1, 0, 3)
    gains = np.vecdot(true[:, None], images) / np.vecdot(true, true)[:, None]
    noise = noise_share * np.mean(np.abs(heard) ** 2, axis=(1, 2))

    for _ in range(rounds):
        prior = spectra.variance.transpose(2, 1, 0)
        outer = np.einsum("faj,fbj->fjab", gains, gains.conj()).reshape(bins, len(dry), -1)
        covariance = (prior @ outer).reshape(bins, frames, channels, channels)
        inverse = np.linalg.inv(covariance + noise[:, None, None, None] * np.eye(channels))
        wiener = prior[..., None] * (gains.conj().mT[:, None] @ inverse)
        mean = np.einsum("fnja,fan->fjn", wiener, heard)
        spread = (np.eye(len(dry)) - wiener @ gains[:, None]) * prior[:, :, None]

        cross = heard @ mean.conj().mT
        gains = cross @ np.linalg.inv(mean @ mean.conj().mT + spread.sum(axis=1))
        left = np.sum(np.abs(heard) ** 2, axis=(1, 2)) - np.sum(gains * cross.conj(), axis=(1, 2)).real
        noise = left / (channels * frames)
        power = np.abs(mean) ** 2 + np.abs(np.einsum("fnjj->fjn", spread))
        spectra = update_nmf(spectra, np.ascontiguousarray(power.transpose(1, 2, 0), np.float32))
    return transform.istft(np.einsum("faj,fjn->jafn", gains, mean), k1=mixture.shape[1])


def convolve(dry: np.ndarray, filters: np.ndarray) -> np.ndarray:
    """Images ``(sources, channels, samples)``, as long as the sources."""
    return fftconvolve(dry[:, None], filters, axes=2)[..., : dry.shape[1]]
