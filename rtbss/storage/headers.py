"""Where a file's audio really lies. Decoders believe the header, and lose audio silently."""

import itertools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import BinaryIO, Literal, NamedTuple

from rtbss.storage.track import CUT_OFF, JOINED, LEFT_OUT, UNDERSTATED

# As written to a pipe.
UNKNOWN_SIZES = range(0x7EFF0000, 0x80000100), range(0xFFFF0000, 1 << 32), range((1 << 63) - 256, 1 << 64)
SLACK_BYTES = 256  # so few unexplained bytes are a writer's miscount, and no audio
METADATA_BYTES = 1 << 22  # how far from the end metadata is looked for, where the audio's size is wrong
METADATA = re.compile(rb"LIST|iXML|axml|_PMX|bext|cue |smpl|[iI][dD]3 |JUNK|MARK|COMT|ANNO|NAME|APPL|info|free")
TS_PACKET = 188
BEXT_TIME_CODE = 338  # its place in the chunk (EBU Tech 3285)


class _Chunks(NamedTuple):
    """How a kind of file is divided. Widths and places are in bytes."""

    order: Literal["little", "big"]
    first: int = 12
    audio: bytes = b"data"
    name_width: int = 4
    size_width: int = 4
    alignment: int = 2
    counted_header: int = 0  # how much of a chunk's own header its size includes
    preamble: int = 0  # between the audio chunk's header and its samples


_CHUNKED = {
    **dict.fromkeys([b"RIFF", b"RF64", b"BW64"], _Chunks("little")),
    b"RIFX": _Chunks("big"),
    b"FORM": _Chunks("big", audio=b"SSND", preamble=8),
    b"caff": _Chunks("big", first=8, size_width=8, alignment=1, preamble=4),
    b"riff": _Chunks("little", first=40, name_width=16, size_width=8, alignment=8, counted_header=24),  # W64
    b".snd": _Chunks("big"),  # AU has no chunks, and only the order applies
    b"dns.": _Chunks("little"),
}


class Part(NamedTuple):
    """A whole file, or one of several that were joined: its bytes, and its samples' if its header understates them."""

    whole: range
    samples: range | None = None
    big_endian: bool = False  # unless the header says otherwise


class Chunk(NamedTuple):
    """Where its header, its body and its end are."""

    name: bytes
    start: int
    body: int
    end: int


@dataclass
class Layout:
    """What the headers and the file's size tell, without decoding.

    Attributes:
        parts: Empty, unless it is a WAV, RF64, W64, AIFF, CAF or AU file.
        time_code: A broadcast WAV's first frame, counted from midnight.
        samples, chunks: The first part's audio as declared, in bytes, and its other chunks.
    """

    parts: list[Part] = field(default_factory=list)
    faults: set[str] = field(default_factory=set)
    time_code: int | None = None
    samples: range = range(0)
    chunks: list[Chunk] = field(default_factory=list)


def inspect(file: BinaryIO) -> Layout:
    """The layout of any file. Of most compressed kinds it is empty."""
    layout, data = Layout(), _Bytes(file)
    start: int | None = 0
    while start is not None and data.at(start, 4) in _CHUNKED:
        start = _PartReader(data, start, layout).read()
    if len(layout.parts) > 1:
        layout.faults.add(JOINED)
    if not layout.parts and _is_cut_off(data):
        layout.faults.add(CUT_OFF)
    return layout


class _Bytes:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self.size = file, file.seek(0, os.SEEK_END)

    def at(self, offset: int, count: int) -> bytes:
        self._file.seek(min(offset, self.size))
        return self._file.read(count)

    def number(self, offset: int, width: int, order: Literal["little", "big"]) -> int:
        return int.from_bytes(self.at(offset, width), order)

    def zeros_from(self, offset: int) -> bool:
        return not any(self.at(place, 1 << 20).strip(b"\0") for place in range(offset, self.size, 1 << 20))


class _PartReader:
    """Adds the part that begins at `start` to a layout."""

    def __init__(self, data: _Bytes, start: int, layout: Layout) -> None:
        self._data, self._start, self._layout = data, start, layout
        self._magic = data.at(start, 4)
        self._kind = _CHUNKED[self._magic]
        self._wide = data.at(start + 12, 4) == b"ds64"

    def read(self) -> int | None:
        """Returns where the next part begins, if there is one."""
        data, faults = self._data, self._layout.faults
        if not (audio := self._audio_chunk()):  # the decoder decides what this is
            if self._start:
                faults.add(LEFT_OUT)
            return None
        whole, samples, following = range(self._start, data.size), None, None
        first = audio.body + self._kind.preamble + (self._number(audio.body, 4) if self._magic == b"FORM" else 0)
        if not self._start:
            self._layout.samples = range(first, audio.end)
        if audio.end > data.size:
            if any(audio.end - audio.body + self._kind.counted_header in sizes for sizes in UNKNOWN_SIZES):
                samples = range(first, data.size)
            else:
                faults.add(CUT_OFF)
        else:
            trailing = list(self._chunks(audio.end))
            end = trailing[-1].end if trailing else audio.end
            following = next((place for place in (end, self._aligned(end)) if self._begins_file(place)), None)
            if following is not None:
                whole = range(self._start, following)
            elif self._has_more(end) or (audio.end <= first < data.size and not trailing):
                if any(METADATA.fullmatch(chunk.name) for chunk in trailing):
                    faults.add(LEFT_OUT)
                else:
                    faults.add(UNDERSTATED)
                    samples = range(first, self._metadata_start(audio.end))
                    trailing = list(self._chunks(samples.stop))
            self._note(trailing)
        self._layout.parts.append(Part(whole, samples, self._kind.order == "big"))
        return following

    def _audio_chunk(self) -> Chunk | None:
        """It ends where the header says, which may be past the file's end."""
        if self._magic in (b".snd", b"dns."):
            body = self._start + self._number(self._start + 4, 4)
            return (
                Chunk(b"data", self._start, body, body + self._number(self._start + 8, 4))
                if body > self._start
                else None
            )
        place = self._start + self._kind.first
        leading = list(itertools.takewhile(lambda chunk: chunk.name != self._kind.audio, self._chunks(place)))
        self._note(leading)
        audio = self._chunk_at(leading[-1].end if leading else place)
        if not audio or audio.name != self._kind.audio:
            return None
        return audio._replace(end=audio.body + self._number(self._start + 28, 8)) if self._wide else audio

    def _chunks(self, place: int) -> Iterator[Chunk]:
        """Those that follow each other from here. Known metadata may be cut off."""
        while (chunk := self._chunk_at(place)) and (chunk.end <= self._data.size or METADATA.fullmatch(chunk.name)):
            yield chunk
            place = chunk.end

    def _chunk_at(self, place: int) -> Chunk | None:
        kind = self._kind
        for begin in (self._aligned(place), place):  # not every writer pads
            if self._begins_file(begin):
                return None
            if re.fullmatch(rb"[ -~]{4}", name := self._data.at(begin, 4)):
                body = begin + kind.name_width + kind.size_width
                size = self._number(begin + kind.name_width, kind.size_width) - kind.counted_header
                chunk = Chunk(name, begin, body, body + max(size, 0))
                if chunk.end <= self._data.size or name == kind.audio or METADATA.fullmatch(name):
                    return chunk
        return None

    def _has_more(self, place: int) -> bool:
        """Whether anything but padding or a tag lies from here to the end."""
        tagged = self._data.at(place, 8).lstrip(b"\0").startswith((b"ID3\2", b"ID3\3", b"ID3\4", b"APETAG"))
        return self._data.size - place > SLACK_BYTES and not tagged and not self._data.zeros_from(place)

    def _metadata_start(self, lowest: int) -> int:
        """Where the chunks begin that close the file, or its end."""
        lowest = max(lowest, self._data.size - METADATA_BYTES)
        for found in METADATA.finditer(self._data.at(lowest, METADATA_BYTES)):
            chunks = list(self._chunks(lowest + found.start()))
            if chunks and self._data.size in (chunks[-1].end, self._aligned(chunks[-1].end)):
                return lowest + found.start()
        return self._data.size

    def _note(self, chunks: list[Chunk]) -> None:
        if self._start:
            return
        self._layout.chunks += chunks
        for name, _, body, end in chunks:
            if name == b"bext" and body + BEXT_TIME_CODE + 8 <= end:
                self._layout.time_code = self._data.number(body + BEXT_TIME_CODE, 8, "little")

    def _begins_file(self, place: int) -> bool:
        return self._data.at(place, 4) in _CHUNKED

    def _aligned(self, place: int) -> int:
        return place + (self._start - place) % self._kind.alignment

    def _number(self, offset: int, width: int) -> int:
        return self._data.number(offset, width, self._kind.order)


def _is_cut_off(data: _Bytes) -> bool:
    """For the containers that state their own size, or come in packets of one size."""
    head = data.at(0, 256)
    if all(data.at(packet * TS_PACKET, 1) == b"G" for packet in range(4)):
        return data.size % TS_PACKET != 0
    if head.startswith(b"\x1aE\xdf\xa3") and (segment := head.find(b"\x18S\x80g")) > 0:  # Matroska
        width = 9 - data.number(segment + 4, 1, "big").bit_length()
        unknown = (1 << 7 * width) - 1
        size = data.number(segment + 4, width, "big") & unknown
        return size != unknown and segment + 4 + width + size > data.size
    if head[8:12] == b"AVI ":
        return data.size < 8 + data.number(4, 4, "little") < 0xFFFFFFFF
    if head.startswith(b"0&\xb2u") and (properties := data.at(0, 1 << 16).find(b"\xa1\xdc\xab\x8cG\xa9")) > 0:  # ASF
        return data.number(properties + 40, 8, "little") > data.size
    return False
