"""FLAC, ALAC and their kin, encoded again with the input's tags."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO, cast

import av
import numpy as np

from rtbss.storage.growing_wav import to_steps
from rtbss.storage.media import MediaTrack
from rtbss.storage.writing import Flac

STREAM_INFO, SEEK_TABLE, LAST_BLOCK = 0, 3, 0x80  # in the first byte of a FLAC metadata block
# FFmpeg's names of the containers that it reads, and of those that it then writes.
MUXERS = {"mov": "ipod", "matroska": "matroska", "ogg": "ogg", "wv": "wv", "tta": "tta", "caf": "caf"}

Write = Callable[[np.ndarray], None]
Create = Callable[[Path], AbstractContextManager[Write]]


def encoder_for(track: MediaTrack) -> tuple[int | None, Create] | None:
    """The bits of an integer sample, and what makes the file; None if this kind cannot be written."""
    with av.open(f"file:{track.path}") as container:
        kind = container.format.name.split(",")[0]
    if kind == "flac":
        with track.path.open("rb") as file:
            info = _flac_blocks(file)[1][0]
        bits = (int.from_bytes(info[16:18]) >> 4 & 31) + 1
        return (bits, partial(_flac, track, bits)) if bits in (16, 24) else None
    known = track.codec in ("alac", "flac", "wavpack", "tta") or track.codec.startswith("pcm_")
    if not (known and kind in MUXERS):
        return None
    muxer = "mov" if kind == "mov" and track.codec.startswith("pcm_") else MUXERS[kind]
    muxer = "mp4" if kind == "mov" and track.codec == "flac" else muxer
    return None if track.bits == 32 else track.bits, partial(_encoded, track, muxer)


def _flac_blocks(file: BinaryIO) -> tuple[bytes, list[bytes]]:
    """Any ID3 tag before the stream, and the metadata blocks with their headers. Leaves the file at the audio."""
    tag = b""
    while (head := file.read(4)).startswith(b"ID3"):
        head += file.read(6)
        tag += head + file.read(sum(byte << 7 * place for place, byte in enumerate(head[:5:-1])))
    blocks: list[bytes] = []
    while not (blocks and blocks[-1][0] & LAST_BLOCK) and (head := file.read(4)):
        blocks.append(head + file.read(int.from_bytes(head[1:])))
    return tag, blocks


@contextmanager
def _flac(track: MediaTrack, bits: int, path: Path) -> Iterator[Write]:
    """New audio behind the input's metadata blocks: tags, pictures, cue sheets and a broadcast WAV's chunks."""
    with closing(Flac(bare_path := path.with_suffix(".bare"), track.sample_rate, track.channels, bits)) as encoder:
        yield encoder.write
    with track.path.open("rb") as source, bare_path.open("rb") as bare, path.open("xb") as file:
        (tag, old), (_, new) = _flac_blocks(source), _flac_blocks(bare)
        blocks = [new[0], *(block for block in old if block[0] & ~LAST_BLOCK not in (STREAM_INFO, SEEK_TABLE))]
        file.write(tag + b"fLaC")
        for number, block in enumerate(blocks, 1):
            file.write(bytes([block[0] & ~LAST_BLOCK | LAST_BLOCK * (number == len(blocks))]) + block[1:])
        shutil.copyfileobj(bare, file)
    bare_path.unlink()


@contextmanager
def _encoded(track: MediaTrack, muxer: str, path: Path) -> Iterator[Write]:
    """By FFmpeg, with the input's tags."""
    frames, bits = 0, track.bits or 32

    def write(block: np.ndarray) -> None:
        nonlocal frames
        samples, kind = (block.astype(np.float32), "flt") if bits == 32 else (to_steps(block, bits), "s32")
        frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), kind, coding.layout.name)
        frame.sample_rate, frame.pts, frames = track.sample_rate, frames, frames + len(block)
        container.mux(stream.encode(frame))

    with av.open(f"file:{track.path}") as source, av.open(f"file:{path}", "w", muxer) as container:
        old = source.streams.audio[track.index]
        coding = old.codec_context
        added = container.add_stream(track.codec, track.sample_rate, layout=coding.layout, format=coding.format)
        stream = cast(av.AudioStream, added)
        stream.metadata.update(old.metadata)
        container.metadata.update(source.metadata)
        yield write
        container.mux(stream.encode(None))
