"""A client of JACK or PipeWire. Every callback is compiled, so that no thread of the server's waits for Python."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rtbss.devices.hosts import jack_library
from rtbss.devices.hosts.callback import CHUNK, Wiring, serve
from rtbss.devices.hosts.portaudio import DeviceError
from rtbss.devices.hosts.stopwatch import lap, now
from rtbss.devices.hosts.streams import Stream
from rtbss.errors import InputError
from rtbss.kernels.jit import audio_kernel
from rtbss.kernels.native import Pinned, address_of, call, contents, floats_at, observe, publish, shared_number

CAPTURE = 0  # JackCaptureLatency


class _Library(NamedTuple):
    """Addresses of the functions with these names."""

    port_get_buffer: int
    port_get_latency_range: int
    port_set_latency_range: int


class _Client(NamedTuple):
    wiring: Wiring
    library: _Library
    inputs: np.ndarray
    outputs: np.ndarray
    latency: np.ndarray
    latency_range: np.ndarray
    gone: np.ndarray


@audio_kernel
def _on_process(frames: int, pinned: Pinned[_Client]) -> int:
    client = contents(pinned)
    wiring, library = client.wiring, client.library
    began = now(wiring.watch)
    for start in range(0, frames, CHUNK):
        count = min(frames - start, CHUNK)
        for channel in range(len(client.inputs)):
            port = floats_at(call(library.port_get_buffer, (client.inputs[channel], frames)), frames)
            for frame in range(count):
                wiring.inputs[frame, channel] = port[start + frame]
        serve(wiring, count)
        for channel in range(len(client.outputs)):
            port = floats_at(call(library.port_get_buffer, (client.outputs[channel], frames)), frames)
            for frame in range(count):
                port[start + frame] = wiring.outputs[frame, channel]
    publish(wiring.period, frames)
    lap(wiring.watch, began, frames, frames)
    return 0


@audio_kernel
def _on_latency(mode: int, pinned: Pinned[_Client]) -> None:
    """Every output depends on every input, so each end gets the whole range of the other, and our own on top."""
    client = contents(pinned)
    known, told = (client.inputs, client.outputs) if mode == CAPTURE else (client.outputs, client.inputs)
    span, least, most = client.latency_range, 1 << 32, 0
    for port in known:
        call(client.library.port_get_latency_range, (port, mode, span.ctypes.data))
        least, most = min(least, int(span[0])), max(most, int(span[1]))
    for port in told:  # PipeWire may come here again from within the call, and use `span`
        span[0], span[1] = least + observe(client.latency), most + observe(client.latency)
        call(client.library.port_set_latency_range, (port, mode, span.ctypes.data))


@audio_kernel
def _on_xrun(pinned: Pinned[_Client]) -> int:
    xruns = contents(pinned).wiring.xruns
    publish(xruns, xruns[0] + 1)
    return 0


@audio_kernel
def _on_shutdown(pinned: Pinned[_Client]) -> None:
    publish(contents(pinned).gone, 1)


def _open_client(name: str) -> Any:
    jack = jack_library.load()
    try:
        client = jack.Client(name, no_start_server=True)
    except jack.JackError as error:
        raise DeviceError("no JACK server is running; on PipeWire, start it as `pw-jack rtbss node`") from error
    # JACK would rename it, and PipeWire would let two share their ports' names.
    if client.name != name or any(port.name.startswith(f"{name}:") for port in client.get_ports()):
        client.close()
        raise DeviceError(f"there is a node named {name} already; give this one another --name")
    return client


class JackStream(Stream):
    """A client with exactly this `name`. It tells the rate at once, and joins the graph at `start`.

    Attributes:
        patched: Whether anything was connected to an input at the last `check`.
    """

    def __init__(self, name: str) -> None:
        jack = jack_library.load()
        if not name or ":" in name or not name.isprintable() or len(name.encode()) >= jack.client_name_size() - 1:
            raise InputError(
                f"a node's name has 1 to {jack.client_name_size() - 2} printable bytes and no colon, unlike {name!r}"
            )
        jack_library.silence()
        self._client = jack_library.request(lambda: _open_client(name))
        super().__init__("the sound server", self._client.samplerate)
        self.patched, self._stated = False, 0

    def start(self, inputs: Sequence[str], outputs: Sequence[str], latency: int) -> None:
        """Join the graph with these ports, unconnected."""
        client = self._client
        self.wire(len(inputs), len(outputs))
        state = _Client(
            self.wiring,
            _Library(*map(jack_library.address, _Library._fields)),
            inputs=np.zeros(len(inputs), np.int64),
            outputs=np.zeros(len(outputs), np.int64),
            latency=shared_number(latency),
            latency_range=np.zeros(2, np.uint32),
            gone=shared_number(),
        )
        self._state = Pinned(state)
        for setter, callback, *arguments in (
            ("set_process_callback", _on_process, np.uint32(0)),
            ("set_latency_callback", _on_latency, np.uint32(0)),
            ("set_xrun_callback", _on_xrun),
            ("on_shutdown", _on_shutdown),
        ):
            function = address_of(callback, *arguments, self._state)
            jack_library.run(setter, jack_library.handle(client), function, self._state.address)

        def join() -> None:  # last, as a patchbay sees ports at once, and cannot connect them until they are active
            state.inputs[:] = [jack_library.handle(client.inports.register(name)) for name in inputs]
            state.outputs[:] = [jack_library.handle(client.outports.register(name)) for name in outputs]
            client.activate()

        self._hold()
        try:
            jack_library.request(join)
        except jack_library.load().JackError as error:
            raise DeviceError(f"could not join the graph: {error}") from error

    @property
    def latencies(self) -> list[int]:
        """None: what lies before and after a node is for the graph to add up."""
        return [0, 0]

    def state_latency(self, frames: int) -> None:
        if frames != self._stated:  # also at first, as PipeWire does not ask until something is connected
            publish(self._state.value.latency, frames)
            self._stated, client = frames, jack_library.handle(self._client)
            jack_library.request(lambda: jack_library.run("recompute_total_latencies", client))

    def _close_host(self) -> None:
        with jack_library.turn:
            self._client.close()

    def _check_host(self) -> None:
        if observe(self._state.value.gone):
            raise DeviceError("lost the sound server: it stopped")
        if (rate := self._client.samplerate) != self.sample_rate:
            raise DeviceError(f"lost the sound server: it changed its rate from {self.sample_rate} to {rate} Hz")
        self.patched = any(port.number_of_connections for port in self._client.inports)
