"""What runs in a driver's or a sound server's callback: compiled, with no Python, allocation or lock.

It fills one ring from the inputs, plays another, and calls a `Processor`; each only if it has been given one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rtbss.devices.hosts.stopwatch import Stopwatch
from rtbss.kernels.jit import audio_step
from rtbss.kernels.native import Mailbox, Slot, call, observe, publish, shared_number, take

CHUNK = 1024  # the most frames that are handled at once; a longer period takes several rounds


def unrolled(ring: np.ndarray, start: int, frames: int) -> np.ndarray:
    """A copy of up to one lap of a ring ``(..., frames, channels)``, from frame `start` of the stream on."""
    end = (start := start % ring.shape[-2]) + frames
    return np.concatenate([ring[..., start:end, :], ring[..., : max(end - ring.shape[-2], 0), :]], axis=-2)


class Ring(NamedTuple):
    """Float32 ``(frames, channels)`` between Python and the callback, which has `ended` for good if it caught up."""

    memory: np.ndarray
    by_python: np.ndarray
    by_callback: np.ndarray
    ended: np.ndarray

    @classmethod
    def over(cls, memory: np.ndarray) -> "Ring":
        if memory.dtype != np.float32 or memory.ndim != 2 or not memory.flags.c_contiguous:
            raise TypeError("a ring needs C-contiguous float32 (frames, channels)")
        return cls(memory, shared_number(), shared_number(), shared_number(not len(memory)))

    @property
    def done_frames(self) -> int:
        """That the callback has recorded or played."""
        return observe(self.by_callback)

    def advance(self, frames: int) -> None:
        """Hand this many frames to the callback."""
        publish(self.by_python, int(self.by_python[0]) + frames)

    def read(self, frames: int) -> np.ndarray:
        """The next frames that were recorded, up to this many."""
        start = int(self.by_python[0])
        block = unrolled(self.memory, start, min(frames, self.done_frames - start))
        self.advance(len(block))
        return block


class Processor(NamedTuple):
    """A C `function` of `state` and a number of frames, which reads `Wiring.inputs` and adds to `Wiring.outputs`."""

    function: int = 0
    state: int = 0


class _Work(NamedTuple):
    recorded: Ring
    recorded_columns: np.ndarray
    played: Ring
    played_columns: np.ndarray
    processor: Processor


class Wiring(NamedTuple):
    """The callback's state. A host fills `inputs`, calls `serve`, empties `outputs`, and keeps the counts."""

    work: Slot
    inputs: np.ndarray
    outputs: np.ndarray
    watch: Stopwatch
    period: np.ndarray
    xruns: np.ndarray


class Callback:
    """Python's end. One thread at a time may use it, and it must outlive the host's last call."""

    def __init__(self, sample_rate: int) -> None:
        self.sample_rate = sample_rate
        self._idle, columns = Ring.over(np.zeros((0, 0), np.float32)), columns_of([])
        self._work = _Work(self._idle, columns, self._idle, columns, Processor())
        self._mailbox = Mailbox(self._work)
        self._owner: object = None

    def wire(self, inputs: int, outputs: int) -> None:
        """Make `wiring`, for a host that is about to start."""
        heard, played = (np.full((CHUNK, channels), 0, np.float32) for channels in (inputs, outputs))
        self.wiring = Wiring(
            self._mailbox.slot, heard, played, Stopwatch.at(self.sample_rate), shared_number(), shared_number()
        )

    def record(self, memory: np.ndarray, channels: Sequence[int]) -> Ring:
        """Fill `memory` from these inputs (from 1), round and round, until it is full of what was not read."""
        ring = Ring.over(memory)
        self._change(recorded=ring, recorded_columns=_checked(channels, ring, self.wiring.inputs))
        return ring

    def play(self, memory: np.ndarray, channels: Sequence[int]) -> Ring:
        """Play all of `memory` on these outputs (from 1), and then as much as the ring is advanced by."""
        ring = Ring.over(memory)
        ring.advance(len(memory))
        self._change(played=ring, played_columns=_checked(channels, ring, self.wiring.outputs))
        return ring

    def process(self, processor: Processor, owner: object) -> None:
        """`owner` holds the processor's memory, and is kept for as long as the callback may use that."""
        self._owner = owner
        self._change(processor=processor)

    def is_running(self, ring: Ring | None) -> bool:
        return any(ring is each and not observe(each.ended) for each in (self._work.recorded, self._work.played))

    def cancel(self, ring: Ring | None) -> None:
        self._change(**{name: self._idle for name in ("recorded", "played") if getattr(self._work, name) is ring})

    def _change(self, **parts: object) -> None:
        self._work = self._work._replace(**parts)  # type: ignore[arg-type]
        self._mailbox.post(self._work, self._owner)


def columns_of(channels: Sequence[int]) -> np.ndarray:
    """From 0, for numbers from 1."""
    return np.array(channels, np.int64) - 1


def _checked(channels: Sequence[int], ring: Ring, buffer: np.ndarray) -> np.ndarray:
    """The callback checks no index."""
    if len(channels) != ring.memory.shape[1] or not all(1 <= number <= buffer.shape[1] for number in channels):
        raise ValueError(f"a ring of {ring.memory.shape[1]} cannot take channels {channels} of {buffer.shape[1]}")
    return columns_of(channels)


@audio_step
def _move(ring: Ring, columns: np.ndarray, buffer: np.ndarray, frames: int, records: bool) -> None:
    if ring.ended[0]:
        return
    done, memory = ring.by_callback[0], ring.memory
    count, place = min(frames, observe(ring.by_python) + records * len(memory) - done), done % len(memory)
    for frame in range(count):
        for channel in range(len(columns)):
            if records:
                memory[place, channel] = buffer[frame, columns[channel]]
            else:
                buffer[frame, columns[channel]] += memory[place, channel]
        place = place + 1 if place + 1 < len(memory) else 0
    publish(ring.by_callback, done + count)
    publish(ring.ended, int(count < frames))


@audio_step
def serve(wiring: Wiring, frames: int) -> None:
    """From `inputs` to `outputs`, for at most `CHUNK` frames."""
    work, _ = take(wiring.work)
    for frame in range(frames):
        for channel in range(wiring.outputs.shape[1]):
            wiring.outputs[frame, channel] = 0
    _move(work.recorded, work.recorded_columns, wiring.inputs, frames, True)
    _move(work.played, work.played_columns, wiring.outputs, frames, False)
    if work.processor.function:
        call(work.processor.function, (work.processor.state, frames))
