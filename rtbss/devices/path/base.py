"""What both ways of the audio share, behind a buffer and inside the callback: the counts, and shedding work."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from rtbss.devices.controls import Controls
from rtbss.devices.hosts.streams import Streams
from rtbss.devices.keeping.recording_queue import RecordingQueue
from rtbss.devices.path.monitor import Monitor
from rtbss.devices.path.shedding import Shed, Shedder

if TYPE_CHECKING:
    from rtbss.streaming.separator import Separator

LOAD_MEMORY_SECONDS = 1.0
POLL_SECONDS = 0.008  # where no output waits for Python; longer saves processor time, and delays controls and taps

Tap = Callable[[np.ndarray], object]  # takes a block's stems


class AudioPath(ABC):
    """It has no thread of its own, and never waits.

    Attributes:
        frames: Input frames so far, with any that were lost.
        dropouts, dropped_frames: How often, and for how many input frames, audio was late or lost.
        unseparated_frames: That an overload left unseparated.
        zero_frames: For how long the input has been all zeros.
        heard: Whether it has ever been anything else.
        load: The share of real time that the path takes.
        active: Which stems sounded in the last block.
        notices: The separator's, so far.
        poll_seconds: How long to rest after a `step` that left nothing waiting.
    """

    def __init__(
        self,
        interface: Streams,
        separator: "Separator",
        controls: Controls,
        recorder: RecordingQueue | None,
        duration: float | None,
    ) -> None:
        rate = self._rate = separator.sample_rate
        self._interface, self._separator, self._recorder = interface, separator, recorder
        self.monitor, self._shedder = Monitor(rate, separator.channels, controls), Shedder(separator.hop / rate)
        self._limit = math.inf if duration is None else max(1, round(duration * rate))
        self.frames = self.dropouts = self.dropped_frames = self.unseparated_frames = self.zero_frames = 0
        self.load, self.poll_seconds = 0.0, POLL_SECONDS
        self.taps: list[Tap] = []
        self.active = np.zeros(separator.stem_count, bool)
        self.notices: tuple[str, ...] = ()
        self.heard = self._found_anyone = False

    @property
    def own_seconds(self) -> float:
        """From input to output, without the drivers."""
        return self._separator.latency / self._rate

    @property
    def latency_seconds(self) -> float:
        """From input to output."""
        return self.own_seconds + self._interface.latency_seconds

    @property
    def drift(self) -> float | None:
        """How much faster the output's clock runs, if it has its own."""
        return None

    @property
    def shed(self) -> Shed:
        """What an overload costs. Learning that is paused before anyone is found leaves no stems either."""
        return Shed.SEPARATION if self._shedder.shed and not self._found_anyone else self._shedder.shed

    @property
    def finished(self) -> bool:
        return self.frames >= self._limit

    @property
    @abstractmethod
    def sounding(self) -> bool:
        """After `finish`, whether the outputs have yet to fall silent."""

    @abstractmethod
    def step(self) -> bool:
        """Handle one block, and return whether more is waiting."""

    def maintain(self) -> None:
        """Call a few times a second."""
        if self._recorder:
            self._recorder.check()

    @abstractmethod
    def finish(self) -> None:
        """Bring the take and the outputs to their end."""

    def state_latency(self) -> None:
        if output := self._interface.output:
            output.state_latency(round(self.own_seconds * output.sample_rate))

    def _count(self, audio: np.ndarray, unseparated: bool) -> None:
        self.frames += len(audio)
        self.unseparated_frames += unseparated * len(audio)
        self.zero_frames = 0 if audio.any() else self.zero_frames + len(audio)
        self.heard |= not self.zero_frames

    def _pass_on(self, stems: np.ndarray, active: np.ndarray) -> None:
        self.active, self._found_anyone = active, self._found_anyone or bool(active.any())
        if self.shed == Shed.SEPARATION:  # or a de-bled track would go on with its bleed
            stems = np.zeros_like(stems)
        for tap in self.taps:
            tap(stems)

    def _weigh(self, seconds: float, busy_seconds: float, behind: bool) -> None:
        self.load += (busy_seconds - self.load * seconds) / max(LOAD_MEMORY_SECONDS, seconds)
        self._shedder.add(seconds, busy_seconds, behind)
        self._separator.learning.paused = self._shedder.shed >= Shed.LEARNING
