"""Which samples cannot be sound."""

import numpy as np

LOUDEST = 1e12  # a larger sample is a fault, like NaN


def without_bad_samples(audio: np.ndarray) -> tuple[np.ndarray, int]:
    """`audio` with zeros for what cannot be sound, and how many samples that was."""
    if np.abs(audio).max(initial=0) < LOUDEST:
        return audio, 0
    sound = np.abs(audio) < LOUDEST
    return np.where(sound, audio, 0), int(np.count_nonzero(~sound))
