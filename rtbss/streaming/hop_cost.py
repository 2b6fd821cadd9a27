"""How long a hop takes on this computer."""

import time

import numpy as np

from rtbss.kernels import tiles
from rtbss.models.gaussian.recursive import FilterParameters
from rtbss.streaming.renderer import Renderer

TRIES = 12  # the quickest counts, as the others may have been interrupted


def quickest_hop(spare: Renderer, bands: int, stems: int) -> float:
    """The seconds that a renderer takes once so many `stems` have a source. It is of no other use afterwards."""
    hop, channels = spare.hop.audio.shape
    unit = np.eye(channels)[:, :, None]
    whitening = tiles.full(np.stack([unit, 0 * unit], axis=2), bands, channels, channels, 2)
    spare.adopt(
        FilterParameters.nothing()._replace(
            owners=np.arange(stems),
            forward=whitening,
            backward=whitening,
            spatial_covariance=tiles.full(unit / channels, bands, stems + 2, channels, channels),
            noise_amplitude=tiles.full(0.1, bands),
        )
    )
    spare.hop.audio[:] = np.random.default_rng(0).standard_normal((hop, channels))
    seconds = []
    for _ in range(TRIES):
        began = time.perf_counter()
        spare.step()
        seconds.append(time.perf_counter() - began)
    return min(seconds)
