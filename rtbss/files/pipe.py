"""Raw interleaved samples, as ffmpeg and sox pass them through a pipe."""

from collections.abc import Iterator
from io import BufferedIOBase

import numpy as np

from rtbss.checks import whole_number
from rtbss.errors import InputError
from rtbss.files.encoding_check import EncodingCheck
from rtbss.storage.failures import naming

ENCODINGS: dict[str, np.dtype] = {"f32le": np.dtype("<f4"), "s16le": np.dtype("<i2"), "s32le": np.dtype("<i4")}
MOST_CHANNELS = 1024  # to choose from, as in a file
READ_SECONDS = 0.25  # at most, so that a kill finds little that is read and not yet kept
FILE_SIGNATURES = (b"RIFF", b"RF64", b"FORM", b"fLaC", b"OggS", b"caff", b".snd", b".SoX", b"riff", b"\x1aE\xdf\xa3")


class RawInput:
    """Samples without a header, from a binary stream such as ``sys.stdin.buffer``. It can be read once."""

    label, plain = "the pipe", True
    frames: int | None = None
    time_code: int | None = None

    def __init__(self, stream: BufferedIOBase, sample_rate: int, channels: int, encoding: str = "f32le") -> None:
        whole_number("the number of channels in a pipe", channels, 1, MOST_CHANNELS)
        self._stream, self._type = stream, sample_type(encoding)
        self.sample_rate, self.channels, self.encoding = sample_rate, channels, encoding
        self.notices: tuple[str, ...] = ()

    def blocks(self) -> Iterator[np.ndarray]:
        """Float32 ``(frames, channels)``, as soon as they arrive."""
        frame_bytes = self.channels * self._type.itemsize
        data, started = self._stream.read(frame_bytes), False
        if data.startswith(FILE_SIGNATURES):
            raise InputError(f"{self.label}: a file's header, not raw samples; for WAV, leave out --rate")
        check = EncodingCheck(self._type)
        while True:
            if whole := len(data) // frame_bytes * frame_bytes:
                with naming(self.label):
                    self.notices += check.add(data[:whole])
                samples = np.frombuffer(data[:whole], self._type).astype(np.float32)
                if self._type.kind != "f":
                    samples /= _full_scale(self._type)
                yield samples.reshape(-1, self.channels)
                data, started = data[whole:], True
            if not (more := self._stream.read1(round(READ_SECONDS * self.sample_rate) * frame_bytes)):
                break
            data += more
        if not started:
            raise InputError(f"{self.label}: no audio data")
        with naming(self.label):
            self.notices += check.judge()
        if data:
            self.notices += ("the input ended inside a frame; check its channel count and encoding",)


def sample_type(encoding: str) -> np.dtype:
    """The array type of an encoding, named as in ffmpeg."""
    if encoding not in ENCODINGS:
        raise InputError(f"the encoding must be one of {', '.join(ENCODINGS)}, not {encoding!r}")
    return ENCODINGS[encoding]


def encode(block: np.ndarray, encoding: str) -> tuple[bytes, int]:
    """The block's bytes, and how many samples an integer encoding had to clip."""
    kind = sample_type(encoding)
    if kind.kind == "f":
        return block.astype(kind).tobytes(), 0
    scale = _full_scale(kind)
    steps = np.rint(block.astype(np.float64) * scale)
    held = steps.clip(-scale, scale - 1)
    return held.astype(kind).tobytes(), int(np.count_nonzero(held != steps))


def _full_scale(kind: np.dtype) -> float:
    return 2.0 ** (8 * kind.itemsize - 1)
