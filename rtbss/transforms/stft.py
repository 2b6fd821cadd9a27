"""The short-time Fourier transform, between audio and tiled spectra ``(bands, frames, channels, 2, WIDTH)``."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.fft

from rtbss.kernels import tiles
from rtbss.kernels.cores import share_rows
from rtbss.kernels.jit import kernel
from rtbss.kernels.tiles import WIDTH
from rtbss.transforms.grid import Grid

_BATCH_SAMPLES = 1 << 16  # transformed in one call, few enough to stay in cache


def window_size(sample_rate: float, window_ms: float) -> int:
    """About `window_ms` in frames: quick to transform, and a whole number of bands below Nyquist.

    Factors of 7 and 11 are allowed, as they let 44.1 kHz have the same bins as 48 kHz.
    """
    return 2 * WIDTH * scipy.fft.next_fast_len(max(round(sample_rate * window_ms / 2000 / WIDTH), 1))


def hann(size: int) -> np.ndarray:
    """The periodic Hann window."""
    return np.sin(np.pi * np.arange(size) / size) ** 2


@dataclass(frozen=True)
class Stft:
    """Frame t is centred on sample ``t * hop``. White noise keeps its power in every bin.

    Attributes:
        overlap: Frames that cover each sample: 2 or 4.
        taper: The power of the Hann window. 0.5 resolves frequency better; 1 leaks less.
    """

    sample_rate: int
    window_ms: float
    overlap: int = 2
    taper: float = 0.5

    @cached_property
    def size(self) -> int:
        return window_size(self.sample_rate, self.window_ms)

    @property
    def hop(self) -> int:
        return self.size // self.overlap

    @property
    def grid(self) -> Grid:
        return Grid(self.sample_rate, self.size, tiles.bands(self.size // 2 + 1))

    @cached_property
    def window(self) -> np.ndarray:
        window = hann(self.size) ** self.taper
        return (window / np.linalg.norm(window)).astype(np.float32)

    def analyse(self, audio: np.ndarray, top_hz: float = np.inf) -> np.ndarray:
        """The spectra of ``(frames, channels)`` audio, in the bands below about `top_hz`."""
        frames, channels = -(-len(audio) // self.hop) + 1, audio.shape[1]
        spectra = tiles.empty(self.grid.below(top_hz).bands, frames, channels, 2)

        def transform(start: int, stop: int) -> None:
            for batch in self._batches(start, stop, channels):
                pieces = np.empty((batch.stop - batch.start, channels, self.size), np.float32)
                _windowed(planar, self.window, self.hop, batch.start, pieces)
                to_tiles(scipy.fft.rfft(pieces), spectra, batch.start)

        planar = np.ascontiguousarray(audio.T, np.float32)
        share_rows(frames, transform)
        return spectra

    def synthesise(self, spectra: np.ndarray, length: int) -> np.ndarray:
        """The ``(length, channels)`` audio whose spectra are nearest to `spectra`."""
        frames, channels = spectra.shape[1:3]
        pieces = np.empty((frames, channels, self.size), np.float32)

        def transform(start: int, stop: int) -> None:
            for batch in self._batches(start, stop, channels):
                bins = np.empty((batch.stop - batch.start, channels, self.size // 2 + 1), np.complex64)
                from_tiles(spectra, batch.start, bins)
                pieces[batch] = scipy.fft.irfft(bins, self.size)

        share_rows(frames, transform)
        planar = np.empty((channels, length), np.float32)
        share_rows(-(-length // self.hop), _overlap_add, pieces, self.window, self.hop, planar)
        return planar.T

    def frames_over(self, start: int, stop: int) -> slice:
        """Those that cover these samples."""
        return slice(max(start // self.hop + 1 - self.overlap // 2, 0), -(-stop // self.hop) + self.overlap // 2)

    def _batches(self, start: int, stop: int, channels: int) -> list[slice]:
        step = max(_BATCH_SAMPLES // (self.size * channels), 4)
        return [slice(first, min(first + step, stop)) for first in range(start, stop, step)]


@kernel
def _windowed(planar: np.ndarray, window: np.ndarray, hop: int, first: int, out: np.ndarray) -> None:
    for frame in range(len(out)):
        start = (first + frame) * hop - len(window) // 2
        before = max(-start, 0)
        for channel in range(len(planar)):
            heard, piece = planar[channel, start + before : start + len(window)], out[frame, channel]
            if len(heard) < len(window):
                for i in range(len(piece)):
                    piece[i] = 0
            taper, piece = window[before:], piece[before:]
            for i in range(len(heard)):
                piece[i] = heard[i] * taper[i]


@kernel
def to_tiles(bins: np.ndarray, spectra: np.ndarray, first: int) -> None:
    """Copy complex ``(frames, channels, bins)`` into `spectra` from frame `first`. Spare lanes get the last bin."""
    whole = min(bins.shape[2] // WIDTH, len(spectra))
    for frame in range(bins.shape[0]):
        for channel in range(bins.shape[1]):
            row = bins[frame, channel]
            for band in range(whole):
                source, tile = row[band * WIDTH :], spectra[band, first + frame, channel]
                for lane in range(WIDTH):
                    tile[0, lane], tile[1, lane] = source[lane].real, source[lane].imag
            if whole < len(spectra):
                tile = spectra[whole, first + frame, channel]
                for lane in range(WIDTH):
                    tile[0, lane], tile[1, lane] = row[-1].real, row[-1].imag


@kernel
def from_tiles(spectra: np.ndarray, first: int, bins: np.ndarray) -> None:
    """The reverse of `to_tiles`."""
    whole = bins.shape[2] // WIDTH
    for frame in range(bins.shape[0]):
        for channel in range(bins.shape[1]):
            row = bins[frame, channel]
            for band in range(whole):
                target, tile = row[band * WIDTH :], spectra[band, first + frame, channel]
                for lane in range(WIDTH):
                    target[lane] = complex(tile[0, lane], tile[1, lane])
            if whole < len(spectra):
                row[-1] = spectra[whole, first + frame, channel, 0, 0]


@kernel
def _overlap_add(start: int, stop: int, pieces: np.ndarray, window: np.ndarray, hop: int, planar: np.ndarray) -> None:
    overlap = len(window) // hop
    summed, weight = np.empty(hop, np.float32), np.empty(hop, np.float32)
    for block in range(start, stop):
        for channel in range(pieces.shape[1]):
            out = planar[channel, block * hop : (block + 1) * hop]
            for i in range(hop):
                summed[i] = weight[i] = 0
            for part in range(overlap):
                frame = block + overlap // 2 - part
                if 0 <= frame < len(pieces):
                    piece, taper = pieces[frame, channel, part * hop :], window[part * hop :]
                    for i in range(hop):
                        summed[i] += piece[i] * taper[i]
                        weight[i] += taper[i] * taper[i]
            for i in range(len(out)):
                out[i] = summed[i] / weight[i]
