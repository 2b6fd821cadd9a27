"""Where live audio comes from: a device's microphones, or a file at the pace of the outputs."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

import numpy as np

from rtbss.devices.interface import Interface, Stream
from rtbss.devices.playback import Playback, ring_memory
from rtbss.storage.reading import Recording

PROBED_CHANNELS = 8
PROBE_SECONDS = 0.4  # longer hears more of a quiet room, and starts later
SIGNAL_FLOOR_DB = -90.0  # under a microphone in a quiet room, over an input with nothing plugged in
SIGNAL_RANGE_DB = 45.0  # microphones in one room lie within this of the loudest
COPY_DB = -80.0  # a real microphone has more than this that the others do not explain


class Input(Protocol):
    """Audio that arrives by itself.

    Attributes:
        position: Frames read since the last restart.
        finished: Whether no more will come.
    """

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
        self._stream, self._channels = stream, channels
        self._action = None
        self.restart()

    def restart(self) -> None:
        self.close()
        self._ring = self._stream.ring(ring_memory(self._stream.sample_rate, len(self._channels)))
        self._action = self._stream.record(self._ring, self._channels)
        self.position = 0

    @property
    def arrived(self) -> int:
        return self._action.done_frames  # type: ignore[attr-defined]

    @property
    def stopped(self) -> bool:
        return not self._stream.is_running(self._action)

    def read(self, frames: int) -> np.ndarray:
        block = np.empty((frames, len(self._channels)), np.float32)
        frames = self._ring.readinto(block)
        self.position += frames
        return block[:frames]

    def close(self) -> None:
        self._stream.cancel(self._action)


class FileInput:
    """A recording that arrives as fast as `playback` plays. It is decoded one block ahead, on a thread."""

    stopped = False

    def __init__(self, recording: Recording, playback: Playback) -> None:
        self._playback = playback
        self._blocks = recording.blocks()
        self._decoded = next(self._blocks)
        self._decoder = ThreadPoolExecutor(1, "rtbss-file")
        self._ahead = self._decoder.submit(next, self._blocks, None)
        self.position, self.finished = 0, False

    def restart(self) -> None:
        self.position = 0

    @property
    def arrived(self) -> int:
        return int(self._playback.played / self._playback.ratio)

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


def channels_with_signal(audio: np.ndarray) -> tuple[int, ...]:
    """The numbers, from 1, of the channels that have a microphone of their own."""
    own = np.nan_to_num(audio.T.astype(np.float64, order="C"), nan=0, posinf=0, neginf=0)
    own -= own.mean(axis=1, keepdims=True)
    levels = own.std(axis=1)
    threshold = max(10 ** (SIGNAL_FLOOR_DB / 20), levels.max() * 10 ** (-SIGNAL_RANGE_DB / 20))
    found = []
    for row, (level, signal) in enumerate(zip(levels, own, strict=True)):
        if level > threshold and signal.std() > level * 10 ** (COPY_DB / 20):
            found.append(row + 1)
            # A sound server fills spare channels with copies and mixes of the real ones.
            own[row + 1 :] -= np.outer(own[row + 1 :] @ signal / (signal @ signal), signal)
    return tuple(found)


def listen(interface: Interface, capture: Capture, frames: int) -> np.ndarray:
    """The next `frames` of `capture`, which is then closed."""
    blocks = []
    while capture.position < frames:
        interface.wait()
        blocks.append(capture.read(min(frames, capture.arrived) - capture.position))
        if capture.stopped:
            raise OSError("the computer stopped for seconds while it was listening; try again")
    capture.close()
    return np.concatenate(blocks)
