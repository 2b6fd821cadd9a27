"""The orthogonal MDCT with a sine window. Frame n covers samples ``[n * size, (n + 2) * size)``."""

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
    """Float32 ``(rows, (frames + 1) * size)`` to ``(rows, frames, size)``."""
    folded = np.empty((len(signals), signals.shape[1] // size - 1, size), np.float32)
    _fold(np.ascontiguousarray(signals), sine_window(size), folded)
    return scipy.fft.dct(folded, 4, norm="ortho", overwrite_x=True)


def imdct(coefficients: np.ndarray) -> np.ndarray:
    """The adjoint of `mdct`, and its inverse but for the first and the last `size` samples."""
    rows, frames, size = coefficients.shape
    signals = np.zeros((rows, (frames + 1) * size), np.float32)
    _unfold(scipy.fft.dct(coefficients, 4, norm="ortho"), sine_window(size), signals)
    return signals


@kernel
def _fold(signals: np.ndarray, window: np.ndarray, folded: np.ndarray) -> None:
    rows, frames, size = folded.shape
    half = size // 2
    inner, outer = window[half:size], window[size + half :]
    for row in range(rows):
        for frame in range(frames):
            a, b, c, d = signals[row, frame * size : (frame + 2) * size].reshape(4, half)
            low, high = folded[row, frame].reshape(2, half)
            for n in range(half):
                low[n] = -c[half - 1 - n] * inner[n] - d[n] * outer[n]
            for n in range(half):
                high[n] = a[n] * window[n] - b[half - 1 - n] * window[size + n]


@kernel
def _unfold(folded: np.ndarray, window: np.ndarray, signals: np.ndarray) -> None:
    rows, frames, size = folded.shape
    half = size // 2
    first, second, third, fourth = window.reshape(4, half)
    for row in range(rows):
        for frame in range(frames):
            a, b, c, d = signals[row, frame * size : (frame + 2) * size].reshape(4, half)
            low, high = folded[row, frame].reshape(2, half)
            for n in range(half):
                a[n] += high[n] * first[n]
                d[n] -= low[n] * fourth[n]
            for n in range(half):
                b[n] -= high[half - 1 - n] * second[n]
                c[n] -= low[half - 1 - n] * third[n]
