"""An audio interface on simulated clocks, which runs the real audio path faster than real time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from rtbss.devices.interface import CHECK_SECONDS
from rtbss.devices.path import AudioPath

Signal = Callable[[int, int], np.ndarray]  # (first frame, frames) -> (frames, channels)


class Ring:
    """The part of PortAudio's ring buffer that rtbss uses."""

    def __init__(self, memory: np.ndarray) -> None:
        self.memory, self.written, self.taken = memory, 0, 0

    def advance_write_index(self, frames: int) -> None:
        self.written += frames

    def write(self, block: np.ndarray) -> int:
        frames = min(len(block), len(self.memory) - self.written + self.taken)
        self.memory[np.arange(self.written, self.written + frames) % len(self.memory)] = block[:frames]
        self.written += frames
        return frames

    def readinto(self, block: np.ndarray) -> int:
        frames = min(len(block), self.written - self.taken)
        block[:frames] = self.memory[np.arange(self.taken, self.taken + frames) % len(self.memory)]
        self.taken += frames
        return frames


@dataclass(eq=False)
class Action:
    """Like rtmixer's, it ends for good when its ring runs full or empty."""

    ring: Ring
    columns: list[int]
    plays: bool
    done_frames: int = 0


class SimulatedStream:
    """Stands for `rtbss.devices.interface.Stream`. Its clock runs `ppm` fast.

    Attributes:
        frames: Its time.
        listener: Gets each block that is played.
    """

    ring = Ring

    def __init__(
        self, sample_rate: int, period: int, signal: Signal | None = None, outputs: int = 0, ppm: float = 0
    ) -> None:
        self.sample_rate, self.period, self.true_rate = sample_rate, period, sample_rate * (1 + ppm / 1e6)
        self.latencies = [period] * (bool(signal) + bool(outputs))
        self._signal, self._outputs, self._actions = signal, outputs, []
        self.frames = 0
        self.listener: Callable[[np.ndarray], object] = lambda _: None

    def record(self, ring: Ring, channels: Sequence[int], plays: bool = False) -> Action:
        self._actions.append(Action(ring, [number - 1 for number in channels], plays))
        return self._actions[-1]

    def play(self, ring: Ring, channels: Sequence[int]) -> Action:
        return self.record(ring, channels, plays=True)

    def is_running(self, action: Action | None) -> bool:
        return action in self._actions

    def cancel(self, action: Action | None) -> None:
        self._actions = [other for other in self._actions if other is not action]

    def run_until(self, seconds: float) -> None:
        """Make every callback that is due."""
        while self.frames + self.period <= seconds * self.true_rate:
            out = np.zeros((self.period, self._outputs), np.float32)
            for action in self._actions:
                if action.plays:
                    block = np.zeros((self.period, len(action.columns)), np.float32)
                    moved = action.ring.readinto(block)
                    out[:, action.columns] += block
                else:
                    moved = action.ring.write(self._signal(self.frames, self.period)[:, action.columns])
                action.done_frames += moved
                if moved < self.period:
                    self.cancel(action)
            self.frames += self.period
            self.listener(out)


class SimulatedInterface:
    """Stands for `rtbss.devices.interface.Interface`. Give one stream twice for a shared clock.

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
