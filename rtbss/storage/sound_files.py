"""WAV and its kin, through libsndfile."""

import contextlib
import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import soundfile

from rtbss.storage.headers import Part
from rtbss.storage.track import BLOCK_FRAMES, CUT_OFF, LEFT_OUT, Track

PLAIN_SUBTYPES = ("PCM_", "FLOAT", "DOUBLE", "ULAW", "ALAW")  # these can be read without their header
# Where a Vorbis stream has each of a WAV file's channels.
WAV_ORDER = {
    3: (0, 2, 1),
    5: (0, 2, 1, 3, 4),
    6: (0, 2, 1, 5, 3, 4),
    7: (0, 2, 1, 6, 5, 3, 4),
    8: (0, 2, 1, 7, 5, 6, 3, 4),
}


@dataclass
class SoundTrack(Track):
    """The audio of each part in turn. None stands for a file that libsndfile can take as it is."""

    parts: tuple[Part | None, ...] = (None,)

    def blocks(self, start: int = 0, dtype: str = "float32") -> Iterator[np.ndarray]:
        for part in self.parts:
            with _open(self.path, part) as sound:
                left = sound.frames - start
                with contextlib.suppress(soundfile.LibsndfileError):
                    if left > 0 and start:
                        sound.seek(start) if sound.seekable() else sound.read(start, "int16")
                    while left > 0 and len(block := sound.read(BLOCK_FRAMES, dtype, always_2d=True)):
                        left -= len(block)
                        order = WAV_ORDER.get(self.channels) if sound.subtype == "VORBIS" else None
                        yield block.take(order, axis=1) if order else block
                if left > 0:
                    self.faults.add(CUT_OFF)
                    return
                start = max(0, start - sound.frames)

    def coding(self, big_endian: bool) -> tuple[str, str]:
        """The first part's subtype and byte order. `big_endian` holds unless the header says otherwise."""
        with _open(self.path, self.parts[0]) as sound:
            return sound.subtype, _byte_order(sound, big_endian)


def sound_track(path: Path, parts: list[Part]) -> Track | None:
    """The track, with as many of the parts as are like the first; None if libsndfile cannot read that one."""
    as_it_is = not parts or (len(parts) == 1 and not parts[0].samples)
    track = None
    for part in [None] if as_it_is else parts:
        try:
            with _open(path, part) as sound:
                shape, frames, subtype = (sound.samplerate, sound.channels), sound.frames, sound.subtype
        except (soundfile.LibsndfileError, _NeedsHeaderError):
            if not track:
                return None
            shape = 0, 0
        track = track or SoundTrack(path, *shape, 0, subtype.startswith(PLAIN_SUBTYPES), parts=())
        if shape != (track.sample_rate, track.channels):
            track.faults.add(LEFT_OUT)
            break
        track.parts, track.frames = (*track.parts, part), (track.frames or 0) + frames
    return track


class _NeedsHeaderError(Exception):
    """The samples are coded in blocks, and so cannot be read past the declared length."""


@contextlib.contextmanager
def _open(path: Path, part: Part | None) -> Iterator[soundfile.SoundFile]:
    # Python opens the file, since libsndfile cannot take every name and hides the cause of a failure.
    with path.open("rb") as file:
        with soundfile.SoundFile(_Stretch(file, part.whole) if part else file.fileno(), closefd=False) as sound:
            if not (part and part.samples):
                yield sound
                return
            if not sound.subtype.startswith(PLAIN_SUBTYPES):
                raise _NeedsHeaderError
            coding = sound.samplerate, sound.channels, sound.subtype, _byte_order(sound, part.big_endian)
        with soundfile.SoundFile(_Stretch(file, part.samples), "r", *coding, "RAW") as sound:
            yield sound


def _byte_order(sound: soundfile.SoundFile, big_endian: bool) -> str:
    return sound.endian if sound.endian != "FILE" else "BIG" if big_endian else "LITTLE"


class _Stretch(io.RawIOBase):
    """Some of a file's bytes, as a file."""

    def __init__(self, file: BinaryIO, stretch: range) -> None:
        self._file, self._stretch, self._position = file, stretch, 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, (0, self._position, len(self._stretch))[whence] + offset)
        return self._position

    def readinto(self, buffer: Any) -> int:
        wanted = self._stretch[self._position : self._position + len(buffer)]
        self._file.seek(wanted.start)
        data = self._file.read(len(wanted))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
