"""The orthogonal MDCT with a sine window.

Frame n covers samples ``[n * size, (n + 2) * size)``, so the last one's second half lies beyond the signal.
"""

from functools import cache

import numpy as np
import scipy.fft

from rtbss.kernels.jit import kernel


def frame_size(milliseconds: float, sample_rate: int) -> int:
    """The largest quick size whose hop lasts at most this long. The window is twice the size."""
    return 2 * int(scipy.fft.prev_fast_len(int(milliseconds * sample_rate / 2000), real=True))


@cache
def sine_window(size: int) -> np.ndarray:
    return np.sin(np.pi * (np.arange(2 * size) + 0.5) / (2 * size)).astype(np.float32)


def mdct(signals: np.ndarray, size: int) -> np.ndarray:
    """Float32 ``(..., frames * size)`` to ``(..., frames, size)``."""
    folded = np.empty((*signals.shape[:-1], signals.shape[-1] // size, size), np.float32)
    rows = folded.reshape(-1, *folded.shape[-2:])
    _fold(np.ascontiguousarray(signals).reshape(rows.shape), sine_window(size), rows)
    return scipy.fft.dct(folded, 4, norm="ortho", overwrite_x=True)


def imdct(coefficients: np.ndarray) -> np.ndarray:
    """The transpose of `mdct`, and its inverse but for the first `size` samples."""
    *others, frames, size = coefficients.shape
    folded = scipy.fft.dct(coefficients, 4, norm="ortho").reshape(-1, frames, size)
    signals = np.empty_like(folded)
    _unfold(folded, sine_window(size), signals)
    return signals.reshape(*others, frames * size)


# Samples that mirror each other in a block are rotated into the frame that ends there and the one that starts there.
# An unsigned index needs no test for wrapping round, which would keep the loop from being vectorised.


@kernel
def _fold(blocks: np.ndarray, window: np.ndarray, folded: np.ndarray) -> None:
    rows, frames, size = folded.shape
    half, falling = size // 2, window[size:]
    for row in range(rows):
        for frame in range(frames):
            block, starting = blocks[row, frame], folded[row, frame, half:]
            ending = folded[row, frame - 1]
            for n in range(half):
                early, late = block[n], block[np.uintp(size - 1 - n)]
                starting[n] = early * window[n] - late * falling[n]
                ending[np.uintp(half - 1 - n)] = -early * falling[n] - late * window[n]
        for n in range(half):  # the first block wrapped round to here
            folded[row, frames - 1, n] = 0


@kernel
def _unfold(folded: np.ndarray, window: np.ndarray, blocks: np.ndarray) -> None:
    rows, frames, size = folded.shape
    half, falling, nothing = size // 2, window[size:], np.zeros(size, np.float32)
    for row in range(rows):
        for frame in range(frames):
            block, starting = blocks[row, frame], folded[row, frame, half:]
            ending = folded[row, frame - 1] if frame else nothing
            for n in range(half):
                started, ended = starting[n], ending[np.uintp(half - 1 - n)]
                block[n] = started * window[n] - ended * falling[n]
                block[np.uintp(size - 1 - n)] = -started * falling[n] - ended * window[n]
