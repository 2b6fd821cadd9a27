"""Corrects another method's stems by the time-domain model's images.

The two err in different ways, so a point between them beats both. The correction is bounded by how much
the stems overlap, since a stem can be wrong only there: a room that the model gets wrong does little harm.
"""

import numpy as np

from rtbss.models.mdct.smoothing import local_power
from rtbss.transforms.mdct import imdct, mdct

TOLERANCE = 2.5  # difference, in overlap powers, that halves a trust of 1: more gains more, and risks more
_TINY = np.finfo(np.float32).tiny


def blend(stems: np.ndarray, images: np.ndarray, size: int, trust: float) -> np.ndarray:
    """What moves `stems` ``(sources, channels, samples)`` at most `trust` of the way to `images`, and keeps their sum.

    It takes the memory of `images`. The length is a multiple of `size`. The first `size` samples lack a frame, and are
    not to be used.
    """
    change = images.reshape(*images.shape[:2], -1, size)
    shares = np.empty_like(change)
    for source, stem in enumerate(stems):
        shares[source], change[source] = local_power(mdct(stem, size)), mdct(images[source] - stem, size)
    power = shares.sum(axis=1)
    overlap = TOLERANCE * trust * power * (1 - power / (power.sum(axis=0) + _TINY))
    shares /= shares.sum(axis=0) + _TINY
    excess = change.sum(axis=0)
    for each, share, allowed in zip(change, shares, overlap, strict=True):
        each -= share * excess
        each *= trust * allowed / (allowed + local_power(each).sum(axis=0) + _TINY)
    excess = change.sum(axis=0)
    for image, each, share in zip(images, change, shares, strict=True):
        image[:] = imdct(each - share * excess)
    return images


def dominance(mixture: np.ndarray, stems: np.ndarray, size: int) -> float:
    """The loudest stem's mean share of a point, weighted by the mixture's amplitude. Leakage lowers it."""
    whole = mixture.shape[1] // size * size
    total, *powers = (local_power(mdct(each[:, :whole], size)).sum(axis=0) for each in (mixture, *stems))
    weights = np.sqrt(total) + _TINY
    return float(np.average(np.max(powers, axis=0) / (np.sum(powers, axis=0) + _TINY), weights=weights))
