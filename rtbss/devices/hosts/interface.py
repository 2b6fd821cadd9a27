"""An audio interface, through PortAudio."""

import atexit
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from rtbss.devices.hosts import portaudio
from rtbss.devices.hosts.callback import CHUNK, Wiring, serve
from rtbss.devices.hosts.portaudio import Device, DeviceError
from rtbss.devices.hosts.stopwatch import lap, now
from rtbss.devices.hosts.streams import Stream, Streams
from rtbss.kernels.jit import audio_kernel
from rtbss.kernels.native import Pinned, address_of, contents, floats_at, publish

MAX_DEVICE_LATENCY_SECONDS = 2.0  # on JACK ports that state none, PortAudio reports about a day
XRUN_FLAGS = 0b110  # paInputOverflow and paOutputUnderflow


@audio_kernel
def _on_audio(
    heard_at: int, played_at: int, frames: int, _times: int, flags: int, pinned: Pinned[tuple[Wiring, np.ndarray]]
) -> int:
    """A ``PaStreamCallback``. Beside the wiring is the output's latency, for which the driver can wait."""
    wiring, latency = contents(pinned)
    began = now(wiring.watch)
    inputs, outputs = wiring.inputs, wiring.outputs
    heard, played = floats_at(heard_at, frames * inputs.shape[1]), floats_at(played_at, frames * outputs.shape[1])
    for start in range(0, frames, CHUNK):
        count = min(frames - start, CHUNK)
        for frame in range(count):
            for channel in range(inputs.shape[1]):
                inputs[frame, channel] = heard[(start + frame) * inputs.shape[1] + channel]
        serve(wiring, count)
        for frame in range(count):
            for channel in range(outputs.shape[1]):
                played[(start + frame) * outputs.shape[1] + channel] = outputs[frame, channel]
    publish(wiring.period, max(wiring.period[0], frames))
    publish(wiring.xruns, wiring.xruns[0] + (flags & XRUN_FLAGS != 0))
    lap(wiring.watch, began, frames, max(wiring.period[0], latency[0]))
    return 0


class PortAudioStream(Stream):
    """One stream, in one direction or both."""

    def __init__(self, input_device: Device | None, inputs: int, output_device: Device | None, outputs: int) -> None:
        sounddevice = self._sounddevice = portaudio.load()
        devices = [device for device in (input_device, output_device) if device]
        inputs = input_device.channels_to_open("input", inputs) if input_device else 0
        outputs = output_device.channels_to_open("output", outputs) if output_device else 0
        name = " and ".join(dict.fromkeys(device.name for device in devices))
        super().__init__(name, devices[0].sample_rate)
        self.wire(inputs, outputs)
        self._pinned = Pinned((self.wiring, latency := np.zeros(1, int)))
        ends: dict[str, object]
        if input_device and output_device:
            ends = {"kind": "duplex", "device": [device.index for device in devices], "channels": (inputs, outputs)}
        else:
            ends = {"kind": "input" if inputs else "output", "device": devices[0].index, "channels": inputs or outputs}
        unsigned_long = np.uint32(0)  # which on Windows has no more bits than that
        callback = address_of(_on_audio, 0, 0, unsigned_long, 0, unsigned_long, self._pinned)
        with self._failing_to("open"):
            self._stream = sounddevice._StreamBase(  # its way to a callback in C
                **ends,
                samplerate=self.sample_rate,
                latency="low",
                dtype="float32",
                callback=callback,
                userdata=sounddevice._ffi.cast("void*", self._pinned.address),
            )
        self._stated_latencies = np.atleast_1d(self._stream.latency).tolist()
        latency[0] = self.latencies[-1]

    @contextmanager
    def _failing_to(self, verb: str) -> Iterator[None]:
        try:
            yield
        except self._sounddevice.PortAudioError as error:
            raise DeviceError(f"could not {verb} {self.name}: {error}") from error

    def start(self) -> None:
        self._hold()
        with self._failing_to("start"):
            self._stream.start()

    @property
    def latencies(self) -> list[int]:
        return [
            max(self.period, round(stated * self.sample_rate) if stated < MAX_DEVICE_LATENCY_SECONDS else 0)
            for stated in self._stated_latencies
        ]

    def abandon(self, closer: threading.Thread) -> None:
        portaudio.hanging.append(closer)
        atexit.unregister(self._sounddevice._exit_handler)  # it would hang the interpreter's exit as well

    def _close_host(self) -> None:
        self._stream.abort()
        self._stream.close()

    def _check_host(self) -> None:
        with self._failing_to("keep"):
            if not self._stream.active:
                raise DeviceError(f"lost {self.name}: it was unplugged, or its sound server stopped")


class Interface(Streams):
    """So many of the first inputs and outputs of these devices, running."""

    def __init__(self, input_device: Device | None, inputs: int, output_device: Device | None, outputs: int) -> None:
        super().__init__()
        try:
            if any(device and device.on_jack for device in (input_device, output_device)):
                from rtbss.devices.hosts.jack_graph import JackGraph

                self._watchers.append(JackGraph(input_device, output_device))
            if input_device and output_device and input_device.shares_clock_with(output_device):
                self.input = self.output = both = PortAudioStream(input_device, inputs, output_device, outputs)
                both.start()
            else:
                if input_device:
                    self.input = listening = PortAudioStream(input_device, inputs, None, 0)
                    listening.start()
                if output_device:
                    self.output = playing = PortAudioStream(None, 0, output_device, outputs)
                    playing.start()
            for graph in self._watchers:
                graph.find_own_ports()
            self.settle()
        except BaseException:
            self.close()
            raise
