"""Synthetic scenes that keep their dry sources and filters."""

from typing import NamedTuple

import numpy as np
from scipy.signal import fftconvolve

from tools.synthetic import room_filters, talker


class KnownScene(NamedTuple):
    mixture: np.ndarray
    images: np.ndarray
    dry: np.ndarray
    filters: np.ndarray


def known_scene(sources=3, channels=2, seconds=2.0, rate=8000, seed=0):
    rng = np.random.default_rng(seed)
    filters = room_filters(rng, sources, channels, rate)
    dry = np.stack([talker(rng, seconds, rate, 110 + 37 * k) for k in range(sources)])
    images = fftconvolve(dry[:, :, None], filters, axes=1)[:, : dry.shape[1]]
    return KnownScene(*(each.astype(np.float32) for each in (images.sum(axis=0), images, dry, filters)))
