"""The WAV writer. Its file is complete after every write, so that it outlives a crash.

libsndfile fills in the length only on closing, and must know beforehand whether it will pass 4 GB.
"""

import os
import struct
from collections.abc import Iterable
from pathlib import Path

import numpy as np

LARGEST_RIFF_BYTES = 2**32 - 1  # past this, the file turns into RF64 (EBU Tech 3306)
FLOAT_BITS = 32  # narrower samples are integers
_PCM, _IEEE_FLOAT = 1, 3


def to_steps(audio: np.ndarray, bits: int) -> np.ndarray:
    """Rounded to the nearest of ``2**bits`` steps and clipped, in the top bits of an int32."""
    scale = 2.0 ** (bits - 1)
    levels = audio * scale
    steps = np.rint(levels.clip(-scale, scale - 1, out=levels), out=levels).astype(np.int32)
    return np.left_shift(steps, 32 - bits, out=steps)


class GrowingWav:
    """A new file of 32-bit floats, or of 16 or 24-bit integers. An existing one raises `FileExistsError`.

    With a `time_code`, which is the first frame's number since midnight, it is a broadcast WAV. Any further
    `chunks` are pairs of a name and a body.
    """

    def __init__(
        self,
        path: Path,
        sample_rate: int,
        channels: int,
        bits: int = FLOAT_BITS,
        time_code: int | None = None,
        chunks: Iterable[tuple[bytes, bytes]] = (),
    ) -> None:
        self._path, self._bits, self._frame_bytes = path, bits, channels * bits // 8
        shape = struct.pack("<HIIHH", channels, sample_rate, sample_rate * self._frame_bytes, self._frame_bytes, bits)
        floats = bits == FLOAT_BITS
        self._chunks = [(b"fmt ", struct.pack("<H", _IEEE_FLOAT if floats else _PCM) + shape + bytes(2 * floats))]
        if time_code is not None:  # EBU Tech 3285: description, originator, its reference, date and time, version
            self._chunks.append((b"bext", struct.pack("<256x32s50xQH254x", b"rtbss", time_code, 1)))
        self._chunks += chunks
        self._data_start = len(self._header(0, 0))
        self._file = path.open("xb", buffering=0)
        try:
            self.commit(0)
        except OSError:
            self._file.close()
            raise

    def append(self, audio: np.ndarray) -> None:
        """Write ``(frames, channels)`` after the last commit. Readers see them after the next."""
        if self._bits == FLOAT_BITS:
            data = np.ascontiguousarray(audio, "<f4").reshape(-1).view(np.uint8)
        else:
            words = np.ascontiguousarray(to_steps(audio, self._bits), "<i4").reshape(-1, 1).view(np.uint8)
            data = words[:, 4 - self._bits // 8 :].view(f"V{self._bits // 8}").flatten().view(np.uint8)
        self._write_at(self._end, data.data)

    def commit(self, frames: int) -> None:
        """Set the length. This takes no new space, so it works on a full disk."""
        self.frames = frames
        self._write_at(0, memoryview(self._header(frames, self._end + self._end % 2 - 8)))

    def write(self, audio: np.ndarray) -> None:
        """Append and commit."""
        self.append(audio)
        self.commit(self.frames + len(audio))

    def close(self, wait: bool = True) -> None:
        """Drop what was not committed, and `wait` for the disk."""
        with self._file:
            self._file.truncate(self._end)
            self._write_at(self._end, memoryview(bytes(self._end % 2)))  # chunks have even lengths
            if wait:
                os.fsync(self._file.fileno())

    @property
    def _end(self) -> int:
        return self._data_start + self.frames * self._frame_bytes

    def _write_at(self, offset: int, data: memoryview) -> None:
        try:
            self._file.seek(offset)
            while len(data):
                data = data[self._file.write(data) :]
        except OSError as error:
            error.filename = self._path
            raise

    def _header(self, frames: int, riff_bytes: int) -> bytes:
        data_bytes = frames * self._frame_bytes
        kind, spare, sizes = b"RIFF", b"JUNK", bytes(28)
        if riff_bytes > LARGEST_RIFF_BYTES:
            kind, spare, sizes = b"RF64", b"ds64", struct.pack("<QQQI", riff_bytes, data_bytes, frames, 0)
            riff_bytes = data_bytes = frames = 0xFFFFFFFF
        chunks = (spare, sizes), *self._chunks, (b"fact", struct.pack("<I", frames))
        return (
            struct.pack("<4sI4s", kind, riff_bytes, b"WAVE")
            + b"".join(struct.pack("<4sI", name, len(body)) + body + bytes(len(body) % 2) for name, body in chunks)
            + struct.pack("<4sI", b"data", data_bytes)
        )
