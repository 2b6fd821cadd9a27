"""Predicts a source's low harmonics from its higher ones, as the ear hears a missing fundamental."""

import numpy as np
import scipy.fft

from rtbss.kernels import tiles
from rtbss.kernels.blur import blur
from rtbss.kernels.cores import share_rows
from rtbss.transforms.grid import Grid

HEARD_HZ = 600.0, 2800.0  # high enough to be labelled well, low enough to hold clear harmonics
SLOPE_HZ, SLOPE_REMOVED, LEAST_KEPT = (80.0, 0.7, 0.1)  # removing more leaves peaks alone, and more chance in them


def missing_harmonics(spectra: np.ndarray, responsibility: np.ndarray, grid: Grid) -> np.ndarray:
    """Where each source should sound in the low bands of `grid`, judged from its middle frequencies alone.

    The envelope of a few harmonics beats at their fundamental, so its spectrum peaks at the low harmonics.
    """
    first, last = (round(hz / grid.bin_hz) for hz in HEARD_HZ)
    bands, reach, (frames, sources) = grid.bands, tiles.bands(last), responsibility.shape[1:3]
    size = scipy.fft.next_fast_len(max(last - first, bands * tiles.WIDTH) + bands * tiles.WIDTH, real=True)
    level = tiles.empty(bands, frames, sources)

    def envelope_spectra(start: int, stop: int) -> None:
        mixture = spectra[:reach, start:stop, :1]
        heard = (mixture[:, :, :, 0] + 1j * mixture[:, :, :, 1]) * responsibility[:reach, start:stop]
        heard = heard.transpose(1, 2, 0, 3).reshape(stop - start, sources, reach * tiles.WIDTH)[..., first:last]
        beats = np.abs(scipy.fft.rfft(np.abs(scipy.fft.ifft(heard, size)))[..., : bands * tiles.WIDTH]) + 1e-12
        level[:, start:stop] = beats.reshape(stop - start, sources, bands, tiles.WIDTH).transpose(2, 0, 1, 3)

    share_rows(frames, envelope_spectra)
    # Only the peaks tell of harmonics. The slope under them is the envelope's own rise and fall.
    peaks = np.maximum(level - SLOPE_REMOVED * blur(level, 0, SLOPE_HZ / grid.bin_hz), LEAST_KEPT * level)
    return peaks / peaks.mean(axis=(0, 1, 3), keepdims=True)
