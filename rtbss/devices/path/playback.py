"""Sending audio to the outputs at a fixed delay, and never past full scale.

A ring that had run empty and was refilled would come back at another latency. So this
ring is kept looking full, of silence, and each frame is stored at the place where it is due. Audio that comes
late is dropped, the device plays the silence, and what follows is on time again.
"""

from collections.abc import Sequence

import numpy as np

from rtbss.devices.hosts.streams import Stream
from rtbss.devices.path.drift import Resampler
from rtbss.kernels.jit import audio_kernel

RING_SECONDS = 4.0  # the longest stall that the rings outlast; costs memory
CEILING = 0.99  # of full scale
LIMITER_HOLD_SECONDS = 0.03  # over a bass note's period, so that the gain does not follow its waveform
LIMITER_RISE_SECONDS = 0.05  # from silence to unity; also the fade-in after a dropout


def ring_memory(sample_rate: int, channels: int) -> np.ndarray:
    """Silence for a ring, whose length must be a power of two."""
    frames = 1 << (round(RING_SECONDS * sample_rate) - 1).bit_length()
    return np.full((frames, channels), 0, np.float32)  # unlike np.zeros, leaves no page fault to the callback


@audio_kernel
def store_limited(audio: np.ndarray, ring: np.ndarray, position: int, limiter: np.ndarray, rate: int) -> None:
    """Store `audio` from `position` on. `limiter` is ``(channels, 2)``: the gain, and frames left to hold."""
    rise, hold = 1 / (LIMITER_RISE_SECONDS * rate), LIMITER_HOLD_SECONDS * rate
    for channel in range(audio.shape[1]):
        gain, held = limiter[channel, 0], limiter[channel, 1]
        for frame in range(len(audio)):
            sample = audio[frame, channel] if np.isfinite(audio[frame, channel]) else 0.0
            if held > 0:
                held -= 1
            else:
                gain = min(1.0, gain + rise)
            if abs(sample) * gain > CEILING:
                gain, held = CEILING / abs(sample), hold
            ring[(position + frame) & (len(ring) - 1), channel] = sample * gain
        limiter[channel, 0], limiter[channel, 1] = gain, held


class Playback:
    """Some outputs (from 1) of a running stream, fed with audio at `sample_rate`.

    Attributes:
        position: Where the next frame goes, counted like `played`.
        ratio: Frames out for each frame in, if both clocks are right.
        resampler: Present if the rates differ, or `drifts` says that the clocks may.
    """

    def __init__(self, stream: Stream, channels: Sequence[int], sample_rate: int, drifts: bool) -> None:
        self.stream, self._channels = stream, channels
        self.ratio = stream.sample_rate / sample_rate
        self.resampler = Resampler(len(channels), self.ratio) if drifts or self.ratio != 1 else None
        self._limiter = np.tile([1.0, 0.0], (len(channels), 1))
        self.restart()

    def restart(self) -> None:
        self._memory = ring_memory(self.stream.sample_rate, len(self._channels))
        self._ring = self.stream.play(self._memory, self._channels)
        self.position = self._recycled = 0

    @property
    def played(self) -> int:
        """Frames that the device has taken since the last restart."""
        return self._ring.done_frames

    @property
    def stopped(self) -> bool:
        """Whether it went without `recycle` for so long that it needs a restart."""
        return not self.stream.is_running(self._ring)

    def write(self, audio: np.ndarray) -> int:
        """Store float32 ``(frames, channels)``, and return how many output frames came too late."""
        if self.resampler:
            audio = self.resampler.process(audio)
        late = min(max(self.played - self.position, 0), len(audio))
        if late:
            self.fade_in()
        store_limited(audio[late:], self._memory, self.position + late, self._limiter, self.stream.sample_rate)
        self.position += len(audio)
        return late

    def skip(self, frames: int) -> None:
        """Leave silence in place of `frames` of input."""
        self.position += round(frames * self.ratio)
        self.fade_in()

    def fade_in(self) -> None:
        """Bring what is written next up from silence."""
        self._limiter[:] = 0

    def recycle(self) -> None:
        """Silence what has been played, and hand it back to the device. Call a few times a second."""
        frames = self.played - self._recycled
        start = self._recycled % len(self._memory)
        self._memory[start : start + frames] = 0
        self._memory[: max(start + frames - len(self._memory), 0)] = 0
        self._ring.advance(frames)
        self._recycled += frames

    def close(self) -> None:
        self.stream.cancel(self._ring)


def warm_up() -> None:
    """Load or compile the kernels on the way out."""
    silence = np.zeros((1, 1), np.float32)
    store_limited(Resampler(1, 1.0).process(silence), silence, 0, np.zeros((1, 2)), 48_000)
