"""Which sources sound, and which microphone hears one best."""

import numpy as np

QUIETEST = 10 ** (-25 / 10)  # of a stem's usual level; lower keeps soft speech, and lets in noise
CLEARLY_ON = 10 ** (-10 / 10)  # of a stem's usual level: this counts, however loud the others are
LEAKAGE = 0.15  # a smaller part of a cell is taken as leakage; lower keeps soft speech under loud
SHORTEST_PAUSE_SECONDS = 0.5  # trades whole phrases against detail
OWN_MICROPHONE = 5.0  # times the power at any other, for a microphone to be someone's own
LOUDER_MICROPHONE = 10 ** (3 / 10)  # by how much another microphone must beat the first
ROBUST_ROOT = 0.1  # of powers, before they are averaged


def usual_level(power: np.ndarray) -> float:
    """A mean power that no bang or loud passage can run away with."""
    return float(np.mean(power.astype(np.float64) ** ROBUST_ROOT) ** (1 / ROBUST_ROOT))


def sounds(energy: np.ndarray, usual: np.ndarray, settled: bool = True) -> np.ndarray:
    """Whether each stem sounds, given its `energy` ``(stems, ...)`` in a moment and its `usual` one.

    Unless that is `settled`, it may be mere leakage, and reaching it proves nothing.
    """
    own = (energy > LEAKAGE * energy.sum(axis=0)) | (settled & (energy > CLEARLY_ON * usual))
    return own & (energy > QUIETEST * usual)


def rank_microphones(energy: np.ndarray) -> np.ndarray:
    """Channels, the last axis, from the strongest down. The first wins a near tie, so that all parts agree."""
    lead = np.where(np.arange(energy.shape[-1]), 1, LOUDER_MICROPHONE)
    return np.argsort(-lead * energy, kind="stable")
