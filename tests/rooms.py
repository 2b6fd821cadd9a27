"""The demo's three voices in seeded, reverberant shoebox rooms."""

from functools import cache

import numpy as np
from scipy.signal import fftconvolve

from tests.mdct_scenes import KnownScene
from tools.shoebox import Shoebox, demo_voice


@cache
def room(seed, sources=3, channels=2, seconds=6, rate=16000, t60=0.3, width=0.2, moved=0.0):
    """Talkers in front of a line of microphones `width` metres long, each `moved` metres from the seed's spot."""
    rng = np.random.default_rng(seed)
    size = rng.uniform([5, 4.5, 2.6], [7, 6, 3.2])
    centre = np.append(size[:2] / 2 + rng.uniform(-0.4, 0.4, 2), 1.3)
    microphones = centre + np.outer(np.linspace(-0.5, 0.5, channels), [width, 0, 0])
    angles = np.radians(np.linspace(40, 140, sources) + rng.uniform(-10, 10, sources))
    places = rng.uniform(1, 1.5, (sources, 1)) * np.column_stack([np.cos(angles), np.sin(angles), 0 * angles + 0.1])
    places += centre + moved * np.array([0.6, 0.64, 0.48])
    shoebox = Shoebox(size, microphones, t60, rate)
    filters = np.stack([shoebox.response(place) for place in places])
    voices = [demo_voice(number, rate) for number in rng.permutation(3)[:sources] + 1]
    dry = np.stack([np.resize(np.roll(voice, rng.integers(len(voice))), round(seconds * rate)) for voice in voices])
    images = fftconvolve(dry[:, :, None], filters, axes=1)[:, : dry.shape[1]]
    return KnownScene(*(each.astype(np.float32) for each in (images.sum(axis=0), images, dry, filters)))
