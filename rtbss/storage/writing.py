"""Writing audio files of any size."""

import os
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import soundfile

from rtbss.errors import InputError
from rtbss.storage.growing_wav import FLOAT_BITS, GrowingWav, to_steps

MAX_FLAC_CHANNELS = 8


class Format(NamedTuple):
    """How samples are stored. Only floats can pass full scale."""

    suffix: str
    bits: int

    @property
    def ceiling(self) -> float:
        """The largest sample that it holds."""
        return np.inf if self.bits == FLOAT_BITS else 1 - 2.0 ** (1 - self.bits)


FORMATS = {
    "wav": Format(".wav", FLOAT_BITS),
    "wav24": Format(".wav", 24),
    "wav16": Format(".wav", 16),
    "flac": Format(".flac", 24),
    "flac16": Format(".flac", 16),
}


def check_format(format: str, channels: int = 1) -> None:
    """Refuse a format that does not exist, or cannot hold this many channels."""
    if format not in FORMATS:
        raise InputError(f"the format must be one of {', '.join(FORMATS)}, not {format!r}")
    if FORMATS[format].suffix == ".flac" and channels > MAX_FLAC_CHANNELS:
        raise InputError(f"FLAC holds up to {MAX_FLAC_CHANNELS} channels, not {channels}; use wav24 or --mono")


class AudioWriter:
    """A new file, written block by block. An existing one raises `FileExistsError`.

    `time_code` is the first frame's number since midnight. Only WAV files keep it.
    """

    def __init__(
        self, path: Path, sample_rate: int, channels: int, format: str = "wav", time_code: int | None = None
    ) -> None:
        check_format(format, channels)
        suffix, bits = FORMATS[format]
        shape = path, sample_rate, channels, bits
        self._file = GrowingWav(*shape, time_code) if suffix == ".wav" else Flac(*shape)

    def write(self, block: np.ndarray) -> None:
        """Append ``(frames, channels)``. Integer formats round to the nearest step, and clip."""
        self._file.write(block)

    def close(self) -> None:
        """Complete the file."""
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Flac:
    """A new FLAC file. Its header gets the length when it is closed."""

    def __init__(self, path: Path, sample_rate: int, channels: int, bits: int) -> None:
        self._path, self._bits, self.frames = path, bits, 0
        # Python opens the file, since libsndfile cannot take every name and hides the cause of a failure.
        self._file = path.open("xb", buffering=0)
        try:
            self._sound = soundfile.SoundFile(
                self._file.fileno(), "w", sample_rate, channels, f"PCM_{bits}", None, "FLAC", False
            )
        except soundfile.LibsndfileError as error:
            self._file.close()
            raise self._failure() from error

    def write(self, block: np.ndarray) -> None:
        try:
            self._sound.write(to_steps(block, self._bits))
        except (soundfile.LibsndfileError, AssertionError) as error:  # soundfile asserts on a short write
            raise self._failure() from error
        self.frames += len(block)

    def close(self) -> None:
        if self._file.closed:
            return
        with self._file:
            try:
                self._sound.close()
            except soundfile.LibsndfileError as error:
                raise self._failure() from error

    def _failure(self) -> OSError:
        return OSError(f"{self._path}: could not be written; is the disk full?")


def write_audio(path: str | os.PathLike[str], audio: np.ndarray, sample_rate: int, format: str = "wav") -> None:
    """Write ``(frames, channels)`` or ``(frames,)`` to a new file."""
    channels = audio.shape[1] if audio.ndim > 1 else 1
    with AudioWriter(Path(path), sample_rate, channels, format) as writer:
        writer.write(audio)
