"""A real Fourier transform inside kernels, straight to and from tiles.

The libraries' transforms allocate at every call, which an audio callback may not. With sample ``n = a + rows * b`` and
bin ``k = WIDTH * band + lane``, the transform falls into one of length `WIDTH` from b to the lanes, a turn by
``a * lane / size``, and one of length `rows` from a to the bands, which is the same in every lane.
"""

from typing import NamedTuple

import numpy as np

from rtbss.kernels import tiles
from rtbss.kernels.jit import audio_step, inline
from rtbss.kernels.lanes import View, lane, lanes, spread, total
from rtbss.kernels.tiles import WIDTH


class Fourier(NamedTuple):
    """The tables and the working memory for one size, a multiple of ``2 * WIDTH``. Pairs are real and imaginary."""

    across_lanes: np.ndarray
    turns: np.ndarray
    roots: np.ndarray
    radices: np.ndarray
    weights: np.ndarray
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
        mirrored = np.r_[1, np.full(size // 2 - 1, 2), 1, np.zeros(WIDTH - 1)]  # the bins that each one stands for
        return cls(
            tiles.copy(_phasors(np.outer(each_lane, each_lane) / WIDTH)),
            tiles.copy(_phasors(np.outer(np.arange(rows), each_lane) / size)),
            _phasors(np.arange(rows) / rows),
            np.array(radices),
            tiles.tile(mirrored / size),
            tiles.full(0, 2, rows, 2),
        )


def _phasors(cycles: np.ndarray) -> np.ndarray:
    return np.stack([np.cos(2 * np.pi * cycles), -np.sin(2 * np.pi * cycles)], axis=1).astype(np.float32)


@inline
def _turned(point: View, cos: View, sin: View) -> tuple[View, View]:
    return cos * point[0] - sin * point[1], cos * point[1] + sin * point[0]


@inline
def _root(roots: np.ndarray, index: int) -> tuple[View, View]:
    return spread(roots[np.uintp(index), 0]), spread(roots[np.uintp(index), 1])


@audio_step
def _across_rows(work_: np.ndarray, roots: np.ndarray, radices: np.ndarray) -> int:
    """Transform ``work[0]`` along its rows, by Stockham's passes. Returns the half of `work` that has the result."""
    work, rows, done = lanes(work_), len(roots), 1
    for step in range(len(radices)):
        radix, source, target = radices[step], work[step & 1], work[1 - (step & 1)]
        run, apart = rows // (done * radix), rows // radix
        for earlier in range(done):
            turn = earlier * run
            for i in range(run):
                first, out = turn * radix + i, turn + i
                if radix == 4:  # most passes, and its own roots need no products
                    ax, ay = source[first, 0], source[first, 1]
                    bx, by = _turned(source[first + run], *_root(roots, turn))
                    cx, cy = _turned(source[first + 2 * run], *_root(roots, 2 * turn))
                    dx, dy = _turned(source[first + 3 * run], *_root(roots, 3 * turn))
                    ax, ay, cx, cy, bx, by, dx, dy = (
                        ax + cx,
                        ay + cy,
                        ax - cx,
                        ay - cy,
                        bx + dx,
                        by + dy,
                        bx - dx,
                        by - dy,
                    )
                    target[out, 0], target[out, 1] = ax + bx, ay + by
                    target[out + apart, 0], target[out + apart, 1] = cx + dy, cy - dx
                    target[out + 2 * apart, 0], target[out + 2 * apart, 1] = ax - bx, ay - by
                    target[out + 3 * apart, 0], target[out + 3 * apart, 1] = cx - dy, cy + dx
                    continue
                for part in range(radix):
                    real, imag, angle = source[first, 0], source[first, 1], 0
                    for term in range(1, radix):
                        angle += turn + part * apart
                        angle -= rows * (angle >= rows)
                        x, y = _turned(source[first + term * run], *_root(roots, angle))
                        real, imag = real + x, imag + y
                    target[out + part * apart, 0], target[out + part * apart, 1] = real, imag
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
        work[0, a, 0], work[0, a, 1] = _turned(turns[a], real, imag)
    bins = work[_across_rows(fourier.work, fourier.roots, fourier.radices)]
    for band in range(rows // 2):
        spectra[band, 0, channel, 0], spectra[band, 0, channel, 1] = bins[band, 0], bins[band, 1]
    spectra[rows // 2, 0, channel, 0], spectra[rows // 2, 0, channel, 1] = lane(bins[rows // 2, 0], 0), 0


@audio_step
def backward(fourier: Fourier, spectra: View, image: int, channel: int, out: np.ndarray) -> None:
    """Fill `out` with the last samples of the inverse of ``spectra[band, image, channel]``."""
    across, turns, work = lanes(fourier.across_lanes), lanes(fourier.turns), lanes(fourier.work)
    rows, weights = turns.shape[0], lanes(fourier.weights)
    # The real part of the forward transform of the conjugate.
    for band in range(rows // 2 + 1):
        work[0, band, 0] = weights[band] * spectra[band, image, channel, 0]
        work[0, band, 1] = -weights[band] * spectra[band, image, channel, 1]
    for band in range(rows // 2 + 1, rows):
        work[0, band, 0] = work[0, band, 1] = 0
    turned, start = work[_across_rows(fourier.work, fourier.roots, fourier.radices)], rows * WIDTH - len(out)
    whole, rest = divmod(start, rows)
    for a in range(rows):
        real, imag = _turned(turned[a], turns[a, 0], turns[a, 1])
        for b in range(whole + (a < rest), WIDTH):
            out[np.uintp(a + rows * b - start)] = total(real * across[b, 0] - imag * across[b, 1])
