"""FLAC, ALAC and their kin, encoded again with the input's tags."""

import shutil
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np

from rtbss.storage.growing_wav import to_steps
from rtbss.storage.media import MediaTrack
from rtbss.storage.writing import Flac

STREAM_INFO, SEEK_TABLE, LAST_BLOCK = 0, 3, 0x80  # in the first byte of a FLAC metadata block
# FFmpeg's names of the containers that it reads, and of those that it then writes.
MUXERS = {"mov": "ipod", "matroska": "matroska", "ogg": "ogg", "wv": "wv", "tta": "tta"}


def encoder_for(track: MediaTrack) -> "tuple[int | None, Callable[[Path], _Flac | _Encoded]] | None":
    """The bits of an integer sample, and what makes the file; None if this kind cannot be written."""
    with av.open(f"file:{track.path}") as container:
        kind = container.format.name.split(",")[0]
    if kind == "flac":
        with track.path.open("rb") as file:
            info = _flac_blocks(file)[1][0]
        bits = (int.from_bytes(info[16:18]) >> 4 & 31) + 1
        return (bits, lambda path: _Flac(path, track, bits)) if bits in (16, 24) else None
    known = track.codec in ("alac", "flac", "wavpack", "tta") or track.codec.startswith("pcm_")
    if not (known and kind in MUXERS):
        return None
    muxer = "mov" if kind == "mov" and track.codec.startswith("pcm_") else MUXERS[kind]
    muxer = "mp4" if kind == "mov" and track.codec == "flac" else muxer
    return None if track.bits == 32 else track.bits, lambda path: _Encoded(path, track, muxer)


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


class _Flac:
    """New audio behind the input's metadata blocks: tags, pictures, cue sheets and a broadcast WAV's chunks."""

    def __init__(self, path: Path, track: MediaTrack, bits: int) -> None:
        self._path, self._source, self._bare = path, track.path, path.with_suffix(".bare")
        self._encoder = Flac(self._bare, track.sample_rate, track.channels, bits)

    def write(self, block: np.ndarray) -> None:
        self._encoder.write(block)

    def close(self) -> None:
        self._encoder.close()
        with self._source.open("rb") as source, self._bare.open("rb") as bare, self._path.open("xb") as file:
            (tag, old), (_, new) = _flac_blocks(source), _flac_blocks(bare)
            blocks = [new[0], *(block for block in old if block[0] & ~LAST_BLOCK not in (STREAM_INFO, SEEK_TABLE))]
            file.write(tag + b"fLaC")
            for number, block in enumerate(blocks, 1):
                file.write(bytes([block[0] & ~LAST_BLOCK | LAST_BLOCK * (number == len(blocks))]) + block[1:])
            shutil.copyfileobj(bare, file)
        self._bare.unlink()


class _Encoded:
    """By FFmpeg, with the input's tags."""

    def __init__(self, path: Path, track: MediaTrack, muxer: str) -> None:
        self._track, self._frames = track, 0
        with ExitStack() as stack, av.open(f"file:{track.path}") as source:
            self._container = stack.enter_context(av.open(f"file:{path}", "w", muxer))
            old = source.streams.audio[track.index]
            coding = old.codec_context
            self._layout = coding.layout.name
            stream = self._container.add_stream(
                track.codec, track.sample_rate, layout=coding.layout, format=coding.format
            )
            assert isinstance(stream, av.AudioStream)
            self._stream = stream
            stream.metadata.update(old.metadata)
            self._container.metadata.update(source.metadata)
            stack.pop_all()

    def write(self, block: np.ndarray) -> None:
        bits = self._track.bits or 32
        samples = block.astype(np.float32) if bits == 32 else to_steps(block, bits)
        frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "flt" if bits == 32 else "s32", self._layout)
        frame.sample_rate, frame.pts = self._track.sample_rate, self._frames
        self._frames += len(block)
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        with self._container:
            self._container.mux(self._stream.encode(None))
