"""Live separation on an audio interface."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from rtbss.devices.controls import Controls, choose_outputs, routing
from rtbss.devices.hosts.interface import Interface
from rtbss.devices.hosts.lookup import Name
from rtbss.devices.hosts.patch import PROBE_SECONDS, candidate_channels, choose_devices, listed, pick_channels
from rtbss.devices.path.inputs import Capture, listen
from rtbss.devices.separators import microphones_of
from rtbss.devices.session import Session
from rtbss.errors import InputError
from rtbss.limits import MIN_CHANNELS
from rtbss.storage.failures import naming
from rtbss.storage.reading import PathLike, Recording


class Live(Session):
    """Microphones in, stems out. `Session` describes the other options and the attributes.

    Args:
        device: Part of a name, or a number from `list_devices`, for input and output.
        input_device, output_device: The same, for one end. With no output named, monitoring starts muted,
            and with `record` no output is opened.
        channels: The inputs, from 1. By default, those among the first eight that carry signal.
        outputs: The output, from 1, of each stem in turn; one more carries the background. Fewer outputs
            than stems carry the monitor mix.
        mix: Play the monitor mix even if there are enough outputs.
        file: A recording to play in place of microphones.
        default_output: Whether to open the system's output if none is named and nothing is recorded.
    """

    def __init__(
        self,
        device: Name = None,
        *,
        input_device: Name = None,
        output_device: Name = None,
        channels: Sequence[int] | None = None,
        outputs: Sequence[int] | None = None,
        mix: bool = False,
        file: PathLike | None = None,
        default_output: bool = True,
        **options: Any,
    ) -> None:
        if file is not None and input_device is not None:
            raise InputError("a file takes the place of the input device, so give only one of them")
        self._named_channels = None if channels is None else tuple(map(int, channels))
        self._named_outputs, self._wants_mix = None if outputs is None else tuple(map(int, outputs)), mix
        self._recording = None if file is None else Recording(file, self._named_channels)
        default_output = default_output and options.get("record") is None
        self._patch = choose_devices(
            device, input_device, output_device, needs_input=file is None, default_output=default_output
        )
        super().__init__(**options)

    @property
    def _has_microphones(self) -> bool:
        return not self._recording

    def _open(self, running: ExitStack) -> tuple[Sequence[int] | Recording, list[int] | None]:
        self._prepare_input(self._named_channels)
        patch = self._patch
        self.output_name = patch.output.name if patch.output else None
        self._choose_outputs(available := patch.output.outputs if patch.output else 0)
        outputs = max(self.outputs, default=0)
        if self.debleed and patch.output_named:  # how many tracks there are is known only after the probe
            outputs = max(outputs, min(available, len(self.channels)))
        self._interface = Interface(patch.input, max(self.channels), patch.output, outputs)
        running.callback(self._interface.close)
        opened = self.channels
        if patch.input and self._named_channels is None and len(self.channels) > MIN_CHANNELS:
            self._probe()
            self._choose_outputs(available)
        muted = not patch.output_named and not self._recording  # a file cannot howl
        self.controls = Controls(routing(self.separator.stem_count, len(self.outputs), self.mix), muted)
        # An input that seemed empty may be a muted microphone, so a take keeps it all the same.
        if self._record is not None and self.channels != opened:
            return opened, [opened.index(number) for number in self.channels]
        return self._recording or self.channels, None

    def _explain(self) -> None:
        if not self._patch.output:
            cause = f"{self.input_name} has no outputs" if self._patch.output_named else "No output is named"
            self.notices.append(f"{cause}, so monitoring stays muted; --output-device names one.")
        elif self.controls.muted and not self._patch.output_named and not self._recording:
            self.notices.append(
                "Monitoring starts muted, because open speakers would howl. Unmute it on headphones, "
                "or name the output with --device or --output-device."
            )

    def _prepare_input(self, channels: Sequence[int] | None) -> None:
        """Settle the rate, and warm a separator up before any stream is open."""
        self._needed = microphones_of(self._settings)
        if recording := self._recording:
            self.input_name, self.sample_rate = recording.label, recording.sample_rate
            self.channels = tuple(range(1, 1 + recording.channels) if channels is None else channels)
            self.notices += recording.notices
            with naming(recording.label):
                self._warm_separator(len(self.channels))
        elif device := self._patch.input:
            self.input_name, self.sample_rate = device.name, device.sample_rate
            self.channels = candidate_channels(device, channels, self._needed)
            known = self._needed if channels is None else None
            self._warm_separator(min(known or len(self.channels), len(self.channels)))

    def _choose_outputs(self, available: int) -> None:
        outputs, stems = self._named_outputs, self.separator.stem_count
        self.outputs, self.mix = (), False
        if available:
            # The system's default is a pair of speakers or headphones, however many channels it claims.
            mix = self._wants_mix or not (self._patch.output_named or outputs)
            self.outputs, self.mix = choose_outputs(stems, available, outputs, mix)
        elif outputs is not None:
            raise InputError("outputs are chosen, but there is no output device; name one with --output-device")

    def _probe(self) -> None:
        if stream := self._interface.input:
            heard = listen(self._interface, Capture(stream, self.channels), round(PROBE_SECONDS * self.sample_rate))
            self.channels, notice = pick_channels(heard, self.sample_rate, self._needed)
            self.notices.append(notice)
            if len(self.channels) != self.separator.channels:
                with naming(f"inputs {listed(self.channels)} carry signal (--channels chooses others)"):
                    self._warm_separator(len(self.channels))
