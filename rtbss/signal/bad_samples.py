"""Which samples cannot be sound."""

from typing import Any

import numpy as np

LOUDEST = 1e12  # a larger sample is a fault, like NaN


def can_be_sound(samples: Any) -> Any:
    """Of an array or, in a kernel, of one sample."""
    return abs(samples) < LOUDEST


def without_bad_samples(audio: np.ndarray) -> tuple[np.ndarray, int]:
    """`audio` with zeros for what cannot be sound, and how many samples that was."""
    sound = can_be_sound(audio)
    bad = sound.size - int(np.count_nonzero(sound))
    return np.where(sound, audio, 0) if bad else audio, bad
