"""A sliding transform whose latency comes from its short synthesis window alone.

The analysis window rises for a long time, which resolves frequency, and falls within one hop.
"""

import numpy as np
import scipy.fft

from rtbss.kernels import tiles
from rtbss.kernels.jit import brief_kernel
from rtbss.transforms.stft import from_tiles, hann, to_tiles

SPIKE = 0.8  # of a hop's summed magnitudes: a sample that holds more is no sound, and would ring for seconds


class SlidingTransform:
    """One frame of spectra for each hop of input, and one hop of output, a hop late, for each frame.

    The window's sudden fall would spread a DC offset over the band, so that is tracked, by `offset_rate` of the
    difference per sample, and left out.
    """

    def __init__(self, size: int, hop: int, channels: int, stems: int, offset_rate: float = 0.0) -> None:
        rise, bins = size - hop, size // 2 + 1
        window = np.sqrt(np.concatenate([hann(2 * rise)[:rise], hann(2 * hop)[hop:]]))
        self._analysis = (window / np.linalg.norm(window)).astype(np.float32)
        self._synthesis = (hann(2 * hop) / np.maximum(self._analysis[-2 * hop :], 1e-12)).astype(np.float32)
        self._history = np.zeros((channels, size), np.float32)
        self._windowed = np.zeros((_in_groups(channels), size), np.float32)
        self._offset, self._offset_rate, self._frames = np.zeros(channels), float(offset_rate), 0
        self._overlap = np.zeros((stems, channels, hop), np.float32)
        self._spectrum = tiles.empty(tiles.bands(bins), 1, channels, 2)
        self._bins = np.zeros((_in_groups(stems * channels), bins), np.complex64)

    def analyse(self, audio: np.ndarray) -> np.ndarray:
        """The spectra ``(bands, 1, channels, 2, WIDTH)`` of the window that ends with `audio`."""
        self._frames += len(audio)
        # At first the offset is the mean of all that has come.
        step = max(self._offset_rate, 1 / self._frames) if self._offset_rate else 0.0
        _slide(audio, self._offset, step, self._analysis, self._history, self._windowed)
        to_tiles(scipy.fft.rfft(self._windowed)[None, : len(self._history)], self._spectrum, 0)
        return self._spectrum

    def synthesise(self, images: np.ndarray, count: int, owners: np.ndarray, out: np.ndarray) -> None:
        """Fill `out` ``(stems, hop, channels)`` from the first `count` `images`, which belong to the stems `owners`."""
        channels, rows = len(self._history), count * len(self._history)
        from_tiles(images, 0, self._bins[:rows].reshape(count, channels, self._bins.shape[1]))
        frames = scipy.fft.irfft(self._bins[: _in_groups(rows)])
        _overlap_add(frames, owners[:count], self._synthesis, self._overlap, out)


def _in_groups(rows: int) -> int:
    """SciPy transforms four rows at once in less time than two one by one."""
    return -(-rows // 4) * 4


@brief_kernel
def _slide(
    audio: np.ndarray, offset: np.ndarray, step: float, window: np.ndarray, history: np.ndarray, windowed: np.ndarray
) -> None:
    hop, kept = len(audio), len(window) - len(audio)
    for channel in range(len(history)):
        row, out = history[channel], windowed[channel]
        later = row[hop:]
        for i in range(kept):
            out[i] = later[i]
        size, largest = 0.0, 0
        for i in range(hop):
            out[kept + i] = audio[i, channel]
            size += abs(audio[i, channel])
            largest = i if abs(audio[i, channel]) > abs(audio[largest, channel]) else largest
        if abs(audio[largest, channel]) > SPIKE * size:
            out[kept + largest] = offset[channel]
        summed = 0.0
        for i in range(hop):
            summed += out[kept + i]
        offset[channel] += step * (summed - hop * offset[channel]) * (size > 0)  # digital silence has none
        for i in range(hop):
            out[kept + i] -= offset[channel] * (size > 0)
        for i in range(len(window)):
            row[i] = out[i]
            out[i] *= window[i]


@brief_kernel
def _overlap_add(
    frames: np.ndarray, owners: np.ndarray, window: np.ndarray, overlap: np.ndarray, out: np.ndarray
) -> None:
    stems, channels, hop = overlap.shape
    for stem in range(stems):
        for channel in range(channels):
            for i in range(hop):
                out[stem, i, channel] = overlap[stem, channel, i]
                overlap[stem, channel, i] = 0
    for index in range(len(owners)):
        for channel in range(channels):
            piece = frames[index * channels + channel, frames.shape[1] - 2 * hop :]
            for i in range(hop):
                out[owners[index], i, channel] += piece[i] * window[i]
                overlap[owners[index], channel, i] = piece[hop + i] * window[hop + i]
