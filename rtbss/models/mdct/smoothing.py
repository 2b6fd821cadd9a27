"""The power around each MDCT coefficient, which, unlike its own, hardly depends on the phase."""

import numpy as np

from rtbss.kernels.jit import kernel


def local_power(coefficients: np.ndarray) -> np.ndarray:
    """The mean power of each coefficient and its eight neighbours."""
    return smooth(np.square(coefficients), 1 / 3, 1 / 3)


@kernel
def smooth(power: np.ndarray, across_time: float, across_frequency: float) -> np.ndarray:
    """``(rows, frames, size)``, with these weights for each neighbour. The edges are repeated."""
    rows, frames, size = power.shape
    out, row = np.empty((rows, frames, size), np.float32), np.empty(size + 2, np.float32)
    time, now = np.float32(across_time), np.float32(1 - 2 * across_time)
    frequency, here = np.float32(across_frequency), np.float32(1 - 2 * across_frequency)
    for j in range(rows):
        for n in range(frames):
            before, after = power[j, max(n - 1, 0)], power[j, min(n + 1, frames - 1)]
            for f in range(size):
                row[f + 1] = now * power[j, n, f] + time * (before[f] + after[f])
            row[0], row[-1] = row[1], row[-2]
            for f in range(size):
                out[j, n, f] = here * row[f + 1] + frequency * (row[f] + row[f + 2])
    return out
