"""How long a hop takes on this computer."""

import time

import numpy as np

from rtbss.kernels import tiles
from rtbss.models.gaussian.recursive import FilterParameters
from rtbss.streaming.renderer import WIENER, Renderer
from rtbss.streaming.stft_engine import WINDOW_MS
from rtbss.transforms.stft import Stft

TRIES = 12  # the quickest counts, as the others may have been interrupted


def hop_seconds(sample_rate: int, hop: int, channels: int, stems: int) -> float:
    """Once every stem has a source, which is the most work."""
    stft = Stft(sample_rate, WINDOW_MS)
    bands, unit = stft.grid.bands, np.eye(channels)[:, :, None]
    whitening = tiles.full(np.stack([unit, 0 * unit], axis=2), bands, channels, channels, 2)
    renderer = Renderer(stft, hop, channels, stems, WIENER, kept_hops=1)
    renderer.adopt(
        FilterParameters.nobody()._replace(
            owners=np.arange(stems),
            forward=whitening,
            backward=whitening,
            spatial_covariance=tiles.full(unit / channels, bands, stems + 2, channels, channels),
            noise_amplitude=tiles.full(0.1, bands),
        )
    )
    renderer.hop.audio[:] = np.random.default_rng(0).standard_normal((hop, channels))
    seconds = []
    for _ in range(TRIES):
        began = time.perf_counter()
        renderer.step()
        seconds.append(time.perf_counter() - began)
    return min(seconds)
