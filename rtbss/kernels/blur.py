"""Smoothing over neighbouring frames and bins."""

from functools import cache

import numpy as np

from rtbss.kernels import tiles
from rtbss.kernels.cores import share_rows
from rtbss.kernels.jit import inline, kernel
from rtbss.kernels.lanes import View, lane, lanes, scratch, shifted, spread

_RUN = 16  # frames that are taken through all bands together


@cache
def gaussian(width: float) -> np.ndarray:
    """Taps of standard deviation `width` that sum to one, and reach no further than one band."""
    reach = min(round(2 * width), tiles.WIDTH)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / max(width, 1e-9)) ** 2)
    return (taps / taps.sum()).astype(np.float32)


def blur(values: np.ndarray, frames: float, bins: float) -> np.ndarray:
    """A Gaussian blur of ``(bands, frames, classes, WIDTH)``, with these standard deviations."""
    out = tiles.empty(*values.shape[:-1])
    share_rows(values.shape[1], _blur, values, gaussian(frames), gaussian(bins), out)
    return out


@inline
def extend(row: View) -> None:
    """Fill the spare band at each end of a row with the bin next to it."""
    last = row.shape[0] - 1
    row[0], row[last] = lane(row[1], 0), lane(row[last - 1], tiles.WIDTH - 1)


@inline
def across_bins(row: View, band: int, taps: np.ndarray) -> View:
    """One band of a row of bands, filtered along frequency by symmetric `taps`. The bands on both sides must exist."""
    reach = len(taps) // 2
    result = taps[reach] * row[band]
    for bins in range(1, reach + 1):
        result += taps[reach + bins] * (shifted(row, band, bins) + shifted(row, band, -bins))
    return result


@kernel
def _blur(
    start: int, stop: int, values_: np.ndarray, in_time: np.ndarray, in_bins: np.ndarray, out_: np.ndarray
) -> None:
    values, out = lanes(values_), lanes(out_)
    (bands, frames, classes), reach = values.shape, len(in_time) // 2
    rows = scratch((_RUN, classes, 3))  # a band between its two neighbours, all smoothed in time
    for first in range(start, stop, _RUN):
        for band in range(-1, bands):
            for frame in range(first, min(first + _RUN, stop)):
                for k in range(classes):
                    row, above = rows[frame - first, k], spread(0)
                    if band + 1 == bands:
                        above = spread(lane(row[2], tiles.WIDTH - 1))
                    else:
                        for tap in range(len(in_time)):
                            above += in_time[tap] * values[band + 1, min(max(frame + tap - reach, 0), frames - 1), k]
                    row[0], row[1], row[2] = row[1], row[2] if band >= 0 else spread(lane(above, 0)), above
            for frame in range(first, min(first + _RUN, stop) if band >= 0 else first):
                for k in range(classes):
                    out[band, frame, k] = across_bins(rows[frame - first, k], 1, in_bins)
