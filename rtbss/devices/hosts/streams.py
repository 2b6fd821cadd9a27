"""Running streams of any host, and the watch for one that is lost or stalls."""

import threading
import time
from collections.abc import Callable
from typing import Any

from rtbss.devices.hosts.callback import Callback
from rtbss.devices.hosts.portaudio import DeviceError
from rtbss.kernels.native import hold, observe

STALL_SECONDS = 1.6  # shorter reports a dead device sooner; longer forgives a longer hiccup
CHECK_SECONDS = 0.1  # how often `check` should be called
WAKE_SECONDS = 5.0  # the same at the start, as an idle sound server or a wireless device takes seconds to get going
SETTLE_CHECKS = 4  # that find new callbacks; a driver's first burst only fills its buffer
CLOSE_SECONDS, CLOSE_LOST_SECONDS = 5.0, 0.2  # a stream whose server is gone may never close


class Stream(Callback):
    """A `Callback` that a host keeps calling.

    Attributes:
        period: The frames of a callback, as of the last `check`. The most so far, where they vary.
        xruns: Overruns and underruns that the host reported.
        busy_seconds: That the callback has taken.
        late, late_frames: Callbacks that took longer than the host could wait, and their frames.
        settled: Whether the audio has got going, so that the period is known.
    """

    def __init__(self, name: str, sample_rate: int) -> None:
        super().__init__(sample_rate)
        self.name = name
        self.period = self.xruns = self.late = self.late_frames = self._callbacks = self._lively_checks = 0
        self.busy_seconds = self._silent_for = 0.0
        self._checked_at = time.monotonic()
        self._release: Callable[[], None] | None = None

    @property
    def latencies(self) -> list[int]:
        """Frames that the driver adds, for each direction that is open (input first)."""
        raise NotImplementedError

    @property
    def settled(self) -> bool:
        return self._lively_checks >= SETTLE_CHECKS

    def check(self) -> None:
        """Gather the callback's counts, and raise `DeviceError` if it no longer runs."""
        now, watch = time.monotonic(), self.wiring.watch
        callbacks = observe(watch.callbacks)
        # Capped, since time in which this process was suspended says nothing about the device.
        elapsed, self._checked_at = min(now - self._checked_at, 5 * CHECK_SECONDS), now
        self._silent_for = self._silent_for + elapsed if callbacks == self._callbacks else 0.0
        self._lively_checks += callbacks != self._callbacks
        self._callbacks, self.period, self.xruns = callbacks, observe(self.wiring.period), observe(self.wiring.xruns)
        self.busy_seconds, self.late, self.late_frames = (
            observe(watch.busy) / 1e9,
            observe(watch.late),
            observe(watch.late_frames),
        )
        self._check_host()
        if self._silent_for > (patience := STALL_SECONDS if self.settled else WAKE_SECONDS):
            raise DeviceError(f"lost {self.name}: it stalled, and gave no audio for {patience:g} s")

    def state_latency(self, frames: int) -> None:
        """Tell the host how much later the outputs are than the inputs, if it wants to know."""

    def close(self) -> None:
        """End the calls. It may hang."""
        self._close_host()
        release, self._release = self._release, None
        if release:
            release()

    def abandon(self, closer: threading.Thread) -> None:
        """Nobody waits any longer for the thread that is closing it."""

    def _hold(self) -> None:
        """Call before the host starts. A stalled one may wake at any time, so until it is closed nothing is freed."""
        self._release = hold(self)

    def _close_host(self) -> None:
        raise NotImplementedError

    def _check_host(self) -> None:
        raise NotImplementedError


class Streams:
    """The running input and output: one stream if they share a clock, else two. One thread at a time may use them.

    Attributes:
        input, output: None for a direction that is not open.
    """

    def __init__(self, both: Stream | None = None) -> None:
        self.input = self.output = both
        self._watchers: list[Any] = []  # others that have a `check` and a `close`
        self._lost = False

    @property
    def _streams(self) -> list[Stream]:
        return list(dict.fromkeys(filter(None, (self.input, self.output))))

    @property
    def now(self) -> float:
        """The computer's clock, in seconds."""
        return time.perf_counter()

    @property
    def xruns(self) -> int:
        return sum(stream.xruns for stream in self._streams)

    @property
    def latency_seconds(self) -> float:
        """What the drivers add to a round trip."""
        return sum(sum(stream.latencies) / stream.sample_rate for stream in self._streams)

    def settle(self) -> None:
        """Wait until the audio flows."""
        while any(not stream.settled for stream in self._streams):
            self.wait(CHECK_SECONDS / 5)

    def check(self) -> None:
        """Raise `DeviceError` if a device is lost or has stalled."""
        try:
            for part in *self._streams, *self._watchers:
                part.check()
        except DeviceError:
            self._lost = True
            raise

    def wait(self, seconds: float = CHECK_SECONDS) -> None:
        """Sleep, then `check`."""
        time.sleep(seconds)
        self.check()

    def close(self) -> None:
        """Close the streams, or abandon them if that hangs."""
        parts = [*self._streams, *self._watchers]
        closer = threading.Thread(target=lambda: [part.close() for part in parts], daemon=True)
        try:
            closer.start()
            closer.join(CLOSE_LOST_SECONDS if self._lost else CLOSE_SECONDS)
        finally:
            for stream in self._streams if closer.is_alive() else ():
                stream.abandon(closer)
