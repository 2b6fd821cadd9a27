"""Files that are like an input in all but their samples: the container, the depth and the metadata."""

import io
import shutil
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from rtbss.storage.growing_wav import FLOAT_BITS, GrowingWav, to_steps
from rtbss.storage.headers import Layout, inspect
from rtbss.storage.lossless import Create, Write, encoder_for
from rtbss.storage.media import MediaTrack
from rtbss.storage.sound_files import SoundTrack
from rtbss.storage.track import Track

# The bytes of a sample, and its bits if it is an integer.
PLAIN = {
    **dict.fromkeys(["PCM_S8", "PCM_U8"], (1, 8)),
    **dict.fromkeys(["ULAW", "ALAW"], (1, 16)),
    **{f"PCM_{bits}": (bits // 8, bits) for bits in (16, 24, 32)},
    "FLOAT": (4, None),
    "DOUBLE": (8, None),
}
STALE_CHUNKS = (b"MD5 ", b"levl", b"DGDA")  # a checksum and waveform overviews, which tell of the old samples
OWN_CHUNKS = (b"fmt ", b"fact", b"ds64", b"JUNK", b"PEAK")  # a new WAV file has its own, or needs none
INFO_TAGS = {"title": b"INAM", "artist": b"IART", "album": b"IPRD", "comment": b"ICMT", "date": b"ICRD"}
INFO_TAGS |= {"genre": b"IGNR", "copyright": b"ICOP", "track": b"IPRT"}


class Likeness(NamedTuple):
    """How a track is written again.

    Attributes:
        same_kind: Whether the container is the input's. Otherwise it is WAV.
        bits: Of integer samples, which clip; None for floats.
        samples: Reads the track without loss.
        create: Opens the new file, which is completed only if the block ends well.
    """

    same_kind: bool
    bits: int | None
    samples: Callable[[], Iterator[np.ndarray]]
    create: Create


def likeness(track: Track) -> Likeness:
    """The input's own kind of file, unless that is lossy, damaged or a video."""
    with track.path.open("rb") as file:
        layout = inspect(file)
        file.seek(0)
        magic = file.read(4)
    is_wav = magic in (b"RIFF", b"RF64", b"BW64") and bool(layout.parts)
    if isinstance(track, SoundTrack):
        subtype, order = track.coding(bool(layout.parts) and layout.parts[0].big_endian)
        width, bits = PLAIN.get(subtype, (0, None))

        def samples() -> Iterator[np.ndarray]:
            return track.blocks(dtype="float64")

        whole = width and layout.parts and track.parts == (None,) and not track.faults
        if whole and len(layout.samples) // (width * track.channels) == track.frames:
            return Likeness(True, bits, samples, partial(_patched, track, layout, subtype, order))
        return _as_wav(track, bits, samples, layout if is_wav else None)
    assert isinstance(track, MediaTrack)
    if track.alone and track.bits and (found := encoder_for(track)):
        return Likeness(True, found[0], track.blocks, found[1])
    return _as_wav(track, track.bits, track.blocks, layout if is_wav else None)


def _as_wav(
    track: Track, bits: int | None, samples: Callable[[], Iterator[np.ndarray]], layout: Layout | None
) -> Likeness:
    """With the chunks of the input's `layout`, if that is a WAV file too, or else with its tags."""
    bits = None if not bits or bits > 24 else 16 if bits <= 16 else 24

    @contextmanager
    def create(path: Path) -> Iterator[Write]:
        chunks = _chunks(track.path, layout) if layout else _info(track)
        time_code = None if layout else track.time_code
        with closing(GrowingWav(path, track.sample_rate, track.channels, bits or FLOAT_BITS, time_code, chunks)) as wav:
            yield wav.write

    return Likeness(layout is not None, bits, samples, create)


def _chunks(path: Path, layout: Layout) -> list[tuple[bytes, bytes]]:
    chunks = []
    with path.open("rb") as file:
        for name, _, body, end in layout.chunks:
            if name not in (*OWN_CHUNKS, *STALE_CHUNKS):
                file.seek(body)
                chunks.append((name, file.read(end - body)))
    return chunks


def _info(track: Track) -> list[tuple[bytes, bytes]]:
    tags = track.tags if isinstance(track, MediaTrack) else {}
    tags = tags | {"title": track.title} if track.title else tags
    texts = {name: tags[key].encode(errors="replace") + b"\0" for key, name in INFO_TAGS.items() if key in tags}
    body = b"".join(
        name + len(text).to_bytes(4, "little") + text + bytes(len(text) % 2) for name, text in texts.items()
    )
    return [(b"LIST", b"INFO" + body)] if body else []


@contextmanager
def _patched(track: Track, layout: Layout, subtype: str, order: str, path: Path) -> Iterator[Write]:
    """The input's own bytes, before and after new samples in its coding."""

    def write(block: np.ndarray) -> None:
        bits, coded = PLAIN[subtype][1], io.BytesIO()
        soundfile.write(coded, to_steps(block, bits) if bits else block, track.sample_rate, subtype, order, "RAW")
        file.write(coded.getvalue())

    with path.open("xb") as file, track.path.open("rb") as source:
        file.write(source.read(layout.samples.start))
        yield write
        source.seek(file.tell())
        shutil.copyfileobj(source, file)
        for chunk in layout.chunks:
            if chunk.name in STALE_CHUNKS:
                file.seek(chunk.start)
                file.write(b"JUNK")
