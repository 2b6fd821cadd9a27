"""How much of a recording each stem holds, and when it sounds."""

from collections.abc import Iterable, Sequence

import numpy as np

from rtbss.signal.levels import SHORTEST_PAUSE_SECONDS, rank_microphones, sounds

CELL_SECONDS = 0.05  # trades the precision of an interval against steadiness
MAX_CELLS = 1 << 17  # beyond this (1.8 hours) cells merge in pairs, which trades precision for memory
SHORTEST_SOUND_SECONDS = 0.15  # trades short words against clicks
BANG_SECONDS = 0.5  # the loudest moments, up to this long in all, do not set a stem's usual level
LEVEL_SECONDS = 10  # over which a stream's peak level falls to 1/e

Intervals = list[tuple[float, float]]


def bridged(intervals: Iterable[Sequence[float]]) -> Intervals:
    """In order, with those that overlap or have only a short pause between them as one."""
    joined: Intervals = []
    for start, end in sorted(map(tuple, intervals)):
        if joined and round(start - joined[-1][1], 3) < SHORTEST_PAUSE_SECONDS:
            start, earlier_end = joined.pop()
            end = max(end, earlier_end)
        joined.append((start, end))
    return joined


class ActivityMeter:
    """Measures consecutive blocks of any size, in bounded memory. No result depends on the overall level."""

    def __init__(self, sources: int, channels: int, sample_rate: int) -> None:
        self.frames = 0
        self._rate = sample_rate
        self._cell_frames = max(1, round(CELL_SECONDS * sample_rate))
        self._cells = np.zeros((sources, MAX_CELLS))
        self._sums = np.zeros((sources + 1, channels))
        self._squares = np.zeros((sources + 1, channels))

    def add(self, stems: np.ndarray, background: np.ndarray) -> None:
        """Take in ``(sources, frames, channels)`` and ``(frames, channels)``."""
        frames = len(background)
        if not frames:
            return
        while self.frames + frames > MAX_CELLS * self._cell_frames:
            merged = self._cells[:, ::2] + self._cells[:, 1::2]
            self._cells = np.hstack([merged, np.zeros_like(merged)])
            self._cell_frames *= 2
        first, offset = divmod(self.frames, self._cell_frames)
        edges = np.arange(-offset, frames, self._cell_frames).clip(0)
        for row, audio in enumerate([*stems, background]):
            planar = np.array(audio.T, np.float64, order="C")
            self._sums[row] += planar.sum(axis=1)
            energy = np.add.reduceat(np.square(planar, out=planar), edges, axis=1)
            self._squares[row] += energy.sum(axis=1)
            if row < len(stems):
                self._cells[row, first : first + len(edges)] += energy.sum(axis=0)
        self.frames += frames

    def shares(self) -> np.ndarray:
        """Each stem's part of the energy, then the background's. They add up to 1, or are 0 in silence."""
        energy = self._energy().sum(axis=1)
        return energy / (energy.sum() or 1)

    def strongest_microphones(self) -> np.ndarray:
        """For each stem, then the background: channel 0, unless another is over 3 dB louder."""
        return rank_microphones(self._energy())[:, 0]

    def intervals(self) -> list[Intervals]:
        """For each stem, the ``(start, end)`` of each stretch in which it sounds, in seconds."""
        cells = self._cells[:, : -(-self.frames // self._cell_frames)]
        usual = np.array([self._usual_level(energy) for energy in cells])
        return [self._stretches(sounding) for sounding in sounds(cells, usual[:, None])]

    def _energy(self) -> np.ndarray:
        """By row and channel, without any DC offset, which nobody hears."""
        return np.maximum(self._squares - self._sums**2 / max(self.frames, 1), 0)

    def _usual_level(self, energy: np.ndarray) -> float:
        """The level under which half of the energy lies. Unlike a quantile, it suits a rare talker too."""
        ordered = np.sort(energy[energy > 0])
        if not len(ordered):
            return np.inf
        bang = min(round(BANG_SECONDS * self._rate / self._cell_frames), len(ordered) // 4)
        ordered = np.minimum(ordered, ordered[-1 - bang])
        return ordered[np.searchsorted(ordered.cumsum(), ordered.sum() / 2)]

    def _stretches(self, sounding: np.ndarray) -> Intervals:
        edges = np.flatnonzero(np.diff(sounding, prepend=False, append=False))
        joined = bridged((np.minimum(edges * self._cell_frames, self.frames) / self._rate).reshape(-1, 2).tolist())
        shortest = min(SHORTEST_SOUND_SECONDS, self.frames / self._rate / 2)
        return [(start, end) for start, end in joined if round(end - start, 6) >= shortest]


class ActivityFollower:
    """Says, hop by hop, which of a stream's stems sound."""

    def __init__(self, sources: int, hop_seconds: float) -> None:
        self._seconds, self._peaks, self._quiet_seconds = hop_seconds, np.zeros(sources), np.full(sources, np.inf)

    def step(self, stems: np.ndarray) -> np.ndarray:
        """Take in one hop, with the sources on the first of three axes."""
        energy = np.square(stems, dtype=np.float64).sum(axis=(1, 2))
        self._peaks = np.maximum(self._peaks * np.exp(-self._seconds / LEVEL_SECONDS), energy)
        heard = sounds(energy, self._peaks, settled=False)
        self._quiet_seconds = np.where(heard, 0, self._quiet_seconds + self._seconds)
        return self._quiet_seconds < SHORTEST_PAUSE_SECONDS
