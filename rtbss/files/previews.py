"""Small pictures and sound clips of audio of any length, made block by block."""

from typing import IO, cast

import av
import numpy as np
import scipy.fft
import soxr
from numpy.lib.stride_tricks import sliding_window_view

COLUMNS, ROWS = 1200, 128
WINDOW_SECONDS = 0.032  # trades harmonics against syllables
HIGHEST_HZ = 16_000
HEADROOM_DB, RANGE_DB = 8, 60  # under the peak, then of the colours; they trade faint detail for contrast
COLOURS = np.array([(12, 14, 30), (52, 30, 110), (165, 48, 115), (245, 125, 65), (255, 245, 190)])
WIDE_BAND_SECONDS = 600  # a longer clip gives up its treble, for half the size and time
MP3_BITS = 3  # for each sample; trades the size of the page against its sound
MP3_HASTE = 7  # of 9; libsndfile has no such setting, and takes seven times as long


class Spectrogram:
    """Mean power in a fixed grid, on a frequency axis that gives the lows more room."""

    def __init__(self, sample_rate: int, frames: int) -> None:
        size = 2 ** round(np.log2(WINDOW_SECONDS * sample_rate))
        self._window = np.hanning(size).astype(np.float32)
        self._hop = int(np.clip(frames // COLUMNS, 1, size))
        self._frames, self._position = frames, 0
        self._waiting = np.zeros(size // 2, np.float32)
        edges = np.linspace(0, 1, ROWS + 1) ** 2 * top_frequency(sample_rate) * size / sample_rate
        below = np.clip(edges - np.arange(-1, np.ceil(edges[-1]))[:, None], 0, 1)  # each bin's part under each edge
        self._rows = np.diff(below) / np.diff(edges)
        self._sums, self._counts = np.zeros((COLUMNS, len(self._rows))), np.zeros(COLUMNS)

    def add(self, samples: np.ndarray) -> None:
        """Take in the next ``(frames,)``."""
        self._waiting = np.concatenate([self._waiting, samples])
        if len(self._waiting) < len(self._window):
            return
        frames = sliding_window_view(self._waiting, len(self._window))[:: self._hop]
        spectra = scipy.fft.rfft((frames - frames.mean(axis=1, keepdims=True)) * self._window)
        power = np.abs(spectra[:, : len(self._rows)]) ** 2
        centres = self._position + self._hop * np.arange(len(frames))
        columns, starts, counts = np.unique(centres * COLUMNS // self._frames, return_index=True, return_counts=True)
        self._sums[columns] += np.add.reduceat(power, starts)
        self._counts[columns] += counts
        self._position += self._hop * len(frames)
        self._waiting = self._waiting[self._hop * len(frames) :]

    def power(self) -> np.ndarray:
        """``(ROWS, COLUMNS)``, with the highest frequency first."""
        latest_filled = np.maximum.accumulate(np.arange(COLUMNS) * (self._counts > 0))
        spectra = (self._sums / np.maximum(self._counts, 1)[:, None])[latest_filled]
        return (spectra @ self._rows).T[::-1]


def top_frequency(sample_rate: int) -> float:
    """Where a spectrogram ends, in hertz. A quarter of it lies halfway up."""
    return min(HIGHEST_HZ, sample_rate / 2)


def picture(power: np.ndarray, brightest: float) -> bytes:
    """A PNG of a spectrogram."""
    level = 1 + (HEADROOM_DB + 10 * np.log10(np.maximum(power / (brightest or 1), 1e-30))) / RANGE_DB
    stops = np.linspace(0, 1, len(COLOURS))
    pixels = np.stack([np.interp(level, stops, part) for part in COLOURS.T], axis=-1).astype(np.uint8)
    encoder = cast(av.VideoCodecContext, av.CodecContext.create("png", "w"))
    encoder.width, encoder.height, encoder.pix_fmt = COLUMNS, ROWS, "rgb24"
    packets = encoder.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")) + encoder.encode(None)
    return b"".join(map(bytes, packets))


class Clip:
    """Mono MP3, which every browser plays, at a constant bit rate, so that it can seek exactly."""

    def __init__(self, file: IO[bytes], sample_rate: int, frames: int) -> None:
        rate = 16_000 if sample_rate <= 16_000 or frames > WIDE_BAND_SECONDS * sample_rate else 32_000
        self._resampler = soxr.ResampleStream(sample_rate, rate, 1)
        self._file, self._encoder = file, cast(av.AudioCodecContext, av.CodecContext.create("libmp3lame", "w"))
        self._encoder.sample_rate, self._encoder.bit_rate = rate, MP3_BITS * rate
        self._encoder.layout, self._encoder.format = av.AudioLayout("mono"), av.AudioFormat("fltp")
        self._encoder.options = {"compression_level": str(MP3_HASTE)}

    def add(self, samples: np.ndarray, last: bool = False) -> None:
        """Take in the next ``(frames,)``."""
        if len(samples := self._resampler.resample_chunk(samples, last)):
            frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
            frame.sample_rate = self._encoder.sample_rate
            self._file.writelines(map(bytes, self._encoder.encode(frame)))

    def close(self) -> None:
        """End the clip."""
        self.add(np.zeros(0, np.float32), last=True)
        self._file.writelines(map(bytes, self._encoder.encode(None)))
