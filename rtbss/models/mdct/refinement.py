"""Learns the room from another method's stems, and separates again through it."""

import math

import numpy as np

from rtbss.models.mdct.blending import blend
from rtbss.models.mdct.clip import WhitenedClip, refit_sources
from rtbss.models.mdct.convolution import Convolver
from rtbss.models.mdct.learning import first_dry, lead_samples, learn_filters, weight_size

PASSES = 2  # of filters, then sources: a third gains under 0.1 dB
TRUST = 0.75  # in the model's images: more gains in some rooms, and loses in others


def refine_stems(
    stems: np.ndarray, sample_rate: int, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Stems ``(sources, channels, samples)`` of about unit level, refined, and the dry sources."""
    samples, margin = stems.shape[-1], weight_size(sample_rate)
    spare = margin + -(samples + 2 * margin) % math.lcm(size, margin)
    start = stems = np.pad(stems, ((0, 0), (0, 0), (margin, spare)))
    mixture = start.sum(axis=0)  # without the background, which the model has no source for
    dry, filters = first_dry(start, sample_rate), None
    for _ in range(PASSES if len(stems) > 1 else 0):
        filters = learn_filters(dry, stems, sample_rate, filters)
        dry = refit_sources(WhitenedClip.of(mixture, filters, sample_rate), dry, size, rng)
        stems = blend(start, Convolver.of(filters, dry.shape[1]).apply_each(dry), size, TRUST)
    return stems[..., margin:][..., :samples], dry[:, margin - lead_samples(sample_rate) :][:, :samples]
