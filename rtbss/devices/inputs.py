"""Where live audio comes from: a device's microphones, or a file at the pace of the outputs or the clock."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

import numpy as np

from rtbss.devices.playback import Playback, ring_memory
from rtbss.devices.streams import Stream, Streams
from rtbss.signal.bad_samples import without_bad_samples
from rtbss.signal.channels import Channels
from rtbss.storage.reading import Recording

PROBED_CHANNELS = 8
PROBE_SECONDS = 0.4  # longer hears more of a quiet room, and starts later
UNHEARD_LEAD_SECONDS = 0.2  # a file that nobody hears waits once it is this far ahead, and so loses nothing
EMPTY_SOCKET_DB = -90.0  # under a microphone in a quiet room, over an input with nothing plugged in
MIX_DB = -80.0  # a real microphone has more than this that the others do not explain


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


def channels_with_signal(audio: np.ndarray, sample_rate: int) -> tuple[int, ...]:
    """The numbers, from 1, of the channels that have a microphone of their own.

    They are those that a fit would keep, less what only a device delivers: the hiss of an empty socket, and the
    mixes with which a sound server fills spare channels.
    """
    audio = without_bad_samples(audio.astype(np.float32))[0]
    channels = Channels.of(audio, sample_rate)
    if not len(channels.kept):
        return ()
    signals = channels.reduce(audio).astype(np.float64)
    found: list[int] = []
    for column, channel in enumerate(channels.kept):
        signal = signals[:, column]
        own = signal - signals[:, found] @ np.linalg.lstsq(signals[:, found], signal)[0]
        level = signal.std() * channels.gains[channel] * channels.level
        if level > 10 ** (EMPTY_SOCKET_DB / 20) and own.std() > signal.std() * 10 ** (MIX_DB / 20):
            found.append(column)
    return tuple(int(channel) + 1 for channel in channels.kept[found])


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
