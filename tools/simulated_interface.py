"""An audio interface on simulated clocks, which runs the real audio path faster than real time."""

from collections.abc import Callable

import numpy as np

from rtbss.devices.hosts.callback import CHUNK, serve
from rtbss.devices.hosts.streams import CHECK_SECONDS, Stream
from rtbss.devices.path.base import AudioPath
from rtbss.kernels.jit import kernel

Signal = Callable[[int, int], np.ndarray]  # (first frame, frames) -> (frames, channels)


_serve = kernel(serve.py_func)


class SimulatedStream(Stream):
    """The real callback, on a clock that runs `ppm` fast.

    Attributes:
        frames: Its time.
        listener: Gets each block that is played.
    """

    def __init__(
        self, sample_rate: int, period: int, signal: Signal | None = None, outputs: int = 0, ppm: float = 0
    ) -> None:
        super().__init__("the simulation", sample_rate)
        self.wire(signal(0, 0).shape[1] if signal else 0, outputs)
        self.period, self.true_rate = period, sample_rate * (1 + ppm / 1e6)
        self._latencies = [period] * (bool(signal) + bool(outputs))
        self._signal, self.frames = signal, 0
        self.listener: Callable[[np.ndarray], object] = lambda _: None

    @property
    def latencies(self) -> list[int]:
        return self._latencies

    def run_until(self, seconds: float) -> None:
        """Make every callback that is due."""
        while self.frames + self.period <= seconds * self.true_rate:
            for count in np.diff([*range(0, self.period, CHUNK), self.period]).tolist():
                if self._signal:
                    self.wiring.inputs[:count] = self._signal(self.frames, count)
                _serve(self.wiring, count)
                self.frames += count
                self.listener(self.wiring.outputs[:count].copy())


class SimulatedInterface:
    """Stands for `rtbss.devices.hosts.streams.Streams`. Give one stream twice for a shared clock.

    Attributes:
        now: Simulated seconds.
    """

    latency_seconds = 0.0

    def __init__(self, input: SimulatedStream | None, output: SimulatedStream | None, seed: int = 0) -> None:
        self.input, self.output = input, output
        self.now = self._check_at = 0.0
        self._rng = np.random.default_rng(seed)

    def stall(self, seconds: float) -> None:
        """Let time pass in which the worker does nothing."""
        self.now += seconds
        for stream in filter(None, (self.input, self.output)):
            stream.run_until(self.now)

    def suspend(self, seconds: float) -> None:
        """Let time pass in which the callbacks do not run either, as when the whole process is stopped."""
        self.now += seconds
        for stream in {self.input, self.output} - {None}:
            stream.frames += round(seconds * stream.true_rate / stream.period) * stream.period

    def run(self, path: AudioPath, seconds: float, longest_sleep: float = 0.003) -> None:
        """Be the worker for a while, waking at irregular times."""
        end = self.now + seconds
        while self.now < end and not path.finished:
            if self.now >= self._check_at:
                self._check_at = self.now + CHECK_SECONDS
                path.maintain()
            elif not path.step():
                self.stall(0.001 + (longest_sleep - 0.001) * self._rng.random())
