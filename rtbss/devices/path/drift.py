"""Following an output whose clock is not the input's: a resampler, and the loop that steers it."""

import math

import numpy as np

from rtbss.kernels.jit import kernel

TAPS = 48  # more widen the flat band; half of them are latency
PHASES = 256  # fractional delays in the table, with straight lines between
KAISER_BETA = 8.0  # stop band about 80 dB down
CUTOFF = 0.95  # of the lower Nyquist frequency
LOOP_RADIANS_PER_SECOND = 0.15  # higher holds the latency tighter; lower holds the pitch steadier
MAX_CORRECTION = 0.002  # 3.5 cents: far more than real clocks differ, and too little to hear


@kernel
def interpolate(audio: np.ndarray, table: np.ndarray, start: float, step: float, out: np.ndarray) -> None:
    """Read ``(channels, frames)`` audio at `start`, `start + step`, ... into ``(frames, channels)``."""
    for frame in range(len(out)):
        place = start + frame * step
        whole = int(place)
        phase = (place - whole) * PHASES
        row = min(int(phase), PHASES - 1)
        below, above, blend = table[row], table[row + 1], np.float32(phase - row)
        for channel in range(len(audio)):
            samples = audio[channel, whole:]
            total = np.float32(0)
            for tap in range(len(below)):
                total += samples[tap] * (below[tap] + blend * (above[tap] - below[tap]))
            out[frame, channel] = total


class Resampler:
    """Windowed-sinc resampling whose ratio may change between blocks, with no buffering beyond its taps.

    Attributes:
        ratio: Frames out for each frame in.
        delay: In input frames.
    """

    def __init__(self, channels: int, ratio: float) -> None:
        self.ratio = ratio
        self.delay = math.ceil(TAPS / 2 / min(ratio, 1))
        band = CUTOFF * min(ratio, 1)
        offsets = np.arange(1 - self.delay, 1 + self.delay) - np.linspace(0, 1, PHASES + 1)[:, None]
        table = np.sinc(band * offsets) * np.i0(KAISER_BETA * np.sqrt(1 - (offsets / self.delay) ** 2))
        self._table = (table / table.sum(axis=1, keepdims=True)).astype(np.float32)
        self._past = np.zeros((channels, 2 * self.delay), np.float32)
        self._start = 1.0

    def process(self, audio: np.ndarray) -> np.ndarray:
        """Float32 ``(frames, channels)`` in, and about ``frames * ratio`` out."""
        kept = self._past.shape[1]
        planar = np.empty((audio.shape[1], kept + len(audio)), np.float32)
        planar[:, :kept], planar[:, kept:] = self._past, audio.T
        step = 1 / self.ratio
        # Half a frame short of the end, so that rounding cannot carry a tap past it.
        frames = max(0, math.ceil((len(audio) + 0.5 - self._start) / step))
        out = np.empty((frames, audio.shape[1]), np.float32)
        interpolate(planar, self._table, self._start, step, out)
        self._start += frames * step - len(audio)
        self._past = planar[:, -kept:]
        return out


class DriftLoop:
    """A critically damped proportional-integral loop from the delay's error to a rate correction.

    Attributes:
        drift: How much faster the output's clock runs, as a fraction.
    """

    def __init__(self) -> None:
        self.drift = 0.0

    def correction(self, excess_seconds: float, elapsed_seconds: float) -> float:
        """The factor for the resampling ratio, given by how much the delay was too long."""
        self.drift = _limited(self.drift - LOOP_RADIANS_PER_SECOND**2 * excess_seconds * elapsed_seconds)
        return 1 + _limited(self.drift - 2 * LOOP_RADIANS_PER_SECOND * excess_seconds)


def _limited(correction: float) -> float:
    return min(max(correction, -MAX_CORRECTION), MAX_CORRECTION)
