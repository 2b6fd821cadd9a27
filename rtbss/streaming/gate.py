"""Keeps a stem silent while its source is, so that it carries nobody else's leakage."""

from typing import NamedTuple

import numpy as np

from rtbss.kernels.jit import audio_step, inline
from rtbss.kernels.native import flat

# A stem opens when its source is present across the band and has a real part of the power. Higher values keep
# idle stems shut more surely, and clip more of a soft start.
OPEN_PRESENCE, OPEN_POWER = 0.45, 0.02
TAIL, TAIL_SECONDS = 0.15, 0.3  # a dying echo is judged against this part of the recent peak, which decays so fast
VACANT_POWER = 0.1  # of the recent peak, for a stem that nobody has yet
HOLD_SECONDS, FADE_IN_SECONDS, FADE_OUT_SECONDS = 0.4, 0.003, 0.05


class Gate(NamedTuple):
    """For each stem, its gain, the seconds for which it stays open, and its energy in the last hop."""

    gains: np.ndarray
    open_for: np.ndarray
    energy: np.ndarray
    recent_peak: np.ndarray
    rate: int

    @classmethod
    def of(cls, stems: int, sample_rate: int) -> "Gate":
        return cls(np.zeros(stems), np.zeros(stems), np.zeros(stems), np.zeros(1), sample_rate)


@inline
def may_sound(gate: Gate, stem: int, presence: float) -> bool:
    """If not, the stem need not be computed."""
    return presence > OPEN_PRESENCE or gate.gains[stem] > 0


@audio_step
def measure(gate: Gate, stems: np.ndarray) -> bool:
    """Take the energy of one hop of `stems`. False if they had overflowed, and are now silent."""
    summed = 0.0
    for stem in range(len(stems)):
        energy, samples = 0.0, flat(stems[stem])
        for i in range(len(samples)):
            energy += np.float64(samples[i]) ** 2
        gate.energy[stem] = energy
        summed += energy
    if summed < np.inf:
        return True
    for stem in range(len(stems)):
        gate.recent_peak[0] = gate.gains[stem] = gate.open_for[stem] = gate.energy[stem] = 0
    samples = flat(stems)
    for i in range(len(samples)):
        samples[i] = 0
    return False


@audio_step
def fade(gate: Gate, stems: np.ndarray, presence: np.ndarray, vacant: int, active: np.ndarray) -> None:
    """Fade the `stems` that were just measured, in place, and fill `active`."""
    gains, open_for, energy, recent_peak, rate = gate
    seconds, summed = stems.shape[1] / rate, 0.0
    for stem in range(len(stems)):
        summed += energy[stem]
    above = max(recent_peak[0] * np.exp(-seconds / TAIL_SECONDS) - summed, 0.0)
    recent_peak[0] = summed + above
    for stem in range(len(stems)):
        open_for[stem] -= seconds
        needed = VACANT_POWER * (summed + above) if stem == vacant else OPEN_POWER * (summed + TAIL * above)
        if presence[stem] > OPEN_PRESENCE and energy[stem] > needed:
            open_for[stem] = HOLD_SECONDS
        active[stem] = gains[stem] > 0 or open_for[stem] > 0
        if (active[stem] or energy[stem]) and (gains[stem] < 1 or open_for[stem] <= 0):
            slope = 1 / (FADE_IN_SECONDS * rate) if open_for[stem] > 0 else -1 / (FADE_OUT_SECONDS * rate)
            for frame in range(stems.shape[1]):
                gains[stem] = min(max(gains[stem] + slope, 0.0), 1.0)
                for channel in range(stems.shape[2]):
                    stems[stem, frame, channel] *= gains[stem]
