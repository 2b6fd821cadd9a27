"""The signature of every 32 ms of some audio, and the moments in which one source sounds alone."""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise

import numpy as np

from rtbss.kernels import tiles
from rtbss.models import covariance
from rtbss.models.whitening import Whitening
from rtbss.sources import voices
from rtbss.sources.onsets import Onsets
from rtbss.sources.signatures import Basis, flat, in_bands

CELL_FRAMES = 2
SEGMENT_CELLS = 16  # judged together, half a second: shorter ones are noisier, longer ones miss short turns
LATER = 3  # cells after which a signature that lasts is no longer the same burst of sound
LEAST_PURITY = 0.75  # lower takes two voices for one, higher finds nobody alone in noise
LEAST_EVIDENCE = 3.0  # of a lasting signature, in standard deviations of chance
LOUDNESS = 0.5  # the power of a cell's energy that weighs it, so that a murmur behind a talker counts little
SOFTEST = 0.25  # of the usual power of those who sound alone, for a sound to be at their level
OVER_NOISE = 4.0  # times the steady noise, which an onset must exceed on top of its own past


@dataclass(frozen=True)
class Cells:
    """Each cell's `deviation` ``(cells, BANDS, entries)``, the sum of its points' signatures, and their `weight`."""

    deviation: np.ndarray
    weight: np.ndarray
    onsets: Onsets
    floor: np.ndarray
    basis: Basis
    start: float

    @classmethod
    def of(cls, onsets: Onsets, floor: np.ndarray, basis: Basis, start: float) -> "Cells":
        """`floor` is the steady noise's power, and `start` the time of the first frame."""
        bands, count = min(len(onsets.plain), len(basis.forward)), onsets.power.shape[1] // CELL_FRAMES
        kept = slice(bands), slice(count * CELL_FRAMES)
        weights = np.maximum(onsets.rise[kept] - OVER_NOISE * floor[:bands] / (onsets.power[kept] + 1e-20), 0)
        weights[0, :, :, :4] = 0  # rumble
        whitened = Whitening(basis.forward, basis.forward).apply(np.ascontiguousarray(onsets.plain[kept]))
        whitened, weights = (each.reshape(bands * count, CELL_FRAMES, *each.shape[2:]) for each in (whitened, weights))
        scatter = covariance.scatter(whitened, weights)
        summed = in_bands(scatter.reshape(bands, count, *scatter.shape[2:]))
        weight = np.einsum("tbii->tb", summed)
        return cls(flat(summed) - weight[..., None] * basis.room, weight, onsets, floor, basis, start)

    def __len__(self) -> int:
        return len(self.weight)

    @property
    def seconds(self) -> float:
        """Of one cell."""
        return CELL_FRAMES * self.onsets.frame_seconds

    @cached_property
    def power(self) -> np.ndarray:
        return self.pooled(self.onsets.power.sum(axis=(0, 2, 3), dtype=np.float64))

    @cached_property
    def cepstra(self) -> np.ndarray:
        """``(cells, CELL_FRAMES, voices.SIZE)``."""
        cepstra = voices.cepstra(tiles.untile(self.onsets.power)[:, :, 0], tiles.untile(self.floor)[:, 0])
        return cepstra[: len(self) * CELL_FRAMES].reshape(len(self), CELL_FRAMES, voices.SIZE)

    def pooled(self, by_frame: np.ndarray) -> np.ndarray:
        """Values along the first axis, summed over each cell's frames."""
        return by_frame[: len(self) * CELL_FRAMES].reshape(len(self), CELL_FRAMES, *by_frame.shape[1:]).sum(axis=1)

    def syllabic(self, shares: np.ndarray, alone: np.ndarray, first: int) -> float:
        """How many cells from `first` on carry on a sound that has these `shares`, at the level of those heard `alone`.

        A word has several. A knock is too short, and a crowd too soft. If nobody is alone, there is no telling.
        """
        if not alone.any():
            return np.inf
        loud = shares * (self.power > SOFTEST * np.median(self.power[alone]))
        earlier = np.convolve(loud, np.arange(LATER + SEGMENT_CELLS // 2) >= LATER)[: len(loud)]
        return float(loud[first:] @ np.minimum(earlier[first:], 1))

    def segments(self, first: int = 0) -> list[slice]:
        """From cell `first` on."""
        starts = range(first, len(self) - SEGMENT_CELLS // 2, SEGMENT_CELLS)
        return [slice(start, min(start + SEGMENT_CELLS, len(self))) for start in starts]

    def solos(self, segments: list[slice]) -> list[slice]:
        """Those in which one source sounds alone, as it does in one next to them unless that is silent."""
        judged = [self._purity(segment) for segment in segments]
        likely = [purity > LEAST_PURITY and evidence > LEAST_EVIDENCE for purity, evidence in judged]
        joined = [
            (likely[i] or likely[i + 1]) and self._purity(slice(one.start, other.stop))[0] > LEAST_PURITY
            for i, (one, other) in enumerate(pairwise(segments))
        ]
        return [one for i, one in enumerate(segments) if likely[i] and any(joined[max(i - 1, 0) : i + 1])]

    def _purity(self, span: slice) -> tuple[float, float]:
        """How much of the likeness of adjacent cells is left between distant ones, and the evidence for that.

        The first is about 1 for one source in any noise, and about 1/K for K that sound at once.
        """
        weight, loudness = self.weight[span], self.power[span] ** LOUDNESS
        scale = (loudness * weight.sum() / (loudness @ weight.sum(axis=1) + 1e-30)).astype(np.float32)[:, None]
        deviation, weight = self.deviation[span].reshape(len(weight), -1) * scale, weight * scale
        products, chances = deviation @ deviation.T, weight @ weight.T
        pairs = _pairs(len(weight))
        sums, chance = pairs @ products.ravel(), pairs @ chances.ravel()
        near, far = sums / (chance + 1e-6)
        channels = self.basis.from_input.shape[1]
        return far / max(near, 1e-6), far * np.sqrt(chance[1]) * channels / 2


@cache
def _pairs(cells: int) -> np.ndarray:
    """``(2, cells²)``: which pairs are adjacent, and which distant."""
    lags = np.abs(np.subtract.outer(np.arange(cells), np.arange(cells))).ravel()
    return np.stack([lags == 1, lags >= LATER]).astype(np.float32)
