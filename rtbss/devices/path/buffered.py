"""The way of a block behind a buffer: from the input, through the separator, to the recorder and the outputs."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from rtbss.devices.controls import Controls
from rtbss.devices.hosts.streams import Streams
from rtbss.devices.keeping.recording_queue import RecordingQueue, silence
from rtbss.devices.path import monitor, playback
from rtbss.devices.path.base import AudioPath
from rtbss.devices.path.delay import DelayKeeper
from rtbss.devices.path.detour import Detour
from rtbss.devices.path.gaps import GapWatch
from rtbss.devices.path.inputs import Capture, FileInput, Input
from rtbss.devices.path.playback import RING_SECONDS, Playback
from rtbss.devices.path.shedding import Shed
from rtbss.result import Separation
from rtbss.storage.reading import Recording
from rtbss.streaming.alignment import LatencyTrim

if TYPE_CHECKING:
    from rtbss.streaming.separator import Separator

PROMPT_POLL_SECONDS = 0.001  # while an output waits; the rings cannot be waited on, and each look costs processor time
MAX_BLOCK_SECONDS = 0.05  # taken at once while catching up
BEHIND_SECONDS = 0.5  # a backlog that counts as lateness, even if no output shows it
MAX_BACKLOG_SECONDS = 1.0  # less brings the outputs back sooner; more leaves fewer holes in recorded stems
END_FADE_SECONDS = 0.004


class BufferedPath(AudioPath):
    """The buffered way, for any separator and any two ends. It moves whatever has arrived, in Python."""

    def __init__(
        self,
        interface: Streams,
        separator: "Separator",
        inputs: Sequence[int] | Recording,
        outputs: Sequence[int],
        controls: Controls,
        recorder: RecordingQueue | None = None,
        buffer_ms: float | None = None,
        duration: float | None = None,
        columns: Sequence[int] | None = None,
        work_seconds: float = math.inf,
    ) -> None:
        """`inputs` and `outputs` are channels of `interface`, from 1. `inputs` may be a recording.

        If `columns` picks the microphones among the inputs, the others are only recorded. The default buffer allows
        `work_seconds` for a hop, and at most as long as the hop lasts.
        """
        super().__init__(interface, separator, controls, recorder, duration)
        monitor.warm_up()
        playback.warm_up()
        rate, self._columns = self._rate, columns
        self._detour, self._trim = Detour(separator), LatencyTrim(separator.latency)
        stream_in, stream_out = interface.input, interface.output
        drifts = stream_in not in (None, stream_out)
        out = self.playback = Playback(stream_out, outputs, rate, drifts) if stream_out else None
        self._incoming: Input
        if isinstance(inputs, Recording):
            self._incoming, self._gaps = FileInput(inputs, out, lambda: interface.now), None  # a file simply waits
        else:
            assert stream_in
            self._incoming = Capture(stream_in, inputs)
            self._gaps = GapWatch(lambda: interface.now, rate, stream_in.latencies[0])
        work_seconds = min(work_seconds, separator.hop / rate)
        self.keeper = DelayKeeper(self._incoming, stream_in, out, work_seconds, buffer_ms) if out else None
        self.poll_seconds = PROMPT_POLL_SECONDS if out else self.poll_seconds
        self._dropping = False
        self._max_block = round(MAX_BLOCK_SECONDS * rate)
        # With nobody listening there is no deadline but the ring's length.
        self._max_backlog = (self.latency_seconds + (MAX_BACKLOG_SECONDS if out else RING_SECONDS / 2)) * rate

    @property
    def own_seconds(self) -> float:
        return super().own_seconds + (self.keeper.seconds if self.keeper else 0)

    @property
    def drift(self) -> float | None:
        return self.keeper.loop.drift if self.keeper and self.keeper.loop else None

    @property
    def finished(self) -> bool:
        return self._incoming.finished or super().finished

    @property
    def sounding(self) -> bool:
        out = self.playback
        return bool(out and out.played < out.position + out.stream.latencies[-1] and not out.stopped)

    def step(self) -> bool:
        if self.keeper and self.keeper.poll():
            self._count_gap(0)
        arrived = self._incoming.arrived
        if self._gaps:
            if lost := self._gaps.poll(arrived):
                before_the_gap = self._gaps.unbroken
                self._gaps.accept(arrived)
                self._pass_over(before_the_gap)
                self._fill_gap(lost)
            arrived = self._gaps.unbroken
        return self._move(arrived)

    def maintain(self) -> None:
        """Recovers from a stall that outlasted the rings."""
        super().maintain()
        if self._incoming.stopped or (self.playback and self.playback.stopped):
            self._restart()
        if self.playback and self.keeper:
            self.playback.recycle()
            self.keeper.follow_period()

    def finish(self) -> None:
        """Send on what has arrived from a device, and what the separator still holds."""
        if isinstance(self._incoming, Capture):
            arrived = self._incoming.arrived
            while self._move(arrived):
                pass
        tail = self._push_out(self._separator.latency)
        self._record(self._silence(0), tail)
        audio = self.monitor.render(tail, self.shed == Shed.SEPARATION)
        audio *= np.minimum(np.arange(len(audio))[::-1] / (END_FADE_SECONDS * self._rate), 1)[:, None]
        delay = self.playback.resampler.delay if self.playback and self.playback.resampler else 0
        self._play(np.pad(audio, ((0, 2 * delay), (0, 0))))

    def _move(self, arrived: int) -> bool:
        """Take one block of the input before `arrived` to the outputs, and return whether more is waiting."""
        if not (waiting := self._unread(arrived)):
            return False
        if waiting > self._max_backlog:
            self._pass_over(arrived)
            return False
        began = self._interface.now
        inputs = self._incoming.read(min(waiting, self._max_block))
        if not (frames := len(inputs)):
            return False
        result = self._process(inputs, separate=self._shedder.shed < Shed.SEPARATION)
        self._play(self.monitor.render(result, self.shed == Shed.SEPARATION))
        self._pass_on(result.stems, result.active)
        self.notices = result.notices or self.notices
        self._follow_load(frames / self._rate, self._interface.now - began, waiting / self._rate)
        return waiting > frames

    def _unread(self, until: int) -> int:
        return int(max(min(until - self._incoming.position, self._limit - self.frames), 0))

    def _process(self, inputs: np.ndarray, separate: bool) -> Separation:
        audio = inputs if self._columns is None else inputs.take(self._columns, axis=1)
        result = self._detour.separate(audio) if separate else self._detour.pass_through(audio)
        self._record(inputs, result)
        self._count(audio, unseparated=self.shed == Shed.SEPARATION or bool(self.shed and not separate))
        return result

    def _push_out(self, frames: int) -> Separation:
        return self._detour.pass_through(np.zeros((frames, self._separator.channels), np.float32))

    def _silence(self, frames: int) -> np.ndarray:
        return silence(frames, self._incoming.channels)

    def _record(self, inputs: np.ndarray, result: Separation) -> None:
        if self._recorder:
            aligned = self._trim.apply(result)
            self._recorder.add(inputs, aligned.stems, aligned.background)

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

    def _follow_load(self, seconds: float, busy_seconds: float, backlog_seconds: float) -> None:
        before = self._shedder.shed
        self._weigh(seconds, busy_seconds, self._dropping or backlog_seconds > BEHIND_SECONDS)
        if self._shedder.shed > before and self._dropping:  # the outputs need not wait for the backlog
            self._pass_over(self._gaps.unbroken if self._gaps else self._incoming.arrived)

    def _pass_over(self, until: int) -> None:
        """Catch up by not separating the input before `until`. A recording keeps it, as input and as background."""
        while frames := self._unread(until):
            if not (frames := len(inputs := self._incoming.read(frames))):
                return
            self._process(inputs, separate=False)
            if self.playback:
                self.playback.skip(frames)
            self._count_gap(frames)

    def _fill_gap(self, lost: int) -> None:
        """Record silence for input that never arrived, so that the take's time stays true."""
        lost = int(min(lost, self._limit - self.frames))
        tail = self._push_out(held := min(self._separator.latency, lost))
        self._record(self._silence(held), tail)
        rest = silence(len(tail.stems), lost - held, self._separator.channels)
        self._record(self._silence(lost - held), Separation(rest, rest[0], self._rate, tail.active))
        if self.playback:
            self.playback.fade_in()
        self.frames += lost
        self._count_gap(lost)

    def _restart(self) -> None:
        if self._gaps:
            self._pass_over(arrived := self._incoming.arrived)
            self._fill_gap(self._gaps.missing(arrived))
            self._gaps.accept(0)
        self._count_gap(0)
        self._incoming.restart()
        if self.playback and self.keeper:
            self.playback.restart()
            self.playback.fade_in()
            self.keeper.restart()
