"""Whether a file's header tells the truth about its length. Decoders believe it, and lose audio silently."""

import enum
import os
import re
from typing import BinaryIO, Literal

UNKNOWN_SIZES = range(0x7FFF0000, 0x80000100), range(0xFFFF0000, 0x100000000)  # as written to a pipe
SLACK_BYTES = 4096  # more after the data than this is audio; less is padding or a tag
LONGEST_OGG_PAGE = 65_307


class Length(enum.Enum):
    """How the audio in a file compares with what its header declares."""

    AS_DECLARED = enum.auto()
    CUT_OFF = enum.auto()
    UNDERSTATED = enum.auto()  # the recorder died before its last update, or the size passed 32 bits
    CHAINED = enum.auto()  # several Ogg streams, end to end


def check_length(file: BinaryIO) -> Length:
    """Inspect a WAV, RF64, AIFF or Ogg file. Other kinds count as declared."""
    size = file.seek(0, os.SEEK_END)
    magic = _read(file, 0, 4)
    if magic in (b"RIFF", b"RF64", b"BW64"):
        return _check_chunks(file, size, b"data", "little")
    if magic in (b"RIFX", b"FORM"):
        return _check_chunks(file, size, b"data" if magic == b"RIFX" else b"SSND", "big")
    return _check_ogg(file, size) if magic == b"OggS" else Length.AS_DECLARED


def _check_chunks(file: BinaryIO, size: int, audio_chunk: bytes, order: Literal["little", "big"]) -> Length:
    def number(offset: int, width: int = 4) -> int:
        return int.from_bytes(_read(file, offset, width), order)

    def is_chunk(offset: int) -> bool:
        return re.fullmatch(rb"[ -~]{4}", _read(file, offset, 4)) is not None and (
            offset + 8 + number(offset + 4) <= size
        )

    chunk = 12
    while _read(file, chunk, 4) != audio_chunk:
        if not is_chunk(chunk):
            return Length.AS_DECLARED  # the decoder decides what this is
        chunk += 8 + (number(chunk + 4) + 1) // 2 * 2

    wide = _read(file, 12, 4) == b"ds64"
    file_end, declared = (8 + number(20, 8), number(28, 8)) if wide else (8 + number(4), number(chunk + 4))
    end = chunk + 8 + declared
    if end > size:
        return Length.AS_DECLARED if any(declared in sizes for sizes in UNKNOWN_SIZES) else Length.CUT_OFF
    if end == size or is_chunk(end) or is_chunk(end + 1) or _read(file, end, 3) in (b"ID3", b"APE"):
        return Length.AS_DECLARED
    understated = declared == 0 or size - max(end, file_end) > SLACK_BYTES
    return Length.UNDERSTATED if understated else Length.AS_DECLARED


def _check_ogg(file: BinaryIO, size: int) -> Length:
    tail = _read(file, max(0, size - LONGEST_OGG_PAGE), LONGEST_OGG_PAGE)
    page = tail[tail.rfind(b"OggS\0") :]
    if len(page) < 27:
        return Length.CUT_OFF
    if page[14:18] != _read(file, 14, 4):  # the serial number
        return Length.CHAINED
    last_page, table = page[5] & 4, page[27 : 27 + page[26]]
    return Length.AS_DECLARED if last_page and len(page) >= 27 + page[26] + sum(table) else Length.CUT_OFF


def _read(file: BinaryIO, offset: int, count: int) -> bytes:
    file.seek(offset)
    return file.read(count)
