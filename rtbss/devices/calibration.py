"""Measuring the room's response from each source position, for ``method="mdct"``."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import soxr

from rtbss.devices.hosts.interface import Interface
from rtbss.devices.hosts.lookup import Name
from rtbss.devices.hosts.patch import candidate_channels, channels_with_signal, choose_devices, listed
from rtbss.devices.hosts.portaudio import DeviceError
from rtbss.devices.path.inputs import Capture, listen
from rtbss.errors import InputError
from rtbss.limits import MIN_CHANNELS
from rtbss.storage.failures import naming
from rtbss.storage.reading import PathLike, Recording
from rtbss.storage.writing import write_audio
from rtbss.transforms.sweep import MAX_RESPONSE_SECONDS, room_response, sweep

LEVEL_DB = -12.0  # of the sweep's peak; louder beats more noise, and strains the loudspeaker
MIN_LEVEL_DB = -60.0
FILE_RATE = 48_000  # of the sweep that is played elsewhere
FILE_PAUSE_SECONDS = 1.0  # around it, since players clip the start and the end
ROUND_TRIP_SECONDS = 0.5  # the longest that is waited for
MAX_TAKE_SECONDS = 120
SILENCE = 1e-3  # of a sweep's peak; over a 16-bit file's dither


def _amplitude(level_db: float) -> np.float32:
    if not MIN_LEVEL_DB <= level_db <= 0:
        raise InputError(f"the sweep's level lies between {MIN_LEVEL_DB:g} and 0 dB, unlike {level_db}")
    return np.float32(10 ** (level_db / 20))


def _microphones(take: np.ndarray, sample_rate: int) -> tuple[int, ...]:
    found = channels_with_signal(take, sample_rate)
    if len(found) < MIN_CHANNELS:
        heard = f"only input {found[0]} carries" if found else "no input carries"
        raise InputError(f"the sweep is too quiet: {heard} signal, and separation needs two microphones")
    return found


class Calibrator:
    """Plays sweeps and records them. The arguments are those of `Live`.

    Attributes:
        channels: The microphones. Unless named, those that carry signal in the first good take.
        sample_rate: Of the filters.
    """

    def __init__(
        self,
        device: Name = None,
        *,
        input_device: Name = None,
        output_device: Name = None,
        channels: Sequence[int] | None = None,
        outputs: Sequence[int] = (1,),
        level_db: float = LEVEL_DB,
    ) -> None:
        self._amplitude = _amplitude(level_db)
        patch = choose_devices(device, input_device, output_device, needs_input=True, default_output=True)
        if not (patch.input and patch.output):
            raise DeviceError("there is no output to play the sweep on; name one with --output-device")
        if not len(outputs) or not 1 <= min(outputs) <= max(outputs) <= patch.output.outputs:
            raise InputError(f"the outputs are numbered from 1 to {patch.output.outputs}, unlike {listed(outputs)}")
        self.channels, self._chosen = candidate_channels(patch.input, channels, None), channels is not None
        self.sample_rate, self._outputs = patch.input.sample_rate, tuple(outputs)
        self._interface = Interface(patch.input, max(self.channels), patch.output, max(outputs))

    def measure(self, output: int | None = None) -> np.ndarray:
        """Play one sweep on one of `outputs` (by default the first), and return ``(taps, channels)``.

        A clipped or too quiet take raises `InputError`, and may be tried again.
        """
        stream_in, stream_out = self._interface.input, self._interface.output
        if not (stream_in and stream_out) or output not in (None, *self._outputs):
            raise InputError(f"the sweep can play on output {listed(self._outputs)}, not on {output}")
        played = self._amplitude * sweep(stream_out.sample_rate)
        capture = Capture(stream_in, self.channels)
        self._interface.wait()
        stream_out.play(played.astype(np.float32)[:, None], [output or self._outputs[0]])
        seconds = len(played) / stream_out.sample_rate + ROUND_TRIP_SECONDS + MAX_RESPONSE_SECONDS
        take = listen(self._interface, capture, round(seconds * self.sample_rate))
        channels = self.channels if self._chosen else _microphones(take, self.sample_rate)
        take = take[:, [self.channels.index(number) for number in channels]]
        response = room_response(take, _at_rate(played, stream_out.sample_rate, self.sample_rate), self.sample_rate)
        self.channels, self._chosen = channels, True
        return response

    def close(self) -> None:
        """Close the device."""
        self._interface.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def write_sweep(path: PathLike, level_db: float = LEVEL_DB) -> None:
    """Write the sweep to a new file, to play and record elsewhere."""
    pause = round(FILE_PAUSE_SECONDS * FILE_RATE)
    write_audio(path, np.pad(_amplitude(level_db) * sweep(FILE_RATE), pause), FILE_RATE, "wav24")


def response_from_file(
    path: PathLike, channels: Sequence[int] | None = None, sweep_path: PathLike | None = None
) -> tuple[np.ndarray, int]:
    """The filter ``(taps, channels)`` and its rate, from a recording of `write_sweep`'s sweep or another."""
    recording = Recording(path, channels, duration=MAX_TAKE_SECONDS + 1)
    rate = recording.sample_rate
    if sweep_path:
        played = _read_sweep(sweep_path, rate)
    else:
        played = _at_rate(_amplitude(LEVEL_DB) * sweep(FILE_RATE), FILE_RATE, rate)
    with naming(recording.label):
        if recording.channels < MIN_CHANNELS:
            raise InputError("the take is mono, and separation needs two microphones or more")
        take = recording.read()
        if len(take) > MAX_TAKE_SECONDS * rate:
            raise InputError(f"over {MAX_TAKE_SECONDS} s long; cut it to the one sweep")
        return room_response(take, played, rate), rate


def _read_sweep(path: PathLike, rate: int) -> np.ndarray:
    """Its loudest channel at `rate`, without the silence around it."""
    recording = Recording(path, duration=MAX_TAKE_SECONDS)
    audio = recording.read()
    if not np.isfinite(audio).all() or not audio.any():
        raise InputError(f"{path}: the sweep is silent, or has NaN samples")
    played = _at_rate(audio[:, audio.std(axis=0).argmax()], recording.sample_rate, rate)
    sounding = np.flatnonzero(np.abs(played) > SILENCE * np.abs(played).max())
    return played[sounding[0] : sounding[-1] + 1]


def _at_rate(played: np.ndarray, old_rate: int, new_rate: int) -> np.ndarray:
    return played if old_rate == new_rate else soxr.resample(played, old_rate, new_rate)
