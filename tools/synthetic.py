"""Small synthetic scenes with ground truth, made from a seed."""

import numpy as np
from scipy.signal import fftconvolve, lfilter

SPEED_OF_SOUND = 343.0


def talker(rng: np.random.Generator, seconds: float, rate: int, pitch: float) -> np.ndarray:
    """Speech-like syllables: a gliding pulse train and breath noise through changing formants."""
    voice = np.zeros(round(seconds * rate))
    start = round(rng.uniform(0, 0.1) * rate)
    while start < len(voice):
        length = round(rng.uniform(0.1, 0.3) * rate)
        cycles = np.cumsum(pitch * np.linspace(*rng.uniform(0.8, 1.25, 2), length)) / rate
        sound = np.diff(np.floor(cycles), prepend=0) + 0.02 * rng.standard_normal(length)
        syllable = 0.5 * sound
        for formant in rng.uniform([300, 900, 2200], [800, 2000, 3400]):
            pole = np.exp((-np.pi * 150 + 2j * np.pi * formant) / rate)
            syllable += lfilter([1.0], [1.0, -pole], sound).real * 16000 / rate * 300 / formant
        syllable *= np.hanning(length) ** 0.5 * rng.uniform(0.5, 1)
        voice[start : start + length] = syllable[: len(voice) - start]
        start += length + round(rng.uniform(0.02, 0.25) * rate)
    return 0.05 * voice / voice.std()


def room_filters(rng: np.random.Generator, sources: int, channels: int, rate: int, t60: float = 0.15) -> np.ndarray:
    """``(sources, taps, channels)``: a direct path to a 20 cm line of microphones, and a decaying tail."""
    taps = np.arange(round(t60 * rate))
    directions = np.linspace(-0.8, 0.8, sources) if sources > 1 else np.array([0.3])
    delays = (0.002 + np.outer(directions, np.linspace(-0.1, 0.1, channels)) / SPEED_OF_SOUND) * rate
    direct = np.sinc(taps[None, :, None] - delays[:, None, :])
    tail = rng.standard_normal(direct.shape) * (10 ** (-3 * taps / len(taps)) * (taps > 0.005 * rate))[:, None]
    return direct + 0.3 * tail / np.linalg.norm(tail, axis=1, keepdims=True)


def scene(
    sources: int = 3, channels: int = 2, seconds: float = 6.0, rate: int = 16000, seed: int = 0, t60: float = 0.15
) -> np.ndarray:
    """Images ``(sources, frames, channels)``, float32. Their sum is the mixture."""
    rng = np.random.default_rng(seed)
    filters = room_filters(rng, sources, channels, rate, t60)
    dry = np.stack([talker(rng, seconds, rate, 110 + 37 * k) for k in range(sources)])
    return fftconvolve(dry[:, :, None], filters, axes=1)[:, : dry.shape[1]].astype(np.float32)
