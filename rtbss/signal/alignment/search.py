"""Where two tracks share sound, however far apart they started.

Some probes of the first are slid along the whole of the second, by the rise and fall of their bands. That is blind to
level, and cheap. The waveforms then confirm or reject each match.
"""

from collections.abc import Sequence

import numpy as np
from scipy import fft

from rtbss.signal.alignment import lags
from rtbss.signal.alignment.guide import GUIDE_RATE, Guide, windows
from rtbss.signal.alignment.lags import Anchor

WINDOW, HOP = 256, 128
BAND_EDGES = np.unique(np.geomspace(4, 120, 20).astype(int))  # in bins
PROBE = lags.BATCH * lags.HOP // HOP  # in hops
MOST_PROBES = 48  # trades the shortest overlap that is found against time, which it keeps linear
BLOCK = 8192  # hops of the second track at a time
CELL = 128  # hops that give one match
MATCHES = 2  # of each probe, that the waveforms are asked about
NEAR_SECONDS, NEAR_BONUS = 30, 0.25  # of two like matches, as in a loop, the one nearer to the guess wins
SAME_SECONDS, MOST_DRIFT = 0.1, 500e-6  # how far apart the lags of one alignment can be


def find_anchors(first: Guide, second: Guide, guesses: Sequence[float]) -> list[Anchor]:
    """Confirmed lags, the most trusted first. The `guesses` are tried before any search."""
    room = max(0, len(first) // HOP - PROBE)
    starts = HOP * np.linspace(0, room, min(MOST_PROBES, 1 + -(-2 * room // PROBE))).astype(int)

    def confirmed(start: int, candidates: Sequence[float]) -> Anchor | None:
        return next(filter(None, (lags.agreed(lags.measure(first, second, start, lag)) for lag in candidates)), None)

    anchors = [confirmed(start, guesses) for start in starts]
    if open_probes := [number for number, anchor in enumerate(anchors) if not anchor]:
        for number, matches in zip(open_probes, _matches(first, second, starts[open_probes], guesses[0]), strict=True):
            anchors[number] = confirmed(starts[number], matches)
    found = [anchor for anchor in anchors if anchor]

    def trust(anchor: Anchor) -> tuple[int, int]:
        alike = (a for a in found if abs(a.lag - anchor.lag) < SAME_SECONDS + MOST_DRIFT * abs(a.time - anchor.time))
        return sum(other.support for other in alike), anchor.support

    return sorted(found, key=trust, reverse=True)


def _matches(first: Guide, second: Guide, starts: np.ndarray, guess: float) -> list[list[float]]:
    """The likeliest lags of the probes that begin at these frames."""
    probes = [fft.rfft(_changes(first, start, PROBE), BLOCK).conj() for start in starts]
    heights, places = [], []
    for begin in range(-PROBE, len(second) // HOP, BLOCK - PROBE):
        block = fft.rfft(_changes(second, begin * HOP, min(BLOCK, len(second) // HOP - begin)), BLOCK)
        fits = fft.irfft([(probe * block).sum(axis=0) for probe in probes])[:, : BLOCK - PROBE]
        cells = fits.reshape(len(probes), -1, CELL)
        heights.append(cells.max(axis=-1))
        places.append(begin + cells.argmax(axis=-1) + CELL * np.arange(cells.shape[1]))
    found = (np.hstack(places) * HOP - starts[:, None]) / GUIDE_RATE
    scores = np.hstack(heights) * (1 + NEAR_BONUS / (1 + np.abs(found - guess) / NEAR_SECONDS))
    return np.take_along_axis(found, np.argsort(-scores)[:, :MATCHES], axis=1).tolist()


def _changes(guide: Guide, start: int, hops: int) -> np.ndarray:
    """``(bands, hops)``: how each band's level changes, limited so that faint bleed counts as much as a close voice."""
    powers = np.abs(fft.rfft(windows(guide, start, hops + 2, WINDOW, HOP))) ** 2
    levels = np.log(np.add.reduceat(powers, BAND_EDGES, axis=-1)[..., :-1] + np.float32(1e-30))
    return np.tanh(levels[2:] - levels[:-2]).sum(axis=1).T
