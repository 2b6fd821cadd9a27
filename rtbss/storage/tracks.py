"""The audio tracks in a file, and the decoder that suits each."""

import stat
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

from rtbss.errors import InputError
from rtbss.storage.headers import Length, check_length
from rtbss.storage.track import BLOCK_FRAMES, CUT_OFF, UNDERSTATED, Track


class SoundTrack(Track):
    """The audio of a file that libsndfile decodes."""

    def blocks(self, start: int = 0) -> Iterator[np.ndarray]:
        if self.exact and start >= (self.frames or 0):
            return
        try:
            with self.path.open("rb") as file, _Sequential(file.fileno(), closefd=False) as sound:
                if start:
                    sound.seek(start)
                while len(block := sound.read(BLOCK_FRAMES, "float32", always_2d=True)):
                    start += len(block)
                    yield block
            if self.frames is not None and start < self.frames:
                self.faults.add(CUT_OFF)
        except soundfile.LibsndfileError:
            # libsndfile gives up at the first damaged frame, and FFmpeg reads on.
            from rtbss.storage.media import media_tracks

            rescue = media_tracks(self.path)[0]
            if rescue.sample_rate != self.sample_rate:
                raise InputError(f"{self.path}: damaged at {start / self.sample_rate:.1f} s") from None
            self.faults.add(CUT_OFF)
            yield from rescue.blocks(start)


class _Sequential(soundfile.SoundFile):
    def seekable(self) -> bool:
        """Otherwise soundfile seeks after every read, which fails in a FLAC file of undeclared length."""
        return False


def find_tracks(path: Path) -> list[Track]:
    """The audio tracks of a file, judged by its content and not by its name. There is at least one."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe or a device"
        raise InputError(f"{path}: this is {kind}, not an audio file")
    if not status.st_size:
        raise InputError(f"{path}: no audio data; the file is empty")
    with path.open("rb") as file:
        magic, length = file.read(4), check_length(file)
    faults = {CUT_OFF} if length is Length.CUT_OFF else set()
    if length is Length.UNDERSTATED:
        faults = {f"{UNDERSTATED}; some of it may be missing" if magic == b"FORM" else UNDERSTATED}

    # libsndfile stops early in these, and in an MP3 file of varying bit rate without a length tag.
    stops_early = length in (Length.UNDERSTATED, Length.CHAINED) and magic != b"FORM"
    if not stops_early and not magic.startswith((b"ID3", b"\xff")):
        try:
            with path.open("rb") as file, _Sequential(file.fileno(), closefd=False) as sound:
                frames = sound.frames if sound.frames < 1 << 62 else None
                return [SoundTrack(path, sound.samplerate, sound.channels, frames, frames is not None, faults)]
        except soundfile.LibsndfileError:
            pass

    from rtbss.storage.media import media_tracks

    tracks = media_tracks(path, ignore_length=length is Length.UNDERSTATED)
    for track in tracks:
        track.faults |= faults
    return tracks
