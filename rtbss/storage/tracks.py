"""The audio tracks in a file, and the decoder that suits each."""

import mimetypes
import stat
from contextlib import suppress
from pathlib import Path

from rtbss.errors import InputError
from rtbss.storage.headers import inspect
from rtbss.storage.ogg import check_pages
from rtbss.storage.sound_files import sound_track
from rtbss.storage.track import CUT_OFF, LEFT_OUT, UNDERSTATED, Track

# libsndfile opens these too, but it stops at a wrong length, at damage and where streams are chained, and takes no
# notice of timestamps.
COMPRESSED = (b"fLaC", b"OggS", b"ID3", b"\xff")
CAF_ALAC = b"caff", b"alac"  # its mark and codec. FFmpeg reads it as it does M4A, and writes it without loss


def find_tracks(path: Path) -> list[Track]:
    """The audio tracks of a file, judged by its content and not by its name. There is at least one."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe or a device"
        raise InputError(f"{path}: this is {kind}, not an audio file")
    if not status.st_size:
        raise InputError(f"{path}: no audio data; the file is empty")
    with path.open("rb") as file:
        head, layout = file.read(64), inspect(file)
        magic, pages = head[:4], check_pages(file)
    if magic == b"OggS" and not pages.whole:
        layout.faults.add(CUT_OFF)

    # FFmpeg misjudges the end of Vorbis audio that fits on one page, as a second or so does.
    one_page = b"\1vorbis" in head and pages == (True, 1)
    compressed = magic.startswith(COMPRESSED) or (magic, head[28:32]) == CAF_ALAC
    if (one_page or not compressed) and (track := sound_track(path, layout.parts)):
        tracks = [track]
    else:
        from rtbss.storage.media import media_tracks

        # FFmpeg reads only the first of joined files, and only a WAV file past its declared length.
        ignore_length = UNDERSTATED in layout.faults and magic in (b"RIFF", b"RF64", b"BW64")
        if layout.parts[1:] or (UNDERSTATED in layout.faults and not ignore_length):
            layout.faults = {LEFT_OUT}
        tracks = media_tracks(path, ignore_length)
    for number, track in enumerate(tracks, 1):
        track.faults |= layout.faults
        track.number = number if tracks[1:] else None
        if layout.parts:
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
