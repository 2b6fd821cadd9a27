"""The way of a block: from the input, through the separator, to the recorder and the outputs."""

import math
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from rtbss.devices.controls import Controls
from rtbss.devices.delay import DelayKeeper
from rtbss.devices.inputs import Capture, FileInput, Input
from rtbss.devices.interface import Interface, Stream
from rtbss.devices.monitor import Monitor
from rtbss.devices.playback import RING_SECONDS, Playback
from rtbss.devices.recorder import Recorder
from rtbss.result import Separation
from rtbss.storage.reading import Recording

if TYPE_CHECKING:
    from rtbss.streaming.separator import Separator

MAX_BLOCK_SECONDS = 0.05  # taken at once while catching up
MAX_BACKLOG_SECONDS = 1.0  # less brings the outputs back sooner; more leaves fewer holes in recorded stems
LOAD_MEMORY_SECONDS = 1.0
END_FADE_SECONDS = 0.004


class AudioPath:
    """Moves whatever has arrived. It has no thread of its own, and never waits.

    Attributes:
        frames: Input frames so far, with any that were lost.
        dropouts, dropped_frames: How often, and for how many input frames, audio was late or lost.
        load: The share of real time that the path takes.
        active: Which stems sounded in the last block.
    """

    def __init__(
        self,
        interface: Interface,
        separator: "Separator",
        inputs: Sequence[int] | Recording,
        outputs: Sequence[int],
        controls: Controls,
        recorder: Recorder | None = None,
        buffer_ms: float | None = None,
        duration: float | None = None,
    ) -> None:
        """`inputs` and `outputs` are channels of `interface`, from 1. `inputs` may be a recording."""
        rate = self._rate = separator.sample_rate
        self._interface, self._separator, self._recorder = interface, separator, recorder
        self.monitor = Monitor(rate, separator.channels, controls)
        drifts = interface.input not in (None, interface.output)
        out = self.playback = Playback(interface.output, outputs, rate, drifts) if interface.output else None
        self._incoming = _open_input(inputs, interface.input, out)
        self.keeper = (
            DelayKeeper(self._incoming, interface.input, out, separator.hop / rate, buffer_ms) if out else None
        )
        self._limit = math.inf if duration is None else max(1, round(duration * rate))
        self._max_block = round(MAX_BLOCK_SECONDS * rate)
        # With nobody listening there is no deadline but the ring's length.
        self._max_backlog = (self.latency_seconds + (MAX_BACKLOG_SECONDS if out else RING_SECONDS / 2)) * rate
        self.frames = self.dropouts = self.dropped_frames = 0
        self.load = 0.0
        self.active = np.zeros(separator.stem_count, bool)
        self._dropping = False
        self._last_seen = time.monotonic(), 0

    @property
    def latency_seconds(self) -> float:
        """From input to output."""
        held = self._separator.latency / self._rate + (self.keeper.seconds if self.keeper else 0)
        return held + self._interface.latency_seconds

    @property
    def finished(self) -> bool:
        return self._incoming.finished or self.frames >= self._limit

    def step(self) -> bool:
        """Handle one block, and return whether more is waiting."""
        if self.keeper and self.keeper.poll():
            self._count_gap(0)
        waiting = int(min(self._incoming.arrived - self._incoming.position, self._limit - self.frames))
        if waiting <= 0:
            return False
        if waiting > self._max_backlog:
            self._pass_over(self._read_all(waiting))
            return False
        began = time.perf_counter()
        audio = self._incoming.read(min(waiting, self._max_block))
        if not (frames := len(audio)):
            return False
        result = self._separator.process(audio)
        if self._recorder:
            self._recorder.add(audio, result.stems)
        self._play(self.monitor.render(result))
        self.frames += frames
        self.active = result.active
        seconds = frames / self._rate
        self.load += (time.perf_counter() - began - self.load * seconds) / LOAD_MEMORY_SECONDS
        return waiting > frames

    def maintain(self) -> None:
        """Call a few times a second. Recovers from a stall that outlasted the rings."""
        if self._recorder:
            self._recorder.check()
        if self._incoming.stopped or (self.playback and self.playback.stopped):
            self._restart()
        if self.playback and self.keeper:
            self.playback.recycle()
            self.keeper.follow_period()
        self._last_seen = time.monotonic(), self._incoming.arrived

    def finish(self) -> None:
        """Send on what the separator still holds."""
        tail = self._separator.flush()
        if self._recorder:
            self._recorder.add(tail.background[:0], tail.stems)
        self._play(self._faded_out(tail))

    def _faded_out(self, tail: Separation) -> np.ndarray:
        audio = self.monitor.render(tail)
        audio *= np.minimum(np.arange(len(audio))[::-1] / (END_FADE_SECONDS * self._rate), 1)[:, None]
        delay = self.playback.resampler.delay if self.playback and self.playback.resampler else 0
        return np.pad(audio, ((0, 2 * delay), (0, 0)))

    def _play(self, audio: np.ndarray) -> None:
        if not (self.playback and self.keeper):
            self._dropping = False
        elif not self.keeper.settled:
            self.playback.skip(len(audio))
        elif late := self.playback.write(audio):
            self._count_gap(round(late / self.playback.ratio))
        else:
            self._dropping = False

    def _count_gap(self, frames: int) -> None:
        self.dropouts += not self._dropping
        self.dropped_frames += frames
        self._dropping = True

    def _read_all(self, frames: int) -> np.ndarray:
        blocks = [self._incoming.read(frames)]
        while (frames := frames - len(blocks[-1])) and not self._incoming.finished:
            blocks.append(self._incoming.read(frames))
        return np.concatenate(blocks)

    def _pass_over(self, audio: np.ndarray) -> None:
        """Catch up by not separating `audio`. A recording keeps it, as input and as background."""
        # Its end pushes out the stems that were under way, so they stay aligned on both sides of the gap.
        held = min(self._separator.latency, len(audio))
        stems = self._separator.process(audio[len(audio) - held :].copy()).stems
        if self._recorder:
            silence = np.broadcast_to(np.float32(0), (len(stems), *audio[held:].shape))
            self._recorder.add(audio[:held], stems)
            self._recorder.add(audio[held:], silence)
        if self.playback:
            self.playback.skip(len(audio))
        self.frames += len(audio)
        self._count_gap(len(audio))

    def _restart(self) -> None:
        incoming = self._incoming
        if isinstance(incoming, Capture):  # a file simply waits
            seen_at, arrived_then = self._last_seen
            due = arrived_then + round((time.monotonic() - seen_at) * self._rate)
            self._pass_over(self._read_all(int(min(incoming.arrived - incoming.position, self._limit - self.frames))))
            lost = int(min(max(due - incoming.position, 0), self._limit - self.frames))
            self._pass_over(np.broadcast_to(np.float32(0), (lost, self._separator.channels)))
        self._count_gap(0)
        incoming.restart()
        if self.playback and self.keeper:
            self.playback.restart()
            self.playback.fade_in()
            self.keeper.restart()


def _open_input(inputs: Sequence[int] | Recording, stream: Stream | None, out: Playback | None) -> Input:
    if isinstance(inputs, Recording) and out:
        return FileInput(inputs, out)
    if isinstance(inputs, Sequence) and stream:
        return Capture(stream, inputs)
    raise ValueError("microphones need an open input, and a recording an open output")
