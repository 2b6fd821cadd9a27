"""Where live audio comes from: a device's microphones, or a file at the pace of the outputs or the clock."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

import numpy as np

from rtbss.devices.hosts.streams import Stream, Streams
from rtbss.devices.path.playback import Playback, ring_memory
from rtbss.storage.reading import Recording

UNHEARD_LEAD_SECONDS = 0.2  # a file that nobody hears waits once it is this far ahead, and so loses nothing


class Input(Protocol):
    """Audio that arrives by itself.

    Attributes:
        position: Frames read since the last restart.
        finished: Whether no more will come.
    """

    channels: int
    position: int
    finished: bool

    @property
    def arrived(self) -> int:
        """Frames that have arrived since the last restart."""

    @property
    def stopped(self) -> bool:
        """Whether it went unread for so long that it needs a restart."""

    def read(self, frames: int) -> np.ndarray:
        """A new ``(frames, channels)`` array, which may be shorter than asked."""

    def restart(self) -> None:
        """Go on from now."""


class Capture:
    """Some inputs (from 1) of a running stream."""

    finished = False

    def __init__(self, stream: Stream, channels: Sequence[int]) -> None:
        self._stream, self._numbers, self.channels = stream, channels, len(channels)
        self.restart()

    def restart(self) -> None:
        self._ring = self._stream.record(ring_memory(self._stream.sample_rate, self.channels), self._numbers)
        self.position = 0

    @property
    def arrived(self) -> int:
        return self._ring.done_frames

    @property
    def stopped(self) -> bool:
        return not self._stream.is_running(self._ring)

    def read(self, frames: int) -> np.ndarray:
        block = self._ring.read(frames)
        self.position += len(block)
        return block

    def close(self) -> None:
        self._stream.cancel(self._ring)


class FileInput:
    """A recording that arrives as fast as `playback` plays or, with none, as `clock` runs.

    It is decoded one block ahead, on a thread.
    """

    stopped = False

    def __init__(self, recording: Recording, playback: Playback | None, clock: Callable[[], float]) -> None:
        self.channels, self._rate = recording.channels, recording.sample_rate
        self._playback, self._clock = playback, clock
        self._blocks = recording.blocks()
        self._decoded = next(self._blocks)
        self._decoder = ThreadPoolExecutor(1, "rtbss-file")
        self._ahead = self._decoder.submit(next, self._blocks, None)
        self.position, self.finished = 0, False
        self._began = clock()

    def restart(self) -> None:
        self.position = 0

    @property
    def arrived(self) -> int:
        if self._playback:
            return int(self._playback.played / self._playback.ratio)
        now = self._clock()
        self._began = max(self._began, now - self.position / self._rate - UNHEARD_LEAD_SECONDS)
        return int((now - self._began) * self._rate)

    def read(self, frames: int) -> np.ndarray:
        block, self._decoded = self._decoded[:frames], self._decoded[frames:]
        self.position += len(block)
        if not len(self._decoded):
            if (following := self._ahead.result()) is None:
                self.finished = True
                self._decoder.shutdown()
            else:
                self._decoded, self._ahead = following, self._decoder.submit(next, self._blocks, None)
        return block


def listen(interface: Streams, capture: Capture, frames: int) -> np.ndarray:
    """The next `frames` of `capture`, which is then closed."""
    blocks = []
    while capture.position < frames:
        interface.wait()
        blocks.append(capture.read(min(frames, capture.arrived) - capture.position))
        if capture.stopped:
            raise OSError("the computer stopped for seconds while it was listening; try again")
    capture.close()
    return np.concatenate(blocks)
