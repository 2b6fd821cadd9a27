"""Timing callbacks from inside. PortAudio's own figure also holds the driver's work, which may be many times ours."""

import ctypes
import sys
from typing import NamedTuple

import numpy as np

from rtbss.kernels.jit import audio_step
from rtbss.kernels.native import call, observe, publish, shared_number

KEPT = 2**15  # of the latest durations
# `time.perf_counter_ns` in C, which needs no GIL. The first writes through a pointer, and the second returns it.
_COUNTER = "PyTime_PerfCounterRaw" if sys.version_info >= (3, 13) else "_PyTime_GetPerfCounter"


class Stopwatch(NamedTuple):
    """Counts the `callbacks`, the nanoseconds that they were `busy`, and those that were `late`, with their frames."""

    counter: int
    reading: np.ndarray
    rate: int
    nanoseconds: np.ndarray
    callbacks: np.ndarray
    busy: np.ndarray
    late: np.ndarray
    late_frames: np.ndarray

    @classmethod
    def at(cls, sample_rate: int) -> "Stopwatch":
        counter = ctypes.cast(getattr(ctypes.pythonapi, _COUNTER), ctypes.c_void_p).value or 0
        counts = (shared_number() for _ in range(4))
        return cls(counter, np.zeros(1, np.int64), sample_rate, np.full(KEPT, 0, np.int64), *counts)

    @property
    def durations(self) -> np.ndarray:
        """Of the latest callbacks, in seconds and in no order."""
        return self.nanoseconds[: observe(self.callbacks)] / 1e9


@audio_step
def now(watch: Stopwatch) -> int:
    returned = call(watch.counter, (watch.reading.ctypes.data,))
    return watch.reading[0] if watch.reading[0] else returned


@audio_step
def lap(watch: Stopwatch, began: int, frames: int, deadline: int) -> None:
    """End a callback of `frames`. It is late if it took longer than `deadline` frames last."""
    took = watch.nanoseconds[watch.callbacks[0] % KEPT] = now(watch) - began
    publish(watch.busy, watch.busy[0] + took)
    if took * 1e-9 * watch.rate > deadline:
        publish(watch.late_frames, watch.late_frames[0] + frames)
        publish(watch.late, watch.late[0] + 1)
    publish(watch.callbacks, watch.callbacks[0] + 1)
