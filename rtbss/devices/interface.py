"""Open streams on rtmixer's C callback, and the watch for a device that is lost or stalls.

rtmixer's queues are not locked, so only one thread at a time may use an `Interface`.
"""

import atexit
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from rtbss.devices import portaudio
from rtbss.devices.portaudio import Device, DeviceError

STALL_SECONDS = 1.6  # shorter reports a dead device sooner; longer forgives a longer hiccup
CHECK_SECONDS = 0.1  # how often `check` should be called
SETTLE_CALLBACKS = 4  # enough to have seen the device's period
CLOSE_SECONDS, CLOSE_LOST_SECONDS = 5.0, 0.2  # PortAudio hangs in closing a stream whose server is gone
MAX_DEVICE_LATENCY_SECONDS = 2.0  # on JACK ports that state none, PortAudio reports about a day


class Stream:
    """One PortAudio stream.

    Attributes:
        period: The most frames that one callback has handled.
        xruns: Overruns and underruns that the driver reported.
    """

    def __init__(self, input_device: Device | None, inputs: int, output_device: Device | None, outputs: int) -> None:
        self._sounddevice = portaudio.load()
        import rtmixer

        devices = [device for device in (input_device, output_device) if device]
        self.name = " and ".join(dict.fromkeys(device.name for device in devices))
        self.sample_rate = devices[0].sample_rate
        self.period = self.xruns = self.callbacks = 0
        self._ring_type = rtmixer.RingBuffer
        self._silent_for, self._checked_at = 0.0, time.monotonic()
        settings = {"samplerate": self.sample_rate, "latency": "low"}
        inputs = input_device.channels_to_open("input", inputs) if input_device else 0
        outputs = output_device.channels_to_open("output", outputs) if output_device else 0
        with self._failing_to("open"):
            if input_device and output_device:
                pair = input_device.index, output_device.index
                self._stream = rtmixer.MixerAndRecorder(device=pair, channels=(inputs, outputs), **settings)
            elif input_device:
                self._stream = rtmixer.Recorder(device=input_device.index, channels=inputs, **settings)
            else:
                self._stream = rtmixer.Mixer(device=devices[0].index, channels=outputs, **settings)
        self._stated_latencies = np.atleast_1d(self._stream.latency).tolist()
        self._heartbeat = self._stream.fetch_and_reset_stats()

    @contextmanager
    def _failing_to(self, verb: str) -> Iterator[None]:
        try:
            yield
        except self._sounddevice.PortAudioError as error:
            raise DeviceError(f"could not {verb} {self.name}: {error}") from error

    def start(self) -> None:
        with self._failing_to("start"):
            self._stream.start()

    @property
    def latencies(self) -> list[int]:
        """Frames that the driver adds, for each direction that is open (input first)."""
        return [
            max(self.period, round(stated * self.sample_rate) if stated < MAX_DEVICE_LATENCY_SECONDS else 0)
            for stated in self._stated_latencies
        ]

    def ring(self, memory: np.ndarray) -> Any:
        """A ring buffer over `memory`, whose length is a power of two."""
        # A ring sees only bytes, and would play any other layout as noise.
        if memory.dtype != np.float32 or memory.ndim != 2 or not memory.flags.c_contiguous:
            raise TypeError("a ring needs C-contiguous float32 (frames, channels)")
        return self._ring_type(memory.strides[0], buffer=memory)

    def record(self, ring: Any, channels: Sequence[int]) -> Any:
        """Fill `ring` from these inputs (from 1). The action ends for good once the ring is full."""
        return self._stream.record_ringbuffer(ring, [int(number) for number in channels])

    def play(self, ring: Any, channels: Sequence[int]) -> Any:
        """Play `ring` on these outputs (from 1). The action ends for good once the ring is empty."""
        return self._stream.play_ringbuffer(ring, [int(number) for number in channels])

    def play_once(self, audio: np.ndarray, output: int) -> None:
        """Start playing ``(frames,)`` on one output."""
        self._stream.play_buffer(np.ascontiguousarray(audio, np.float32), [int(output)])

    def is_running(self, action: Any) -> bool:
        return action in self._stream.actions

    def cancel(self, action: Any) -> None:
        if self.is_running(action):
            self._stream.cancel(action)

    def check(self) -> None:
        """Gather the callback's statistics, and raise `DeviceError` if it no longer runs."""
        now = time.monotonic()
        # Capped, since time in which this process was suspended says nothing about the device.
        self._silent_for += min(now - self._checked_at, 5 * CHECK_SECONDS)
        self._checked_at = now
        if not self.is_running(self._heartbeat):
            stats = self._heartbeat.stats
            self.callbacks += stats.blocks
            self.period = max(self.period, stats.max_blocksize)
            self.xruns += max(stats.input_overflows, stats.output_underflows)  # JACK counts one as both
            self._heartbeat, self._silent_for = self._stream.fetch_and_reset_stats(), 0.0
        with self._failing_to("keep"):
            if not self._stream.active:
                raise DeviceError(f"lost {self.name}: it was unplugged, or its sound server stopped")
        if self._silent_for > STALL_SECONDS:
            raise DeviceError(f"lost {self.name}: it stalled, and gave no audio for {STALL_SECONDS:g} s")

    def close(self) -> None:
        self._stream.abort()
        self._stream.close()


class Interface:
    """The running input and output: one stream if they share a clock, else two.

    Attributes:
        input, output: None for a direction that is not open.
    """

    def __init__(self, input_device: Device | None, inputs: int, output_device: Device | None, outputs: int) -> None:
        self.input: Stream | None = None
        self.output: Stream | None = None
        self._streams: list[Stream] = []
        self._graph = None
        self._lost = False
        try:
            if any(device and device.on_jack for device in (input_device, output_device)):
                from rtbss.devices.jack_graph import JackGraph

                self._graph = JackGraph(input_device, output_device)
            if input_device and output_device and input_device.shares_clock_with(output_device):
                self.input = self.output = self._open(input_device, inputs, output_device, outputs)
            else:
                self.input = self._open(input_device, inputs, None, 0) if input_device else None
                self.output = self._open(None, 0, output_device, outputs) if output_device else None
            if self._graph:
                self._graph.find_own_ports()
            while any(stream.callbacks < SETTLE_CALLBACKS for stream in self._streams):
                self.wait(CHECK_SECONDS / 5)
        except BaseException:
            self.close()
            raise

    def _open(self, input_device: Device | None, inputs: int, output_device: Device | None, outputs: int) -> Stream:
        self._streams.append(stream := Stream(input_device, inputs, output_device, outputs))
        stream.start()
        return stream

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

    def check(self) -> None:
        """Raise `DeviceError` if a device is lost or has stalled."""
        try:
            for stream in self._streams:
                stream.check()
            if self._graph:
                self._graph.check()
        except DeviceError:
            self._lost = True
            raise

    def wait(self, seconds: float = CHECK_SECONDS) -> None:
        """Sleep, then `check`."""
        time.sleep(seconds)
        self.check()

    def close(self) -> None:
        """Close the streams, or abandon them if that hangs."""
        parts: list[Any] = [*self._streams, *([self._graph] if self._graph else [])]
        closer = threading.Thread(target=lambda: [part.close() for part in parts], daemon=True)
        closer.start()
        closer.join(CLOSE_LOST_SECONDS if self._lost else CLOSE_SECONDS)
        if closer.is_alive():
            portaudio.hanging.append(closer)
            atexit.unregister(portaudio.load()._exit_handler)  # it would hang the interpreter's exit as well
