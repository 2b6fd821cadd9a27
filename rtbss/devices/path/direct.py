"""Looking after a callback that does all the work itself, with no buffer."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from rtbss.devices.controls import Controls
from rtbss.devices.hosts.callback import CHUNK, unrolled
from rtbss.devices.hosts.streams import Stream, Streams
from rtbss.devices.keeping.recording_queue import RecordingQueue, silence
from rtbss.devices.path.base import AudioPath
from rtbss.devices.path.cycle import Cycle
from rtbss.devices.path.gaps import GapWatch
from rtbss.devices.path.monitor import FADE_SECONDS
from rtbss.devices.path.shedding import BUSY_LOAD, Shed
from rtbss.streaming.stream import Compiled

if TYPE_CHECKING:
    from rtbss.streaming.separator import Separator

FOLLOW_SECONDS = 0.03  # of audio at once, unless a tap waits for it; less tells sooner who speaks, at more cost


class DirectPath(AudioPath):
    """The arguments are those of `BufferedPath`, and both ends are one stream. The audio flows at once.

    However late this side is, the outputs go on. It follows the callback's trail, for the take and the taps, and passes
    on the controls and what the learner finds.
    """

    def __init__(
        self,
        interface: Streams,
        separator: "Separator",
        compiled: Compiled,
        inputs: Sequence[int],
        outputs: Sequence[int],
        controls: Controls,
        recorder: RecordingQueue | None = None,
        duration: float | None = None,
        columns: Sequence[int] | None = None,
    ) -> None:
        super().__init__(interface, separator, controls, recorder, duration)
        assert interface.input and interface.input is interface.output
        self._stream: Stream = interface.input
        self._compiled, self._columns = compiled, list(columns or range(len(inputs)))
        self.monitor.targets(unseparated=False)
        self._cycle = Cycle(self._stream.wiring, inputs, self._columns, outputs, compiled, self.monitor.mixer)
        self._gaps = GapWatch(lambda: interface.now, self._rate, self._stream.latencies[0])
        self._position = self._silent_at = 0  # the first is the next input frame to follow
        self._weighed: tuple[float, ...] = ()  # not yet, as the stream's counts may be from before a compilation
        self._stream.process(self._cycle.processor, self._cycle)

    @property
    def sounding(self) -> bool:
        return self._cycle.frames < self._silent_at

    def step(self) -> bool:
        self._compiled.attend()
        self._cycle.fade_to(self.monitor.targets(self.shed == Shed.SEPARATION))
        arrived = self._cycle.frames
        if lost := self._gaps.poll(arrived):
            self._follow(min(self._gaps.unbroken + self._separator.latency, arrived))
            self._gaps.accept(arrived)
            self._fill_gap(lost)
        unread = self._gaps.unbroken - self._separator.latency - self._position
        if self.taps or unread >= FOLLOW_SECONDS * self._rate:
            self._follow(self._gaps.unbroken)
        return False

    def maintain(self) -> None:
        super().maintain()
        counts = self._counts()
        before = self._weighed = self._weighed or counts
        frames, busy_seconds, xruns, late, late_frames = (now - then for now, then in zip(counts, before, strict=True))
        if not frames:
            return
        self._weighed, seconds = counts, frames / self._rate
        # All of a hop's work falls into one period, so that is the time which it has.
        busy_seconds *= max(self._separator.hop / self._stream.period, 1)
        # A callback need not take all the time to cause an xrun, so that is taken for ours if the work is heavy.
        if behind := bool(late or (xruns and busy_seconds > BUSY_LOAD * seconds)):
            self.dropouts += 1
            self.dropped_frames += int(late_frames or xruns * self._stream.period)
        self._weigh(seconds, busy_seconds, behind)
        self._compiled.hop.resting[0] = self._shedder.shed == Shed.SEPARATION

    def finish(self) -> None:
        self._follow(self._cycle.frames)
        self._cycle.fade_to(np.zeros_like(self.monitor.mixer.gains))
        fade = round(FADE_SECONDS * self._rate * 4)  # from a high gain it takes longer
        self._silent_at = self._cycle.frames + fade + self._stream.period + self._stream.latencies[-1]

    def _counts(self) -> tuple[float, ...]:
        stream = self._stream
        return self._cycle.frames, stream.busy_seconds, stream.xruns, stream.late, stream.late_frames

    def _follow(self, until: int) -> None:
        """Take in the input whose stems came before frame `until`."""
        trail, latency = self._cycle.trail, self._separator.latency
        frames = int(min(until - latency - self._position, self._limit - self.frames))
        if frames <= 0:
            return
        self._position += frames
        start = self._position - (copied := min(frames, len(trail.inputs)))
        inputs = unrolled(trail.inputs, start, copied)
        stems, background = (unrolled(ring, start + latency, copied) for ring in (trail.stems, trail.background))
        # Only now is it known what the callback may have written over.
        whole = min(max(self._position - (self._cycle.frames + CHUNK - len(trail.inputs)), 0), copied)
        if whole < frames:
            self._fill_gap(frames - whole)
            first = copied - whole
            inputs, stems, background = inputs[first:], stems[:, first:], background[first:]
        if self._recorder:
            self._recorder.add(inputs, stems, background)
        self._count(inputs[:, self._columns], unseparated=self.shed == Shed.SEPARATION)
        self._pass_on(stems, self._compiled.sounding(stems, background))

    def _fill_gap(self, lost: int) -> None:
        """Record silence for input that is lost, so that the take's time stays true."""
        lost, trail = int(min(lost, self._limit - self.frames)), self._cycle.trail
        if self._recorder:
            stems = silence(len(trail.stems), lost, len(self._columns))
            self._recorder.add(silence(lost, trail.inputs.shape[1]), stems, stems[0])
        self.frames += lost
        self.dropouts += 1
        self.dropped_frames += lost
