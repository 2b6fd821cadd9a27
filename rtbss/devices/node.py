"""Live separation as a node of a JACK or PipeWire graph."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from rtbss import checks, limits
from rtbss.devices.controls import Controls, routing
from rtbss.devices.hosts.jack_stream import JackStream
from rtbss.devices.hosts.streams import Streams
from rtbss.devices.separators import microphones_of
from rtbss.devices.session import Session
from rtbss.devices.status import DEAF_SECONDS, Status


class Node(Session):
    """The ports ``in_1``, ... and ``stem_1``, ... and ``background``, unconnected.

    With `debleed`, the outputs are ``out_1``, ... `Session` describes that and the other options.

    Args:
        name: Of the node. It must be free.
        inputs: The number of microphones. By default that of the profile or the filters, or else 2.
        mix: Offer the monitor mix in place of the stems, on the ports ``mix_1``, ...
        outputs: How many of those.

    Attributes:
        input_ports, output_ports: Their names, without the node's.
        stream: Its `period`, and in `wiring.watch` the `durations` of its callbacks.
    """

    def __init__(
        self, name: str = "rtbss", inputs: int | None = None, *, mix: bool = False, outputs: int = 2, **options: Any
    ) -> None:
        self.input_name = self.output_name = name
        self._inputs = None if inputs is None else checks.check_channels(inputs)
        self.mix, self._mix_outputs = mix, checks.whole_number("outputs", outputs, 1, limits.MAX_CHANNELS)
        super().__init__(**options)

    def status(self) -> Status:
        status = super().status()
        if self.stream.patched or self._path.zero_frames < DEAF_SECONDS * self.sample_rate:
            return status
        unpatched = f"Nothing is connected to {self.input_name}:in_1 or the other inputs."
        return replace(status, warnings=[unpatched, *status.warnings])

    @property
    def _has_microphones(self) -> bool:
        return self.stream.patched

    def _open(self, running: ExitStack) -> tuple[Sequence[int], None]:
        self.stream = JackStream(self.input_name)
        self._interface = Streams(self.stream)
        running.callback(self._interface.close)
        self.sample_rate = self.stream.sample_rate
        self.channels = _numbers(self._inputs or microphones_of(self._settings) or limits.MIN_CHANNELS)
        self._warm_separator(len(self.channels))
        stems = self.separator.stem_count
        self.input_ports = [f"in_{number}" for number in self.channels]
        if self.mix:
            self.output_ports = [f"mix_{number}" for number in _numbers(self._mix_outputs)]
        elif self.debleed:
            self.output_ports = [f"out_{number}" for number in self.channels]
        else:
            self.output_ports = [*(f"stem_{number}" for number in _numbers(stems)), "background"]
        self.outputs = _numbers(len(self.output_ports))
        self.controls = Controls(routing(stems, len(self.outputs), self.mix))  # unconnected, it cannot howl
        self.stream.start(self.input_ports, self.output_ports, self.separator.latency)
        self._interface.settle()
        return self.channels, None


def _numbers(count: int) -> tuple[int, ...]:
    return tuple(range(1, 1 + count))
