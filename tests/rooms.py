"""The demo's three voices in seeded, reverberant shoebox rooms."""

from functools import cache
from itertools import product

import numpy as np
import soundfile
import soxr
from scipy.signal import butter, fftconvolve, sosfilt

from rtbss.files.demo import SCENE
from tests.mdct_scenes import KnownScene
from tools.synthetic import SPEED_OF_SOUND

FINE = 8  # arrival times are rounded at this many times the rate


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
    filters = np.stack([_response(size, place, microphones, t60, rate) for place in places])
    voices = [_voice(number, rate) for number in rng.permutation(3)[:sources] + 1]
    dry = np.stack([np.resize(np.roll(voice, rng.integers(len(voice))), round(seconds * rate)) for voice in voices])
    images = fftconvolve(dry[:, :, None], filters, axes=1)[:, : dry.shape[1]]
    return KnownScene(*(each.astype(np.float32) for each in (images.sum(axis=0), images, dry, filters)))


@cache
def _voice(number, rate):
    voice, own_rate = soundfile.read(SCENE / f"talker_{number}.ogg")
    return soxr.resample(0.05 * voice / voice.std(), own_rate, rate)


def _response(size, place, microphones, t60, rate):
    """``(taps, channels)``, by Allen and Berkley's mirror images, with walls from Eyring's law."""
    reflection = np.exp(-0.161 * size.prod() / (2 * size @ np.roll(size, 1) * t60) / 2)
    reach = np.ceil(t60 * SPEED_OF_SOUND / size).astype(int)
    cells = np.array(list(product(*(range(-n, n + 1) for n in reach))))
    mirrored = cells * size + np.where(cells % 2, size - place, place)
    distances, taps = np.linalg.norm(mirrored - microphones[:, None], axis=2), round(t60 * rate) * FINE
    arrivals = np.round(distances / SPEED_OF_SOUND * rate * FINE).astype(int)
    gains = FINE * reflection ** np.abs(cells).sum(axis=1) / distances
    fine = np.stack([np.bincount(*each, taps)[:taps] for each in zip(arrivals, gains, strict=True)], axis=1)
    # All the images have one sign, and would pile up into a rumble.
    return sosfilt(butter(2, 80, "high", fs=rate, output="sos"), soxr.resample(fine, FINE, 1), axis=0)
