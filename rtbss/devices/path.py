"""The way of a block: from the input, through the separator, to the recorder and the outputs."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from rtbss.devices.controls import Controls
from rtbss.devices.delay import DelayKeeper
from rtbss.devices.detour import Detour
from rtbss.devices.gaps import GapWatch
from rtbss.devices.inputs import Capture, FileInput, Input
from rtbss.devices.interface import Interface
from rtbss.devices.monitor import Monitor
from rtbss.devices.playback import RING_SECONDS, Playback
from rtbss.devices.recording_queue import RecordingQueue
from rtbss.devices.shedding import Shed, Shedder
from rtbss.result import Separation
from rtbss.storage.reading import Recording
from rtbss.streaming.alignment import LatencyTrim

if TYPE_CHECKING:
    from rtbss.streaming.separator import Separator

MAX_BLOCK_SECONDS = 0.05  # taken at once while catching up
BEHIND_SECONDS = 0.5  # a backlog that counts as lateness, even if no output shows it
MAX_BACKLOG_SECONDS = 1.0  # less brings the outputs back sooner; more leaves fewer holes in recorded stems
LOAD_MEMORY_SECONDS = 1.0
END_FADE_SECONDS = 0.004

Tap = Callable[[np.ndarray, np.ndarray], None]  # takes a block's stems and background


class AudioPath:
    """Moves whatever has arrived. It has no thread of its own, and never waits.

    Attributes:
        frames: Input frames so far, with any that were lost.
        dropouts, dropped_frames: How often, and for how many input frames, audio was late or lost.
        unseparated_frames: That an overload left unseparated.
        zero_frames: For how long the input has been all zeros.
        heard: Whether it has ever been anything else.
        load: The share of real time that the path takes.
        active: Which stems sounded in the last block.
        notices: The separator's, so far.
    """

    def __init__(
        self,
        interface: Interface,
        separator: "Separator",
        inputs: Sequence[int] | Recording,
        outputs: Sequence[int],
        controls: Controls,
        recorder: RecordingQueue | None = None,
        buffer_ms: float | None = None,
        duration: float | None = None,
        columns: Sequence[int] | None = None,
    ) -> None:
        """`inputs` and `outputs` are channels of `interface`, from 1. `inputs` may be a recording.

        If `columns` picks the microphones among the inputs, the others are only recorded.
        """
        rate = self._rate = separator.sample_rate
        self._interface, self._separator, self._recorder = interface, separator, recorder
        self._columns = columns
        self._detour, self._trim = Detour(separator), LatencyTrim(separator.latency)
        self.monitor, self._shedder = Monitor(rate, separator.channels, controls), Shedder(separator.hop / rate)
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
        self.keeper = DelayKeeper(self._incoming, stream_in, out, separator.hop / rate, buffer_ms) if out else None
        self._limit = math.inf if duration is None else max(1, round(duration * rate))
        self._max_block = round(MAX_BLOCK_SECONDS * rate)
        # With nobody listening there is no deadline but the ring's length.
        self._max_backlog = (self.latency_seconds + (MAX_BACKLOG_SECONDS if out else RING_SECONDS / 2)) * rate
        self.frames = self.dropouts = self.dropped_frames = self.unseparated_frames = self.zero_frames = 0
        self.load = 0.0
        self.taps: list[Tap] = []
        self.active = np.zeros(separator.stem_count, bool)
        self.notices: tuple[str, ...] = ()
        self.heard = self._found_anyone = self._dropping = False

    @property
    def latency_seconds(self) -> float:
        """From input to output."""
        held = self._separator.latency / self._rate + (self.keeper.seconds if self.keeper else 0)
        return held + self._interface.latency_seconds

    @property
    def shed(self) -> Shed:
        """What an overload costs. Learning that is paused before anyone is found leaves no stems either."""
        return Shed.SEPARATION if self._shedder.shed and not self._found_anyone else self._shedder.shed

    @property
    def finished(self) -> bool:
        return self._incoming.finished or self.frames >= self._limit

    def step(self) -> bool:
        """Handle one block, and return whether more is waiting."""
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
        self._found_anyone = self._found_anyone or bool(result.active.any())
        self._play(self.monitor.render(result, self.shed == Shed.SEPARATION))
        for tap in self.taps:
            tap(result.stems, result.background)
        self.active, self.notices = result.active, result.notices or self.notices
        self._follow_load(frames / self._rate, self._interface.now - began, waiting / self._rate)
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

    def finish(self) -> None:
        """Send on what the separator still holds."""
        tail = self._push_out(self._separator.latency)
        self._record(self._silence(0), tail)
        audio = self.monitor.render(tail, self.shed == Shed.SEPARATION)
        audio *= np.minimum(np.arange(len(audio))[::-1] / (END_FADE_SECONDS * self._rate), 1)[:, None]
        delay = self.playback.resampler.delay if self.playback and self.playback.resampler else 0
        self._play(np.pad(audio, ((0, 2 * delay), (0, 0))))

    def _unread(self, until: int) -> int:
        return int(max(min(until - self._incoming.position, self._limit - self.frames), 0))

    def _process(self, inputs: np.ndarray, separate: bool) -> Separation:
        audio = inputs if self._columns is None else inputs.take(self._columns, axis=1)
        result = self._detour.separate(audio) if separate else self._detour.pass_through(audio)
        self._record(inputs, result)
        self.frames += len(audio)
        if self.shed == Shed.SEPARATION or (self.shed and not separate):
            self.unseparated_frames += len(audio)
        self.zero_frames = 0 if audio.any() else self.zero_frames + len(audio)
        self.heard |= not self.zero_frames
        return result

    def _push_out(self, frames: int) -> Separation:
        return self._detour.pass_through(np.zeros((frames, self._separator.channels), np.float32))

    def _silence(self, frames: int) -> np.ndarray:
        return np.broadcast_to(np.float32(0), (frames, self._incoming.channels))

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
        self.load += (busy_seconds - self.load * seconds) / LOAD_MEMORY_SECONDS
        before = self._shedder.shed
        self._shedder.add(seconds, busy_seconds, self._dropping or backlog_seconds > BEHIND_SECONDS)
        self._separator.learning.paused = self._shedder.shed >= Shed.LEARNING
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
        rest = np.broadcast_to(np.float32(0), (len(tail.stems), lost - held, self._separator.channels))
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
