"""Audio carried to another clock and sample rate, block by block."""

from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np
import soxr

from rtbss.kernels.jit import kernel
from rtbss.signal.alignment.clock import Clock

TAPS = 32  # trades speed against the top of the band: the error is under -60 dB up to 0.85 of it
PHASES = 4096  # steps between two samples
KAISER_BETA = 7.0
MOST_FRAMES = 1 << 16  # in a block that is given out
WHOLE_FRAME = 1e-4  # a shift so close to whole frames is one, and moves the samples as they are


class Retimer:
    """Gives `frames` frames at `rate_out`. Each is the input at the time that `clock` shows, or else silence."""

    def __init__(self, clock: Clock, rate_in: int, rate_out: int, channels: int, frames: int) -> None:
        self._clock, self._rate, self._frames = clock, rate_out, frames
        self._converter = soxr.ResampleStream(rate_in, rate_out, channels) if rate_in != rate_out else None
        shift = float(clock(0.0)) * rate_out
        self._shift = round(shift) if clock.steady and abs(shift - round(shift)) < WHOLE_FRAME else None
        self._stalls = [(time * rate_out, (time - leap) * rate_out) for time, leap in clock.skips() if leap < 0]
        self._held = np.zeros((0, channels), np.float32)
        self._first = self._done = 0  # the first input frame that is held; the frames given out

    def feed(self, block: np.ndarray) -> Iterator[np.ndarray]:
        """All that can be made once `block` has come."""
        self._hold(block, last=False)
        known = (self._first + len(self._held) - TAPS) / self._rate
        yield from self._until(min(self._frames, int(self._clock.inverse(known) * self._rate)))

    def finish(self) -> Iterator[np.ndarray]:
        """The rest, once the input has ended."""
        self._hold(self._held[:0], last=True)
        yield from self._until(self._frames)

    def all_of(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Feed and finish."""
        for block in blocks:
            yield from self.feed(block)
        yield from self.finish()

    def _hold(self, block: np.ndarray, last: bool) -> None:
        block = np.ascontiguousarray(block, np.float32)
        spent = int(self._clock(self._done / self._rate) * self._rate) - TAPS - self._first
        spent = len(self._held) if self._done == self._frames else min(max(spent, 0), len(self._held))
        converted = self._converter.resample_chunk(block, last) if self._converter else block
        self._held, self._first = np.concatenate([self._held[spent:], converted]), self._first + spent

    def _until(self, end: int) -> Iterator[np.ndarray]:
        while (start := self._done) < end:
            self._done = min(end, start + MOST_FRAMES)
            out = np.zeros((self._done - start, self._held.shape[1]), np.float32)
            if self._shift is None:
                self._interpolate(start, out)
            else:
                place = start + self._shift - self._first
                there = self._held[max(place, 0) : max(place + len(out), 0)]
                out[max(-place, 0) :][: len(there)] = there
            yield out

    def _interpolate(self, start: int, out: np.ndarray) -> None:
        places = self._clock(np.arange(start, start + len(out)) / self._rate) * self._rate - self._first
        _sinc_interpolate(np.pad(self._held.T, ((0, 0), (TAPS, TAPS))).copy(), places + TAPS, _sinc_table(), out)
        for begin, end in self._stalls:  # the input has nothing for these frames
            out[max(0, round(begin) - start) : max(0, round(end) - start)] = 0


@cache
def _sinc_table() -> np.ndarray:
    """``(PHASES + 1, TAPS)``, for places from one sample to the next."""
    distance = np.arange(TAPS) - (TAPS // 2 - 1) - np.linspace(0, 1, PHASES + 1)[:, None]
    window = np.i0(KAISER_BETA * np.sqrt(1 - (2 * distance / TAPS) ** 2)) / np.i0(KAISER_BETA)
    return (np.sinc(distance) * window).astype(np.float32)


@kernel
def _sinc_interpolate(rows: np.ndarray, places: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    for channel in range(len(rows)):
        for frame in range(len(places)):
            whole = int(places[frame])
            first = whole - (TAPS // 2 - 1)
            if 0 <= first <= rows.shape[1] - TAPS:
                samples, weights = rows[channel, first : first + TAPS], int((places[frame] - whole) * PHASES + 0.5)
                total = np.float32(0)
                for tap in range(TAPS):
                    total += samples[tap] * table[weights, tap]
                out[frame, channel] = total
