"""Causal filters that whiten the mixture across microphones and across frequency.

Passing both the mixture and the room through them leaves the sources as they are. It gives the noise the
mixture's colour, so that quiet bands and directions count, and conjugate gradients need far fewer steps.
Being causal, they need no sample from beyond the end of what was heard.
"""

import numpy as np
import scipy.fft
from scipy.ndimage import uniform_filter1d

from rtbss.models.mdct.convolution import Convolver
from rtbss.models.mdct.mixing import atom_energy
from rtbss.transforms.mdct import frame_size, mdct

SPATIAL_FLOOR = 0.04  # noise in directions that the room leaves empty: less trusts the filters more
SPATIAL_SECONDS = 0.12  # of the responses that the spatial whitener follows: more is slower
FACTOR_STEPS = 5  # of Wilson's iteration. Any causal filter is valid, so it need not converge.
FAINTEST_CHANNEL = 1e-3  # of the mean energy: microphones' gains are evened out down to this
DC_SECONDS = 0.015  # time constant of the DC blocker: shorter takes bass away
EQUALISER_MS = 16  # length of the spectral whitener
FLATTENING = 0.8  # share of the spectrum's decibels that are levelled: more spends effort on faint bands
WHITE_LEVEL = 1.2  # of the bands that carry sound, which makes the mean power of full-band audio about 1
SPECTRAL_FLOOR = 1e-4  # of the mean power, so that an empty band is not raised without limit


def spatial_whitener(filters: np.ndarray, sample_rate: int) -> np.ndarray:
    """Filters ``(channels, channels, taps)`` that undo the room's mean covariance, but for its colour."""
    sources, channels, _ = filters.shape
    taps = scipy.fft.next_fast_len(round(SPATIAL_SECONDS * sample_rate), real=True)
    energy = np.square(filters).sum(axis=(0, 2))
    gains = np.sqrt(energy / (energy.mean() + 1e-30) + FAINTEST_CHANNEL)[:, None]
    early = filters[..., :taps] / gains
    fade = np.sqrt(np.cos(np.linspace(0, 1.57, taps, dtype=np.float32)))[: early.shape[-1]]
    response = scipy.fft.rfft(early * fade, 2 * taps).T
    colour = uniform_filter1d(np.sum(np.abs(response) ** 2, axis=1), 33, axis=0)
    response /= np.sqrt(np.abs(colour) + SPECTRAL_FLOOR * colour.mean(axis=0) + 1e-30)[:, None]
    identity = np.eye(channels, dtype=np.float32)
    covariance = response @ response.conj().mT * (channels / sources) + SPATIAL_FLOOR * identity

    # Wilson (1972): Newton steps toward the minimum-phase W with W·covariance·Wᴴ = I.
    whitener = np.linalg.inv(np.linalg.cholesky(covariance.real.mean(axis=0)))
    for _ in range(FACTOR_STEPS):
        lags = scipy.fft.irfft(whitener @ covariance @ whitener.conj().mT + identity, axis=0)[:taps]
        lags[0] /= 2
        whitener = np.linalg.solve(scipy.fft.rfft(lags, 2 * taps, axis=0), whitener)
    return scipy.fft.irfft(whitener, axis=0)[:taps].T / gains[..., None]


def without_dc(whitener: np.ndarray, sample_rate: int) -> np.ndarray:
    """`whitener`, deaf to a constant offset, which no source could explain."""
    decay = np.exp(-np.arange(whitener.shape[-1], dtype=np.float32) / (DC_SECONDS * sample_rate))
    return whitener - whitener.sum(axis=-1, keepdims=True) * decay / decay.sum()


def band_power(signals: np.ndarray, sample_rate: int) -> np.ndarray:
    """The mean spectrum of `signals`, in the bands that `equaliser` takes."""
    bands = frame_size(EQUALISER_MS, sample_rate)
    if signals.shape[1] < 2 * bands:
        signals = np.pad(signals, ((0, 0), (0, 2 * bands - signals.shape[1])))
    whole_frames = mdct(signals[:, : signals.shape[1] // bands * bands], bands)[:, :-1]
    return np.square(whole_frames).mean(axis=(0, 1))


def equaliser(spectrum: np.ndarray) -> np.ndarray:
    """A minimum-phase filter, one tap a band, that brings a power `spectrum` near flat, at `WHITE_LEVEL`."""
    bands = len(spectrum)
    level = spectrum.mean(dtype=np.float64)
    log_gain = -0.5 * FLATTENING * np.log(spectrum / level + SPECTRAL_FLOOR)
    cepstrum = scipy.fft.dct(log_gain) / bands
    cepstrum[0] /= 2
    taps = scipy.fft.irfft(np.exp(scipy.fft.rfft(cepstrum, 4 * bands)))[:bands]
    # Weighted by power, so that a high rate's empty bands do not change the level of the others.
    flattened = atom_energy(taps, bands) * spectrum.astype(np.float64)
    return (taps * np.sqrt(WHITE_LEVEL / np.average(flattened, weights=flattened))).astype(np.float32)


def chain(filters: np.ndarray, whitener: np.ndarray) -> np.ndarray:
    """The room followed by `whitener`. What rings on after both have ended is dropped."""
    taps = max(filters.shape[-1], whitener.shape[-1]) + whitener.shape[-1] // 2
    convolver = Convolver.of(whitener, taps)
    padded = np.pad(filters, ((0, 0), (0, 0), (0, taps - filters.shape[-1])))
    return np.stack([convolver.apply(response) for response in padded])
