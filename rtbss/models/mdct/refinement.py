"""Learns the room from another method's stems, and separates again through it."""

import math

import numpy as np

from rtbss.models.mdct.blending import blend
from rtbss.models.mdct.clip import WhitenedClip, refit_sources
from rtbss.models.mdct.convolution import images
from rtbss.models.mdct.learning import first_dry, lead_samples, learn_filters, weight_size

SPEECH_RATE = 16_000  # at which stems are refined. Above its band, sound is faint and rooms ring briefly.
PASSES = 2  # of filters, then sources: a third gains under 0.1 dB
TRUST = 0.75  # in the model's images: more gains in some rooms, and loses in others


def refine_stems(
    stems: np.ndarray, sample_rate: int, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """What to add to stems ``(sources, channels, samples)`` of about unit level, and the dry sources."""
    samples, margin = stems.shape[-1], weight_size(sample_rate)
    spare = margin + -(samples + 2 * margin) % math.lcm(size, margin)
    stems = np.pad(stems, ((0, 0), (0, 0), (margin, spare)))
    mixture = stems.sum(axis=0)  # without the background, which the model has no source for
    dry, filters, change = first_dry(stems, sample_rate), None, np.zeros(stems.shape, np.float32)
    for _ in range(PASSES if len(stems) > 1 else 0):
        change += stems
        filters = learn_filters(dry, change, sample_rate, filters)
        dry = refit_sources(WhitenedClip.of(mixture, filters, sample_rate), dry, size, rng)
        for source, image in enumerate(images(dry, filters)):
            change[source] = image
        change = blend(stems, change, size, TRUST)
    return change[..., margin:][..., :samples], dry[:, margin - lead_samples(sample_rate) :][:, :samples]
