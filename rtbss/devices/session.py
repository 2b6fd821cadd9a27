"""What `Live` and `Node` share: a separator, controls and a take around running streams."""

import atexit
import math
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import rtbss
from rtbss.devices.controls import Controls
from rtbss.devices.hosts.streams import Streams
from rtbss.devices.keeping.noted_take import NotedRecorder
from rtbss.devices.keeping.recording_queue import RecordingQueue
from rtbss.devices.path.base import AudioPath, Tap
from rtbss.devices.path.buffered import BufferedPath
from rtbss.devices.path.direct import DirectPath
from rtbss.devices.path.worker import Worker, prompt_interpreter
from rtbss.devices.separators import track_separator, warm_separator
from rtbss.devices.status import DEAF_SECONDS, LESS_WORK, MORE_TIME, Status, warnings_of
from rtbss.errors import InputError
from rtbss.storage.names import ALL_INPUTS
from rtbss.storage.reading import PathLike, Recording, check_selection
from rtbss.storage.recorder import check_format, new_take
from rtbss.storage.writing import FORMATS
from rtbss.streaming.stream import compiled

if TYPE_CHECKING:
    from rtbss.streaming.separator import Separator

MAX_BUFFER_MS = 1000
ROOM_FOR_A_HOP = 3  # times its quickest: cold caches double that, and a graph's other clients need time too


class Session:
    """A run, on a thread of its own, from construction until `close`.

    Args:
        record: A folder, in which a new take keeps the input and the stems.
        mono, format: Of the take: each stem at its strongest microphone only, and a name from `writing.FORMATS`.
        prepare: Called with this run before any audio flows, to set its controls.
        duration: Seconds after which it ends.
        buffer_ms: From a frame's arrival to its playing. By default there is none if the work can be done in the
            audio callback, and else the time of a hop's work and a margin.
        debleed, reduction_db: Run `rtbss.Debleeder` instead. Stem k is then input k, cleaned, and the background is
            the bleed.
        make_separator: Called like `rtbss.Separator`, in its place.
        settings: For `rtbss.Separator`. `profile` and `filters` may also be the paths of their files.

    Attributes:
        controls: Solo, mute, gain and bypass.
        separator: Its `frozen`, `relearn` and `profile` may be used while it runs.
        input_name, output_name, sample_rate, channels, outputs, mix, debleed: What is in use.
        take: The folder being recorded into, if any.
        notices: What was chosen on the user's behalf.
        taps: Each is called with every block's stems, on the run's thread, and must not wait.
    """

    controls: Controls
    input_name: str
    output_name: str | None
    sample_rate: int
    channels: tuple[int, ...]
    outputs: tuple[int, ...]
    mix: bool
    _interface: Streams

    def __init__(
        self,
        *,
        record: PathLike | None = None,
        mono: bool = False,
        format: str = "wav",
        prepare: Callable[[Self], None] | None = None,
        duration: float | None = None,
        buffer_ms: float | None = None,
        debleed: bool = False,
        reduction_db: float | None = None,
        make_separator: "Callable[..., Separator] | None" = None,
        **settings: Any,
    ) -> None:
        check_selection(None, 0, duration)
        if buffer_ms is not None and not 0 < buffer_ms <= MAX_BUFFER_MS:
            raise InputError(f"the buffer must be above 0 and at most {MAX_BUFFER_MS} ms, not {buffer_ms}")
        if debleed:
            make_separator = partial(track_separator, reduction_db=reduction_db)
        elif reduction_db is not None:
            raise InputError("--reduction limits what --debleed cuts, so it needs that")
        if isinstance(settings.get("profile"), str | os.PathLike):
            settings["profile"] = rtbss.Profile.load(settings["profile"])
        self.debleed, self._record, self._mono, self._format = debleed, record, mono or debleed, format
        self._duration, self._buffer_ms = duration, buffer_ms
        self._make_separator, self._settings = make_separator or rtbss.Separator, settings
        self.notices: list[str] = []
        self.taps: list[Tap] = []
        with ExitStack() as running:
            self._last_separator = running.enter_context(ExitStack())
            source, columns = self._open(running)
            if debleed and self.mix:  # or the mix would put back what was taken out
                self.controls.mute("background")
            if prepare:
                prepare(self)
            self._explain()
            inputs = source.channels if isinstance(source, Recording) else len(source)
            recorder = None if record is None else self._start_recorder(record, inputs, columns, running)
            self.take = recorder.folder if recorder else None
            running.enter_context(prompt_interpreter())
            self._path = self._choose_path(source, columns, recorder)
            self._path.taps = self.taps
            self._path.state_latency()
            self._worker = Worker(self._path, self._interface, running.pop_all())
        atexit.register(self.close)

    def status(self) -> Status:
        """Meters and counters, as they are now."""
        path, peaks, inputs = self._path, self._path.monitor.peaks.tolist(), len(self.channels)
        zero_seconds = path.zero_frames / self.sample_rate if self._has_microphones else 0
        remedy = MORE_TIME if isinstance(path, DirectPath) else LESS_WORK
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
            drift_ppm=None if path.drift is None else path.drift * 1e6,
            unseparated_seconds=path.unseparated_frames / self.sample_rate,
            learner_failures=self.separator.learning.failures,
            deaf=zero_seconds >= DEAF_SECONDS and not path.heard,
            warnings=warnings_of(path.shed, zero_seconds, self.separator.learning, remedy),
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
        self.stop()
        self.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _has_microphones(self) -> bool:
        """Whether an input of nothing but zeros is a fault."""
        raise NotImplementedError

    def _open(self, running: ExitStack) -> tuple[Sequence[int] | Recording, list[int] | None]:
        """Set the attributes, and leave the closing of `_interface` to `running`.

        Returns what is to be read and, if more is recorded than separated, which of its columns are microphones.
        """
        raise NotImplementedError

    def _explain(self) -> None:
        """Add the notices that depend on the controls."""

    def _choose_path(
        self, source: Sequence[int] | Recording, columns: list[int] | None, recorder: RecordingQueue | None
    ) -> AudioPath:
        interface, separator, duration = self._interface, self.separator, self._duration
        rest, hop = (self.outputs, self.controls, recorder), compiled(separator)
        work = ROOM_FOR_A_HOP * hop.seconds if hop else math.inf
        stream = interface.input if interface.input is interface.output else None
        if stream and not isinstance(source, Recording) and self._buffer_ms is None:
            if hop and work * math.ceil(stream.period / separator.hop) <= stream.period / self.sample_rate:
                return DirectPath(interface, separator, hop, source, *rest, duration, columns)
            self.notices.append("This is too much work for the audio callback, so it is done behind a buffer.")
        return BufferedPath(interface, separator, source, *rest, self._buffer_ms, duration, columns, work)

    def _warm_separator(self, microphones: int) -> None:
        """In place of any earlier one."""
        self._last_separator.close()
        self.separator = warm_separator(self._make_separator, self.sample_rate, microphones, self._settings)
        self._last_separator.callback(self.separator.close)

    def _start_recorder(
        self, folder: PathLike, inputs: int, columns: list[int] | None, running: ExitStack
    ) -> RecordingQueue:
        check_format(self._format, inputs)
        shape = new_take(Path(folder)), self.sample_rate, inputs, self.separator.stem_count, columns
        controls = self.controls  # and not this run, which would then hold itself
        learner = None if self.debleed else self.separator  # its people are not the tracks
        noted = NotedRecorder(learner, *shape, names=lambda: controls.names, mono=self._mono, format=self._format)
        recorder = RecordingQueue(noted)
        running.callback(recorder.close)
        if columns:
            kept = ALL_INPUTS + FORMATS[self._format].suffix
            self.notices.append(f"In case a microphone was off, {kept} keeps inputs 1 to {inputs}.")
        return recorder
