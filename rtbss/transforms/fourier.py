"""A real Fourier transform inside kernels, straight to and from tiles.

The libraries' transforms allocate at every call, which an audio callback may not. With sample ``n = a + rows * b`` and
bin ``k = WIDTH * band + lane``, the transform falls into one of length `WIDTH` from b to the lanes, a turn by
``a * lane / size``, and one of length `rows` from a to the bands, which is the same in every lane.
"""

from typing import NamedTuple

import numpy as np

from rtbss.kernels import tiles
from rtbss.kernels.jit import audio_step
from rtbss.kernels.lanes import View, lane, lanes, spread, total
from rtbss.kernels.tiles import WIDTH


class Fourier(NamedTuple):
    """The tables and the working memory for one size, a multiple of ``2 * WIDTH``. Pairs are real and imaginary."""

    across_lanes: np.ndarray
    turns: np.ndarray
    roots: np.ndarray
    radices: np.ndarray
    first_lane: np.ndarray
    work: np.ndarray

    @classmethod
    def of(cls, size: int) -> "Fourier":
        rows = left = size // WIDTH
        radices = []
        for radix in (4, *range(2, rows + 1)):
            while left % radix == 0:
                radices.append(radix)
                left //= radix
        each_lane = np.arange(WIDTH)
        return cls(
            tiles.copy(_phasors(np.outer(each_lane, each_lane) / WIDTH)),
            tiles.copy(_phasors(np.outer(np.arange(rows), each_lane) / size)),
            _phasors(np.arange(rows) / rows),
            np.array(radices),
            tiles.full(each_lane == 0, 1),
            tiles.full(0, 2, rows, 2),
        )


def _phasors(cycles: np.ndarray) -> np.ndarray:
    return np.stack([np.cos(2 * np.pi * cycles), -np.sin(2 * np.pi * cycles)], axis=1).astype(np.float32)


@audio_step
def _across_rows(work_: np.ndarray, roots: np.ndarray, radices: np.ndarray) -> int:
    """Transform ``work[0]`` along its rows, by Stockham's passes. Returns the half of `work` that has the result."""
    work, rows, done = lanes(work_), len(roots), 1
    for step in range(len(radices)):
        radix, source, target = radices[step], work[step & 1], work[1 - (step & 1)]
        run = rows // (done * radix)
        for part in range(radix):
            for earlier in range(done):
                first, out = earlier * radix * run, (part * done + earlier) * run
                for i in range(run):
                    real, imag, root = source[first + i, 0], source[first + i, 1], 0
                    for term in range(1, radix):
                        root += out - rows * (root + out >= rows)
                        cos, sin = roots[np.uintp(root), 0], roots[np.uintp(root), 1]
                        x, y = source[first + term * run + i, 0], source[first + term * run + i, 1]
                        real, imag = real + cos * x - sin * y, imag + cos * y + sin * x
                    target[out + i, 0], target[out + i, 1] = real, imag
        done *= radix
    return len(radices) & 1


@audio_step
def forward(fourier: Fourier, samples: np.ndarray, spectra: View, channel: int) -> None:
    """Fill ``spectra[band, 0, channel]``. The lanes past Nyquist repeat it."""
    across, turns, work = lanes(fourier.across_lanes), lanes(fourier.turns), lanes(fourier.work)
    rows = turns.shape[0]
    for a in range(rows):
        column = samples[a:]
        real, imag = column[0] + column[np.uintp(rows * WIDTH // 2)] * across[WIDTH // 2, 0], spread(0)
        for b in range(1, WIDTH // 2):
            early, late = column[np.uintp(rows * b)], column[np.uintp(rows * (WIDTH - b))]
            real, imag = real + (early + late) * across[b, 0], imag + (early - late) * across[b, 1]
        work[0, a, 0], work[0, a, 1] = real * turns[a, 0] - imag * turns[a, 1], real * turns[a, 1] + imag * turns[a, 0]
    bins = work[_across_rows(fourier.work, fourier.roots, fourier.radices)]
    for band in range(rows // 2):
        spectra[band, 0, channel, 0], spectra[band, 0, channel, 1] = bins[band, 0], bins[band, 1]
    spectra[rows // 2, 0, channel, 0], spectra[rows // 2, 0, channel, 1] = lane(bins[rows // 2, 0], 0), 0


@audio_step
def backward(fourier: Fourier, spectra: View, image: int, channel: int, out: np.ndarray) -> None:
    """Fill `out` with the last samples of the inverse of ``spectra[band, image, channel]``."""
    across, turns, work = lanes(fourier.across_lanes), lanes(fourier.turns), lanes(fourier.work)
    rows, first_lane = turns.shape[0], lanes(fourier.first_lane)[0]
    # The real part of the forward transform of the conjugate, in which each bin stands for its mirror image too.
    for band in range(rows // 2):
        weight = 2 - first_lane * (1 if band == 0 else 0)
        work[0, band, 0] = weight * spectra[band, image, channel, 0]
        work[0, band, 1] = -weight * spectra[band, image, channel, 1]
        work[0, rows - 1 - band, 0] = work[0, rows - 1 - band, 1] = 0
    work[0, rows // 2, 0] = first_lane * spectra[rows // 2, image, channel, 0]
    turned, start = work[_across_rows(fourier.work, fourier.roots, fourier.radices)], rows * WIDTH - len(out)
    scale = np.float32(1 / (rows * WIDTH))
    for a in range(rows):
        real = scale * (turned[a, 0] * turns[a, 0] - turned[a, 1] * turns[a, 1])
        imag = scale * (turned[a, 0] * turns[a, 1] + turned[a, 1] * turns[a, 0])
        for b in range(start // rows + (a < start % rows), WIDTH):
            out[np.uintp(a + rows * b - start)] = total(real * across[b, 0] - imag * across[b, 1])
