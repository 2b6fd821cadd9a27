"""Mean SDR on seeded reverberant rooms. Each bound is about 0.2 dB under its score, so that a lost step shows."""

import numpy as np
import pytest

import rtbss
from rtbss.scoring import image_sdr
from tests.rooms import room

# For each kind of room: its settings, how many there are, and how far a steady noise is below the speech.
ROOMS = {
    "close pair": ({"width": 0.05}, 5, 60),
    "wide pair": ({"width": 1.0, "t60": 0.4}, 4, 60),
    "six microphones": ({"channels": 6, "t60": 0.4}, 2, 60),
    "noisy": ({"sources": 2, "channels": 3}, 3, 8),
    "dry": ({"width": 0.3, "t60": 0.12, "seconds": 3}, 4, 60),
    "short and live": ({"width": 0.15, "t60": 0.6, "seconds": 2}, 6, 60),
    "narrow band": ({"rate": 8000, "seconds": 4, "width": 0.1}, 3, 60),
    "narrow band, noisy": ({"rate": 8000, "seconds": 3, "sources": 2}, 2, 20),
    "narrow band, live": ({"rate": 8000, "seconds": 6, "sources": 2, "t60": 0.5}, 2, 60),
}


def mean_sdr(kind, method, known=False):
    settings, count, noise_db = ROOMS[kind]
    scores = []
    for seed in range(count):
        scene = room(seed, **settings)
        noise = np.random.default_rng(seed).standard_normal(scene.mixture.shape, np.float32)
        audio = scene.mixture + noise * scene.mixture.std() * 10 ** (-noise_db / 20)
        filters = scene.filters if known else None
        stems = rtbss.separate(audio, settings.get("rate", 16000), len(scene.images), method, filters).stems
        scores.append(image_sdr(scene.images, stems).mean())
    return np.mean(scores)


@pytest.mark.parametrize(
    ("kind", "method", "least"),
    [
        ("close pair", "wiener", 8.8),
        ("wide pair", "wiener", 8.7),
        ("six microphones", "wiener", 14.5),
        ("noisy", "wiener", 10.2),
        ("short and live", "wiener", 3.5),
        ("close pair", "mask", 4.3),
        ("wide pair", "mask", 4.0),
        ("noisy", "mask", 5.8),
        ("dry", "mask", 8.0),
        ("narrow band", "mdct", 9.8),
        ("narrow band, live", "mdct", 9.5),
    ],
)
def test_blind(kind, method, least):
    assert mean_sdr(kind, method) > least


@pytest.mark.parametrize(("kind", "least"), [("narrow band", 16.9), ("narrow band, noisy", 15.9)])
def test_known_filters(kind, least):
    assert mean_sdr(kind, "mdct", known=True) > least
