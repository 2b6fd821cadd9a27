"""Keeps a stem silent while its source is, so that it carries nobody else's leakage."""

import numpy as np

from rtbss.kernels.jit import brief_kernel

# A stem opens when its source is present across the band and has a real part of the power. Higher values keep
# idle stems shut more surely, and clip more of a soft start.
OPEN_PRESENCE, OPEN_POWER = 0.45, 0.02
TAIL, TAIL_SECONDS = 0.15, 0.3  # a dying echo is judged against this part of the recent peak, which decays so fast
VACANT_POWER = 0.1  # of the recent peak, for a stem that nobody has yet
HOLD_SECONDS, FADE_IN_SECONDS, FADE_OUT_SECONDS = 0.4, 0.003, 0.05


class Gate:
    def __init__(self, stems: int, sample_rate: int) -> None:
        self._rate, self._recent_peak = sample_rate, 0.0
        self._gains, self._open_for = np.zeros((2, stems))

    def apply(self, stems: np.ndarray, presence: np.ndarray, vacant: int, active: np.ndarray) -> bool:
        """Fade one hop of `stems` in place, and fill `active`. False if they had overflowed, and are now silent."""
        self._recent_peak = _gate(
            stems, presence, vacant, self._rate, self._recent_peak, self._gains, self._open_for, active
        )
        if self._recent_peak < np.inf:
            return True
        self._recent_peak = self._gains[:] = self._open_for[:] = stems[:] = active[:] = 0.0
        return False


@brief_kernel
def _gate(
    stems: np.ndarray,
    presence: np.ndarray,
    vacant: int,
    rate: int,
    recent_peak: float,
    gains: np.ndarray,
    open_for: np.ndarray,
    active: np.ndarray,
) -> float:
    seconds, energy, summed = stems.shape[1] / rate, np.zeros(len(stems)), 0.0
    for stem in range(len(stems)):
        for frame in range(stems.shape[1]):
            for channel in range(stems.shape[2]):
                energy[stem] += np.float64(stems[stem, frame, channel]) ** 2
        summed += energy[stem]
    above = max(recent_peak * np.exp(-seconds / TAIL_SECONDS) - summed, 0.0)
    for stem in range(len(stems)):
        open_for[stem] -= seconds
        needed = VACANT_POWER * (summed + above) if stem == vacant else OPEN_POWER * (summed + TAIL * above)
        if presence[stem] > OPEN_PRESENCE and energy[stem] > needed:
            open_for[stem] = HOLD_SECONDS
        active[stem] = gains[stem] > 0 or open_for[stem] > 0
        if gains[stem] < 1 or open_for[stem] <= 0:
            slope = 1 / (FADE_IN_SECONDS * rate) if open_for[stem] > 0 else -1 / (FADE_OUT_SECONDS * rate)
            for frame in range(stems.shape[1]):
                gains[stem] = min(max(gains[stem] + slope, 0.0), 1.0)
                for channel in range(stems.shape[2]):
                    stems[stem, frame, channel] *= gains[stem]
    return summed + above
