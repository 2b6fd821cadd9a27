"""The pages of an Ogg file. FFmpeg passes over a damaged one without a word."""

import struct
import zlib
from typing import BinaryIO, NamedTuple

_HEADER = struct.Struct("<4sxBq8xIB")  # the mark, flags, position in the audio, checksum and number of segments
_CHECKSUM, _LAST_PAGE = slice(22, 26), 4
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


class Pages(NamedTuple):
    """Whether all pages are sound and the last ends a stream; and how many of them hold audio."""

    whole: bool
    with_audio: int


def check_pages(file: BinaryIO) -> Pages:
    """Read from the start to the first thing that is no sound page."""
    file.seek(0)
    ended, with_audio = False, 0
    while len(head := file.read(_HEADER.size)) == _HEADER.size and head.startswith(b"OggS"):
        _, flags, position, checksum, segments = _HEADER.unpack(head)
        table = file.read(segments)
        page = bytearray(head + table + file.read(sum(table)))
        page[_CHECKSUM] = bytes(4)
        if _checksum(page) != checksum:
            return Pages(False, with_audio)
        ended, with_audio = bool(flags & _LAST_PAGE), with_audio + (position > 0)
    return Pages(ended, with_audio)


def _checksum(page: bytearray) -> int:
    """Ogg's CRC is zlib's, with the bits in the other order and without its inversions."""
    mirrored = zlib.crc32(page.translate(_MIRRORED), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return int.from_bytes(mirrored.to_bytes(4, "little").translate(_MIRRORED), "big")
