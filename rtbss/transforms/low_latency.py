"""A sliding transform whose latency comes from its short synthesis window alone.

The analysis window rises for a long time, which resolves frequency, and falls within one hop.
"""

from typing import NamedTuple

import numpy as np

from rtbss.kernels import tiles
from rtbss.kernels.jit import audio_step
from rtbss.kernels.lanes import lanes
from rtbss.kernels.native import flat
from rtbss.transforms.fourier import Fourier, backward, forward
from rtbss.transforms.stft import hann

SPIKE = 0.8  # of a hop's summed magnitudes: a sample that holds more is no sound, and would ring for seconds


class SlidingTransform(NamedTuple):
    """One frame of spectra for each hop of input, and one hop of output, a hop late, for each frame.

    The window's sudden fall would spread a DC offset over the band, so that is tracked, by `offset_rate` of the
    difference per sample, and left out.

    Attributes:
        spectrum: ``(bands, 1, channels, 2, WIDTH)``, which `analyse` fills.
    """

    fourier: Fourier
    analysis: np.ndarray
    synthesis: np.ndarray
    history: np.ndarray
    samples: np.ndarray
    offset: np.ndarray
    offset_rate: float
    overlap: np.ndarray
    spectrum: np.ndarray

    @classmethod
    def of(cls, size: int, hop: int, channels: int, stems: int, offset_rate: float = 0.0) -> "SlidingTransform":
        rise = size - hop
        window = np.sqrt(np.concatenate([hann(2 * rise)[:rise], hann(2 * hop)[hop:]]))
        analysis = (window / np.linalg.norm(window)).astype(np.float32)
        return cls(
            Fourier.of(size),
            analysis,
            synthesis=(hann(2 * hop) / np.maximum(analysis[-2 * hop :], 1e-12)).astype(np.float32),
            history=np.full((channels, size), 0, np.float32),
            samples=np.full(size, 0, np.float32),
            offset=np.zeros(channels),
            offset_rate=float(offset_rate),
            overlap=np.full((stems, hop, channels), 0, np.float32),
            spectrum=tiles.full(0, tiles.bands(size // 2 + 1), 1, channels, 2),
        )


@audio_step
def slide(transform: SlidingTransform, audio: np.ndarray, hops: int) -> None:
    """Move the window on by `audio`, with which `hops` hops have come."""
    hop, kept, offset, spare = len(audio), len(transform.analysis) - len(audio), transform.offset, transform.samples
    # At first the offset is the mean of all that has come.
    step = max(transform.offset_rate, 1 / (hops * hop)) if transform.offset_rate else 0.0
    for channel in range(len(offset)):
        row = transform.history[channel]
        later, newest = row[hop:], row[kept:]
        for i in range(kept):  # by way of `spare`, as a copy within one array is not vectorised
            spare[i] = later[i]
        for i in range(kept):
            row[i] = spare[i]
        size, largest = 0.0, 0
        for i in range(hop):
            newest[i] = audio[i, channel]
            size += abs(audio[i, channel])
            largest = i if abs(audio[i, channel]) > abs(audio[largest, channel]) else largest
        if abs(audio[largest, channel]) > SPIKE * size:
            newest[largest] = offset[channel]
        summed = 0.0
        for i in range(hop):
            summed += newest[i]
        offset[channel] += step * (summed - hop * offset[channel]) * (size > 0)  # digital silence has none
        if abs(offset[channel]) > 2 * size / hop > 0:  # only wild samples can have put it there
            offset[channel] = 0
        for i in range(hop):
            newest[i] -= offset[channel] * (size > 0)


@audio_step
def analyse(transform: SlidingTransform) -> None:
    """Fill `spectrum` from the window as it is now."""
    samples, window = transform.samples, transform.analysis
    for channel in range(len(transform.history)):
        row = transform.history[channel]
        for i in range(len(window)):
            samples[i] = row[i] * window[i]
        forward(transform.fourier, samples, lanes(transform.spectrum), channel)


@audio_step
def synthesise(transform: SlidingTransform, images: np.ndarray, owners: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` ``(stems, hop, channels)`` from the first `images`, which belong to the stems `owners`."""
    overlap, window = transform.overlap, transform.synthesis
    (_, hop, channels), begun, now = overlap.shape, flat(overlap), flat(out)
    for i in range(len(now)):
        now[i], begun[i] = begun[i], 0
    piece = transform.samples[: 2 * hop]
    for index in range(len(owners)):
        for channel in range(channels):
            backward(transform.fourier, lanes(images), index, channel, piece)
            for i in range(hop):
                out[owners[index], i, channel] += piece[i] * window[i]
                overlap[owners[index], i, channel] = piece[hop + i] * window[hop + i]
