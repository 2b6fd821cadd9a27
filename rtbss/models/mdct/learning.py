"""Room filters learned from imperfect stems."""

import numpy as np
import scipy.fft

from rtbss.models.mdct.convolution import Excitation
from rtbss.models.mdct.dereverberation import dereverberate
from rtbss.models.mdct.smoothing import local_power
from rtbss.transforms.mdct import frame_size, imdct, mdct

FILTER_MS = 640  # longer follows more of the room's tail, at more cost
LEAD_MS = 16  # of a filter before the direct sound, for microphones that hear a source sooner
PRIOR_T60 = 0.7  # seconds for the prior's tail to fall 60 dB: shorter suits dry rooms, and ruins live ones
DIRECT_SECONDS = 0.003  # time constant of the prior's peak round the direct sound
DIRECT_VARIANCE, TAIL_VARIANCE = 0.2, 0.01  # of a tap at 16 kHz: less holds back a live room's tail
WEIGHT_FRAME_MS = 64  # resolution at which a stem's points are trusted or not
OWN_ERROR = 0.003  # of a stem's power, its error where it sounds alone: less rests the fit on fewer points
MIXTURE_ERROR = 1e-3  # of the mixture's power, added to every stem's error
FLOOR = 1e-4  # of a band's mean power, added too
EMPTY_BAND = 1e-5  # of a stem's mean error, added last, so that empty bands do not take over the fit
STEPS = 10  # of conjugate gradients on the filters


def lead_samples(sample_rate: int) -> int:
    return LEAD_MS * sample_rate // 1000


def filter_taps(sample_rate: int) -> int:
    return frame_size(FILTER_MS, sample_rate)


def weight_size(sample_rate: int) -> int:
    """`learn_filters` needs a length that is a multiple of this."""
    return frame_size(WEIGHT_FRAME_MS, sample_rate)


def first_dry(stems: np.ndarray, sample_rate: int) -> np.ndarray:
    """Dry sources from ``(sources, channels, samples)`` stems, ahead of them by the filters' lead."""
    lead = lead_samples(sample_rate)
    return np.stack([np.pad(dereverberate(stem, sample_rate), (0, lead))[lead:] for stem in stems])


def learn_filters(
    dry: np.ndarray, stems: np.ndarray, sample_rate: int, filters: np.ndarray | None = None
) -> np.ndarray:
    """The likeliest filters from `dry` to `stems`, under a decaying prior, starting from `filters`.

    A stem is wrong where other sources overlap it, so the fit rests on the points where it sounds alone.
    The stems' level must be near 1.
    """
    size = weight_size(sample_rate)
    powers = np.stack([local_power(mdct(stem, size)).mean(axis=0) for stem in stems])
    total = powers.sum(axis=0) + np.float32(1e-12)
    errors = powers * (1 + OWN_ERROR - powers / total) + MIXTURE_ERROR * total + FLOOR * total.mean(axis=0)
    errors += EMPTY_BAND * errors.mean(axis=(1, 2), keepdims=True)
    prior = _decaying_prior(sample_rate)
    if filters is None:
        filters = np.zeros((*stems.shape[:2], len(prior)), np.float32)
    return np.stack([_regress(*each, prior) for each in zip(dry, stems, 1 / errors, filters, strict=True)])


def _decaying_prior(sample_rate: int) -> np.ndarray:
    """Each tap's variance."""
    seconds = (np.arange(filter_taps(sample_rate)) - lead_samples(sample_rate)) / sample_rate
    direct = np.exp(-np.abs(seconds) / DIRECT_SECONDS)
    tail = np.where(seconds > 0, 10 ** (-6 * seconds / PRIOR_T60), direct)
    return ((DIRECT_VARIANCE * direct + TAIL_VARIANCE * tail) * 16000 / sample_rate).astype(np.float32)


def _regress(
    dry: np.ndarray, stem: np.ndarray, weights: np.ndarray, response: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    """Weighted least squares for one source's ``(channels, taps)`` response."""
    taps, size = len(prior), weights.shape[1]
    source = Excitation(dry, taps)

    def pull(error: np.ndarray) -> np.ndarray:
        return source.adjoint(imdct(mdct(error, size) * weights))

    # The preconditioner is the Toeplitz part, which is diagonal in frequency, tapered by the prior.
    bands = np.sum(mdct(dry, size) ** 2 * weights, axis=0)
    evidence = np.interp(np.linspace(0, size, taps + 1), np.arange(size) + 0.5, bands) + 1 / prior.max()
    evidence = evidence.astype(np.float32)
    taper = 1 / np.sqrt(1 + 1 / (prior * np.median(evidence)))

    slope = pull(stem - source.apply(response)) - response / prior
    direction, last_size = np.zeros_like(response), np.float32(np.inf)
    for _ in range(STEPS):
        scaled = taper * scipy.fft.irfft(scipy.fft.rfft(taper * slope, 2 * taps) / evidence)[:, :taps]
        slope_size = np.vdot(slope, scaled)
        if slope_size < 1e-6:
            break
        direction = scaled + slope_size / last_size * direction
        bend = pull(source.apply(direction)) + direction / prior
        length = slope_size / np.vdot(direction, bend)
        response, slope, last_size = response + length * direction, slope - length * bend, slope_size
    return response
