"""Live separation on an audio interface."""

import atexit
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeGuard

import numpy as np

import rtbss
from rtbss.devices import monitor, playback
from rtbss.devices.controls import Controls, choose_outputs, routing
from rtbss.devices.inputs import PROBE_SECONDS, Capture, listen
from rtbss.devices.interface import Interface
from rtbss.devices.lookup import Name
from rtbss.devices.noted_take import NotedRecorder
from rtbss.devices.patch import candidate_channels, choose_devices, listed, pick_channels
from rtbss.devices.path import AudioPath, Tap
from rtbss.devices.recording_queue import RecordingQueue
from rtbss.devices.status import DEAF_SECONDS, Status, warnings_of
from rtbss.devices.worker import Worker, prompt_interpreter
from rtbss.errors import InputError
from rtbss.limits import MIN_CHANNELS
from rtbss.storage.failures import naming
from rtbss.storage.filters import read_filters
from rtbss.storage.names import ALL_INPUTS
from rtbss.storage.reading import PathLike, Recording, as_paths, check_selection
from rtbss.storage.recorder import check_format, new_take
from rtbss.storage.writing import FORMATS

if TYPE_CHECKING:
    from rtbss.streaming.separator import Separator

MAX_BUFFER_MS = 1000


class Live:
    """Microphones in, stems out. It runs on its own thread, from construction until `close`.

    Args:
        device: Part of a name, or a number from `list_devices`, for input and output.
        input_device, output_device: The same, for one end. With no output named, monitoring starts muted,
            and with `record` no output is opened.
        channels: The inputs, from 1. By default, those among the first eight that carry signal.
        outputs: The output, from 1, of each stem in turn; one more carries the background. Fewer outputs
            than stems carry the monitor mix.
        mix: Play the monitor mix even if there are enough outputs.
        file: A recording to play in place of microphones.
        record: A folder, in which a new take keeps the input and the stems.
        mono, format: Of the take: each stem at its strongest microphone only, and a name from `writing.FORMATS`.
        default_output: Whether to open the system's output if none is named and nothing is recorded.
        prepare: Called with this run before any audio flows, to set its controls.
        duration: Seconds after which it ends.
        buffer_ms: From a frame's arrival to its playing. By default, one hop and a margin.
        make_separator: Called like `rtbss.Separator`, in its place.
        settings: For `rtbss.Separator`. `filters` may also be the paths of filter files.

    Attributes:
        controls: Solo, mute, gain and bypass.
        separator: Its `frozen`, `relearn` and `profile` may be used while it runs.
        input_name, output_name, sample_rate, channels, outputs, mix: What is in use.
        take: The folder being recorded into, if any.
        notices: What was chosen on the user's behalf.
        taps: Each is called with every block's stems and background, on the audio's thread, and must not wait.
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
        record: PathLike | None = None,
        mono: bool = False,
        format: str = "wav",
        default_output: bool = True,
        prepare: Callable[[Self], None] | None = None,
        duration: float | None = None,
        buffer_ms: float | None = None,
        make_separator: "Callable[..., Separator] | None" = None,
        **settings: Any,
    ) -> None:
        check_selection(None, 0, duration)
        if buffer_ms is not None and not 0 < buffer_ms <= MAX_BUFFER_MS:
            raise InputError(f"the buffer must be above 0 and at most {MAX_BUFFER_MS} ms, not {buffer_ms}")
        if file is not None and input_device is not None:
            raise InputError("a file takes the place of the input device, so give only one of them")
        self._make_separator, self._settings = make_separator or rtbss.Separator, settings
        channels = None if channels is None else tuple(map(int, channels))
        outputs = None if outputs is None else tuple(map(int, outputs))
        self._recording = None if file is None else Recording(file, channels)
        self._patch = choose_devices(
            device,
            input_device,
            output_device,
            needs_input=file is None,
            default_output=default_output and record is None,
        )
        self.notices: list[str] = []
        self.taps: list[Tap] = []
        self._mono, self._format = mono, format
        with ExitStack() as self._lasting, ExitStack() as running:
            self._prepare_input(channels)
            self._prepare_output(outputs, mix)
            monitor.warm_up()
            playback.warm_up()
            patch = self._patch
            self._interface = Interface(patch.input, max(self.channels), patch.output, max(self.outputs, default=0))
            running.callback(self._interface.close)
            opened = self.channels
            if patch.input and channels is None and len(self.channels) > MIN_CHANNELS:
                self._probe()
            if prepare:
                prepare(self)
            # An input that seemed empty may be a muted microphone, so a take keeps it all the same.
            spared = record is not None and self.channels != opened
            columns = [opened.index(number) for number in self.channels] if spared else None
            inputs = opened if spared else self.channels
            recorder = None if record is None else self._start_recorder(record, len(inputs), columns, running)
            self.take = recorder.folder if recorder else None
            running.enter_context(prompt_interpreter())
            ends = self._recording or inputs, self.outputs
            self._path = AudioPath(
                self._interface, self.separator, *ends, self.controls, recorder, buffer_ms, duration, columns
            )
            self._path.taps = self.taps
            self._worker = Worker(self._path, self._interface, running.pop_all())
            self._lasting = self._lasting.pop_all()
        atexit.register(self.close)

    def status(self) -> Status:
        """Meters and counters, as they are now."""
        path, peaks, inputs = self._path, self._path.monitor.peaks.tolist(), len(self.channels)
        loop = path.keeper.loop if path.keeper else None
        zero_seconds = 0 if self._recording else path.zero_frames / self.sample_rate
        return Status(
            seconds=path.frames / self.sample_rate,
            input_peaks=peaks[:inputs],
            stem_peaks=peaks[inputs:-1],
            background_peak=peaks[-1],
            clipping=(path.monitor.clipped > 0).tolist(),
            active=path.active.tolist(),
            heard_at=[self.channels[column] for column in path.monitor.microphones.chosen[:-1]],
            latency_ms=1000 * path.latency_seconds,
            load=path.load,
            dropouts=path.dropouts,
            dropped_seconds=path.dropped_frames / self.sample_rate,
            xruns=self._interface.xruns,
            bad_samples=self.separator.bad_samples,
            drift_ppm=loop.drift * 1e6 if loop else None,
            unseparated_seconds=path.unseparated_frames / self.sample_rate,
            learner_failures=self.separator.learning.failures,
            deaf=zero_seconds >= DEAF_SECONDS and not path.heard,
            warnings=warnings_of(path.shed, zero_seconds, self.separator.learning),
            notices=list(path.notices),
        )

    def wait(self, timeout: float | None = None) -> bool:
        """Return whether the run ended within `timeout` seconds. If it broke, raise the cause."""
        return self._worker.wait(timeout)

    def stop(self) -> None:
        """Ask the run to end, without waiting. A signal handler may call it."""
        self._worker.stop()

    def close(self) -> None:
        """End the run, and raise what broke it, unless `wait` has."""
        atexit.unregister(self.close)
        with self._lasting:
            self.stop()
            self.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _prepare_input(self, channels: Sequence[int] | None) -> None:
        """Settle the rate, and warm a separator up before any stream is open."""
        self._needed = _microphones_of(self._settings)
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

    def _warm_separator(self, microphones: int) -> None:
        settings = dict(self._settings)
        if _are_paths(settings.get("filters")):
            settings["filters"] = read_filters(settings["filters"], self.sample_rate, microphones)
        self._lasting.close()
        self.separator = self._make_separator(self.sample_rate, microphones, realtime=True, **settings)
        self._lasting.callback(self.separator.close)
        self.separator.warm_up()

    def _prepare_output(self, outputs: Sequence[int] | None, mix: bool) -> None:
        device, named, stems = self._patch.output, self._patch.output_named, self.separator.stem_count
        self.output_name = device.name if device else None
        self.outputs: tuple[int, ...] = ()
        self.mix = False
        if device:
            # The system's default is a pair of speakers or headphones, however many channels it claims.
            self.outputs, self.mix = choose_outputs(stems, device.outputs, outputs, mix or not (named or outputs))
        elif outputs is not None:
            raise InputError("outputs are chosen, but there is no output device; name one with --output-device")
        muted = not named and not self._recording  # a file cannot howl
        if muted and device:
            self.notices.append(
                "Monitoring starts muted, because open speakers would howl. Unmute it on headphones, "
                "or name the output with --device or --output-device."
            )
        elif not device:
            cause = f"{self.input_name} has no outputs" if named else "No output is named"
            self.notices.append(f"{cause}, so monitoring stays muted; --output-device names one.")
        self.controls = Controls(routing(stems, len(self.outputs), self.mix), muted)

    def _probe(self) -> None:
        if stream := self._interface.input:
            heard = listen(self._interface, Capture(stream, self.channels), round(PROBE_SECONDS * self.sample_rate))
            self.channels, notice = pick_channels(heard, self.sample_rate, self._needed)
            self.notices.append(notice)
            if len(self.channels) != self.separator.channels:
                with naming(f"inputs {listed(self.channels)} carry signal (--channels chooses others)"):
                    self._warm_separator(len(self.channels))

    def _start_recorder(
        self, folder: PathLike, inputs: int, columns: list[int] | None, running: ExitStack
    ) -> RecordingQueue:
        check_format(self._format, inputs)
        shape = self.sample_rate, inputs, self.separator.stem_count, columns
        take = new_take(Path(folder))
        noted = NotedRecorder(self.separator, take, *shape, mono=self._mono, format=self._format)
        recorder = RecordingQueue(noted)
        running.callback(recorder.close)
        if columns:
            kept = ALL_INPUTS + FORMATS[self._format].suffix
            self.notices.append(f"In case a microphone was off, {kept} keeps inputs 1 to {inputs}.")
        return recorder


def _are_paths(filters: Any) -> TypeGuard[PathLike | Sequence[PathLike]]:
    first = filters[0] if isinstance(filters, list | tuple) and filters else filters
    return isinstance(first, str | os.PathLike)


def _microphones_of(settings: dict[str, Any]) -> int | None:
    """The number of microphones that a profile or filters were made for."""
    filters, profile = settings.get("filters"), settings.get("profile")
    if _are_paths(filters):
        return Recording(as_paths(filters)[0]).channels
    if filters is not None and np.ndim(filters) == 3:
        return np.shape(filters)[2]
    return profile.channels if profile else None
