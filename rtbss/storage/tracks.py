"""The audio tracks in a file, and the decoder that suits each."""

import mimetypes
import stat
from contextlib import suppress
from pathlib import Path

from rtbss.errors import InputError
from rtbss.storage.headers import inspect
from rtbss.storage.track import LEFT_OUT, UNDERSTATED, Track
from rtbss.storage.uncompressed import sound_track

# libsndfile opens these too, but it stops at a wrong length, at damage and where streams are chained, takes no notice
# of timestamps, and leaves the channels in Vorbis's order.
COMPRESSED = (b"fLaC", b"OggS", b"ID3", b"\xff")


def find_tracks(path: Path) -> list[Track]:
    """The audio tracks of a file, judged by its content and not by its name. There is at least one."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe or a device"
        raise InputError(f"{path}: this is {kind}, not an audio file")
    if not status.st_size:
        raise InputError(f"{path}: no audio data; the file is empty")
    with path.open("rb") as file:
        magic, layout = file.read(4), inspect(file)

    if not magic.startswith(COMPRESSED) and (track := sound_track(path, layout.parts)):
        tracks = [track]
    else:
        from rtbss.storage.media import media_tracks

        # FFmpeg reads only the first of joined files, and only a WAV file past its declared length.
        ignore_length = UNDERSTATED in layout.faults and magic in (b"RIFF", b"RF64", b"BW64")
        if layout.parts[1:] or (UNDERSTATED in layout.faults and not ignore_length):
            layout.faults = {LEFT_OUT}
        tracks = media_tracks(path, ignore_length)
    for track in tracks:
        track.faults |= layout.faults
        track.time_code = layout.time_code
    return tracks


def is_audio(path: Path) -> bool:
    """Whether a file of unknown kind begins with audio that decodes. Pictures and text are passed over quickly."""
    with suppress(InputError, OSError):
        if not path.is_file() or (mimetypes.guess_type(f"file{path.suffix}")[0] or "").startswith("image/"):
            return False
        with path.open("rb") as file:
            if min(file.read(4096), default=ord("\t")) >= ord("\t"):  # text, and so is a playlist
                return False
        return next(find_tracks(path)[0].blocks(), None) is not None
    return False
