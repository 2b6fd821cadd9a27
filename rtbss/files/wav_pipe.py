"""A WAV file that arrives through a pipe, where its writer cannot go back to put in its length."""

import io
import math
import struct
from collections.abc import Iterator

import numpy as np
import soundfile

from rtbss.errors import InputError
from rtbss.files.pipe import READ_SECONDS, RawInput
from rtbss.storage.sound_files import PLAIN_SUBTYPES
from rtbss.storage.track import CUT_OFF, LEFT_OUT, UNDERSTATED

SIGNATURES = b"RIFF", b"RF64", b"BW64"
LARGEST_CHUNK = 1 << 26  # of anything but audio
UNKNOWN_MARGIN = 1 << 16  # a length this close under 2 or 4 GB stands for an unknown one, and so does 0


class WavInput:
    """Like `RawInput`, but the header says what the samples are. It is read at once."""

    label, plain = RawInput.label, True
    frames: int | None = None
    time_code: int | None = None

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream = stream
        self.notices: tuple[str, ...] = ()
        if not (signature := stream.read(4)):
            raise InputError(f"{self.label}: no audio data")
        if signature not in SIGNATURES:
            raise InputError(f"{self.label}: not a WAV file; describe raw samples with --rate 48000 --channels 2")
        self._coding, self._frame_bytes, self._left = self._read_header()
        self.sample_rate, self.channels, _ = self._coding

    def blocks(self) -> Iterator[np.ndarray]:
        """Float32 ``(frames, channels)``, as soon as they arrive."""
        data, started = b"", False
        for more in self._samples():
            data += more
            if whole := len(data) // self._frame_bytes * self._frame_bytes:
                with soundfile.SoundFile(io.BytesIO(data[:whole]), "r", *self._coding, "LITTLE", "RAW") as sound:
                    block = sound.read(dtype="float32", always_2d=True)
                yield block
                data, started = data[whole:], True
        if not started:
            raise InputError(f"{self.label}: no audio data")

    def _samples(self) -> Iterator[bytes]:
        most, odd = round(READ_SECONDS * self.sample_rate) * self._frame_bytes, self._left % 2 == 1
        while True:
            while self._left and (data := self._stream.read1(int(min(most, self._left)))):
                self._left -= len(data)
                yield data
            if self._left:
                self.notices += (CUT_OFF,) * math.isfinite(self._left)
                return
            following = self._stream.read(odd)
            name = self._stream.read(4)
            while name not in SIGNATURES and name.isascii() and name.decode().isprintable() and len(name) == 4:
                if self._read_chunk() is None:
                    self.notices += (LEFT_OUT,)
                    return
                following, name = b"", self._stream.read(4)
            if len(name) < 4:
                return
            if name in SIGNATURES:  # as from cat
                coding, _, self._left = self._read_header()
                if coding != self._coding:
                    self.notices += (LEFT_OUT,)
                    return
                odd = self._left % 2 == 1
            else:
                self.notices += (UNDERSTATED,)
                self._left = math.inf
                yield following + name

    def _read_header(self) -> tuple[tuple[int, int, str], int, float]:
        """After its signature. Returns the rate, channels and subtype; the bytes of a frame; and those of the audio."""
        self._stream.read(8)
        chunks: dict[bytes, bytes] = {}
        try:
            while (name := self._stream.read(4)) != b"data":
                if (body := self._read_chunk()) is None:
                    raise ValueError("no end to the header")
                chunks[name] = body
            [size] = struct.unpack("<I", self._stream.read(4))
            unknown = not size or -size % 2**31 <= UNKNOWN_MARGIN
            if b"ds64" in chunks:
                [size] = struct.unpack_from("<Q", chunks[b"ds64"], 8)
                unknown = not size
            form = chunks[b"fmt "]
            [frame_bytes] = struct.unpack_from("<H", form, 12)
            alone = struct.pack("<4sI8sI", b"RIFF", len(form) + 20, b"WAVEfmt ", len(form)) + form + b"data" + bytes(4)
            with soundfile.SoundFile(io.BytesIO(alone)) as sound:
                coding = sound.samplerate, sound.channels, sound.subtype
        except (ValueError, KeyError, struct.error, soundfile.LibsndfileError) as error:
            raise InputError(f"{self.label}: the WAV header is cut off, damaged, or not of plain samples") from error
        if not frame_bytes or not coding[2].startswith(PLAIN_SUBTYPES):
            raise InputError(f"{self.label}: {coding[2]} cannot be read from a pipe; send PCM or floats")
        return coding, frame_bytes, math.inf if unknown else size

    def _read_chunk(self) -> bytes | None:
        """What follows its name; None if that is not whole."""
        size = int.from_bytes(stated := self._stream.read(4), "little")
        if len(stated) < 4 or size > LARGEST_CHUNK:
            return None
        body = self._stream.read(size + size % 2)
        return body if len(body) >= size else None
