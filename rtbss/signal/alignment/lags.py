"""By how much one track lags another, second by second: the peaks of GCC-PHAT (Knapp and Carter, 1976).

A lag is the difference of the clocks plus that of the paths from whoever speaks to the two microphones.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.ndimage import maximum_filter1d, median_filter

from rtbss.signal.alignment.guide import GUIDE_RATE, Guide, windows

WINDOW, HOP = 8192, 4096  # trades faint sound against the smear of a fast drift
REACH = 2048  # how far from the expected lag one is looked for
LEAP_SECONDS = REACH / GUIDE_RATE / 2
BATCH = 24  # windows that are measured around one expected lag
BAND_HZ = 60, 200, 2800, 3800  # the corners of the band that counts
CLEAR, FAINT = 5.5, 3.8  # a window's highest peak, and its others, over the correlation's RMS; chance reaches about 4
ALONE = 1.4  # times the peaks in most eighths of the reach: a buzz or a held note has as high ones everywhere
PEAKS, PEAK_WIDTH = 8, 7  # in a window. A cardioid often hears more of an echo than of the voice itself
HUM_BINS, HUM_NEPERS = 51, 0.7  # a line stands this far over the bins around it, all through a batch
AGREEING = 4  # windows with one lag that show shared sound; two clicks can make two
AGREEMENT_SECONDS = 0.001, 0.0004  # how close their lags are, and how much more for each second between them

_BAND = np.interp(fft.rfftfreq(WINDOW, 1 / GUIDE_RATE), BAND_HZ, [0, 1, 1, 0]).astype(np.float32)


class Lags(NamedTuple):
    """What sounds at `times` in the first track does so `lags` seconds later in the second. `heights` have a sign."""

    times: np.ndarray
    lags: np.ndarray
    heights: np.ndarray

    def where(self, chosen: np.ndarray) -> "Lags":
        return Lags(*(values[chosen] for values in self))


class Anchor(NamedTuple):
    """A lag on which `support` windows around `time` agree."""

    time: float
    lag: float
    support: int


def measure(first: Guide, second: Guide, start: int, lag: float) -> Lags:
    """The clear peaks near `lag`, in a batch of windows from frame `start`. Each is that of the best two channels."""
    shift = round(lag * GUIDE_RATE)
    if not -BATCH * HOP < start + shift < len(second):
        return Lags(*np.zeros((3, 0)))
    ours, theirs = _phases(first, start).conj() * _BAND, _phases(second, start + shift)
    circular = fft.irfft(ours[:, :, None] * theirs[:, None]).reshape(BATCH, -1, WINDOW)
    near = np.concatenate([circular[..., -REACH:], circular[..., :REACH]], axis=-1)
    tops = np.sort(np.abs(near).reshape(BATCH, -1, 8, REACH // 4).max(axis=-1))
    heights = tops[..., -1] / (near.std(axis=-1) + 1e-20) * (tops[..., -1] > ALONE * tops[..., -5])
    [clear] = np.nonzero(heights.max(axis=1) > CLEAR)
    best = near[clear, heights[clear].argmax(axis=1)]
    return _peaks(best, (start + clear * HOP + WINDOW / 2) / GUIDE_RATE, shift - REACH)


def _peaks(correlations: np.ndarray, times: np.ndarray, first_lag: int) -> Lags:
    heights = np.abs(correlations) / correlations.std(axis=1, keepdims=True)
    heights *= heights == maximum_filter1d(heights, PEAK_WIDTH)
    heights[:, [0, -1]] = 0
    places = np.argpartition(-heights, PEAKS, axis=1)[:, :PEAKS]
    rows, ranks = np.nonzero(np.take_along_axis(heights, places, axis=1) > FAINT)
    places = places[rows, ranks]
    before, top, after = (correlations[rows, places + step].astype(float) for step in (-1, 0, 1))
    between = (before - after) / (2 * (before - 2 * top + after) + 1e-20)
    return Lags(times[rows], (first_lag + places + between) / GUIDE_RATE, heights[rows, places] * np.sign(top))


def agreed(found: Lags) -> Anchor | None:
    """The lag that most windows share, if enough do."""
    found = found.where(np.abs(found.heights) > CLEAR)
    apart = np.abs(found.times[:, None] - found.times)
    close = np.abs(found.lags[:, None] - found.lags) < AGREEMENT_SECONDS[0] + AGREEMENT_SECONDS[1] * apart
    support = (close @ (found.times[:, None] == np.unique(found.times))).sum(axis=1)
    if support.max(initial=0) < AGREEING:
        return None
    best = support.argmax()
    return Anchor(float(found.times[best]), float(found.lags[best]), int(support[best]))


def follow(first: Guide, second: Guide, anchors: Sequence[Anchor]) -> Lags:
    """The lags throughout, outwards from the first anchor. Where the trail is lost, the nearest others are tried."""
    starts = np.arange(-HOP, len(first), BATCH * HOP)
    middle = int(np.searchsorted(starts, anchors[0].time * GUIDE_RATE)) - 1
    batches = []
    for way, step in ((starts[max(middle, 0) :], BATCH * HOP), (starts[: max(middle, 0)][::-1], -BATCH * HOP)):
        lag = anchors[0].lag
        for start in way:
            for expected in (lag, *_other_lags(anchors, start / GUIDE_RATE, lag)):
                anchor = agreed(found := measure(first, second, start, expected))
                if anchor or expected == lag:
                    batches.append(found)
                if anchor:
                    if abs(anchor.lag - lag) > LEAP_SECONDS:  # the skip may lie in the batch before
                        batches += (measure(first, second, each, anchor.lag) for each in (start - step, start))
                    lag = anchor.lag
                    break
    found = Lags(*map(np.concatenate, zip(*batches, strict=True)))
    _, once = np.unique([found.times, np.round(found.lags * GUIDE_RATE / 2)], axis=1, return_index=True)
    return found.where(once)


def _other_lags(anchors: Sequence[Anchor], time: float, lag: float) -> list[float]:
    before = max((anchor for anchor in anchors if anchor.time < time), default=None)
    after = min((anchor for anchor in anchors if anchor.time >= time), default=None)
    return [each.lag for each in (before, after) if each and abs(each.lag - lag) > LEAP_SECONDS]


def _phases(guide: Guide, start: int) -> np.ndarray:
    """``(windows, channels, bins)``, without the lines of a hum, which fits itself at every period."""
    spectra = fft.rfft(windows(guide, start, BATCH, WINDOW, HOP))
    sizes = np.abs(spectra) + np.float32(1e-20)
    usual = np.log(sizes).mean(axis=0)
    around = np.array([median_filter(channel, HUM_BINS) for channel in usual])
    return spectra * (~maximum_filter1d(usual > around + HUM_NEPERS, 3) / sizes)
