"""Compressed audio and video files, through PyAV."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from rtbss.errors import InputError
from rtbss.signal.blocks import resampled
from rtbss.storage.timeline import JUMPS, Stamped, on_timeline
from rtbss.storage.track import BLOCK_FRAMES, CUT_OFF, UNDERSTATED, Track

SHORTFALL_SECONDS = 0.25  # trades noticing a cut against trusting a rounded duration
OPUS_RATES = (8000, 12_000, 16_000, 24_000, 48_000)
UNPLACED = "some audio is missing, and the file does not say where, so the rest may be out of step with the picture"


@dataclass
class MediaTrack(Track):
    """Audio stream number `index` of a file that FFmpeg decodes.

    Attributes:
        bits: Of a sample, as decoded from a lossless codec; None for a lossy one.
        alone: Whether the file holds no other sound and no moving picture.
    """

    index: int = 0
    ignore_length: bool = False
    codec: str = ""
    bits: int | None = None
    alone: bool = True
    tags: dict[str, str] = field(default_factory=dict)

    def blocks(self, start: int = 0) -> Iterator[np.ndarray]:
        # Seeking is not exact in every container, so what precedes `start` is decoded and dropped.
        gathered: list[np.ndarray] = []
        position = 0
        for piece in self._pieces():
            position += len(piece)
            if position > start:
                gathered.append(piece[max(0, start + len(piece) - position) :])
            if position - start >= BLOCK_FRAMES:
                yield np.concatenate(gathered)
                gathered, start = [], position
        if gathered:
            yield np.concatenate(gathered)

    def _pieces(self) -> Iterator[np.ndarray]:
        with _open(self.path, self.ignore_length) as container:
            stream = container.streams.audio[self.index]
            yield from resampled(self._trimmed(container, stream), stream.codec_context.sample_rate, self.sample_rate)

    def _trimmed(self, container: InputContainer, stream: av.AudioStream) -> Iterator[np.ndarray]:
        """The track without the encoder's priming, which FFmpeg drops, and without its padding."""
        rate = stream.codec_context.sample_rate
        declared = round(_seconds(container, stream) * rate) if _states_length(container, stream) else 0
        origin = round((container.start_time or 0) / av.time_base * rate) if _shares_clock(container) else None
        position, last = 0, np.zeros((0, self.channels), np.float32)
        for piece in on_timeline(self._decode(container, stream), origin, rate, self.faults):
            yield last
            position, last = position + len(last), piece
        padded = "mp4" in container.format.name and declared > position
        yield last[: declared - position] if padded else last
        counted, position = container.format.name == "flac", position + len(last)
        if position < declared - (0 if counted else SHORTFALL_SECONDS * rate) and JUMPS not in self.faults:
            self.faults.add(UNPLACED if container.format.name == "avi" and CUT_OFF not in self.faults else CUT_OFF)
        elif counted and 0 < declared < position:
            self.faults.add(UNDERSTATED)

    def _decode(self, container: InputContainer, stream: av.AudioStream) -> Iterator[Stamped]:
        to_float = av.AudioResampler(format="flt")
        rate = stream.codec_context.sample_rate
        if (container.format.name, self.codec) == ("caf", "alac"):  # its last packet is short, and would be cut again
            stream.codec_context.flags2 |= av.codec.context.Flags2.skip_manual.value
        tick, started = float((stream.time_base or 0) * rate), False

        def in_frames(time: int | None) -> int | None:
            return None if time is None else round(time * tick)

        try:
            for packet in container.demux(stream):
                try:
                    frames = packet.decode()
                except av.FFmpegError:  # the next timestamp tells how much is lost
                    self.faults.add(CUT_OFF)
                    if not started:
                        yield in_frames(packet.pts), np.zeros((0, self.channels), np.float32)
                    frames = []
                started = True
                for frame in frames:
                    assert isinstance(frame, av.AudioFrame)
                    if (frame.sample_rate, frame.layout.nb_channels) != (rate, self.channels):
                        raise InputError(f"{self.path}: the sample rate or the channels change partway")
                    time = in_frames(frame.pts)
                    for converted in to_float.resample(frame):
                        yield time, converted.to_ndarray().reshape(-1, self.channels)
                        time = None
        except av.FFmpegError as error:
            if isinstance(error, OSError | MemoryError):
                raise
            self.faults.add(CUT_OFF)


def media_tracks(path: Path, ignore_length: bool = False) -> list[Track]:
    """The audio streams that can be decoded, in the file's order."""
    tracks: list[Track] = []
    with _open(path, ignore_length) as container:
        for index, stream in enumerate(container.streams.audio):
            codec = stream.codec_context
            if codec and codec.sample_rate and codec.layout.nb_channels:
                rate = _recorded_rate(container, stream)
                frames = None if ignore_length else round(_seconds(container, stream) * rate) or None
                shape = rate, codec.layout.nb_channels, frames
                track = MediaTrack(path, *shape, plain=False, index=index, ignore_length=ignore_length)
                track.codec, track.bits, track.alone = (
                    codec.codec.canonical_name,
                    _bits(codec),
                    not _shares_clock(container),
                )
                track.tags = {key.lower(): value for key, value in (container.metadata | stream.metadata).items()}
                track.title, track.time_code = _title(stream), _time_code(container, track.tags, rate)
                tracks.append(track)
        if not tracks:
            cause = "no audio track that can be decoded" if container.streams.audio else "it has no audio track"
            raise InputError(f"{path}: not audio; {cause}")
    return tracks


def _bits(codec: av.AudioCodecContext) -> int | None:
    if not codec.codec.lossless or codec.codec.canonical_name in ("dts", "wmapro") or not codec.format:
        return None
    floats = codec.format.name.startswith(("flt", "dbl"))
    return 32 if floats else 16 if codec.format.bits <= 16 else 24


def _title(stream: av.AudioStream) -> str:
    """MP4 has no titles, and recorders put them in the handler's name."""
    names = (stream.metadata.get(key, "") for key in ("title", "name", "handler_name"))
    return next((name.strip() for name in names if name.strip() and not name.endswith("Handler")), "")


def _time_code(container: InputContainer, tags: dict[str, str], rate: int) -> int | None:
    """From a camera's SMPTE time code, or from the tag that a converted broadcast WAV keeps."""
    if tags.get("time_reference", "").isdecimal():
        return int(tags["time_reference"]) % 2**64
    picture = next(iter(container.streams.video), None)
    stated = (
        each.metadata.get("timecode") or each.metadata.get("TIMECODE") for each in (*container.streams, container)
    )
    parts = re.fullmatch(r"(\d\d):(\d\d):(\d\d)([:;.])(\d{2,3})", next(filter(None, stated), ""))
    if not (parts and picture and (speed := float(picture.base_rate or picture.average_rate or 0))):
        return None
    minutes = 60 * int(parts[1]) + int(parts[2])
    dropped = (parts[4] != ":") * round(speed / 15) * (minutes - minutes // 10)
    return round(((60 * minutes + int(parts[3])) * round(speed) + int(parts[5]) - dropped) / speed * rate)


def _open(path: Path, ignore_length: bool) -> InputContainer:
    # A name with a colon is still a file's, and a playlist must not reach the network.
    options = {"protocol_whitelist": "file"} | ({"ignore_length": "1"} if ignore_length else {})
    try:
        return av.open(f"file:{path}", container_options=options)
    except av.FFmpegError as error:
        with path.open("rb") as file:
            head = file.read(12)
        if head[4:8] == b"ftyp":
            cause = "cut off before the recorder wrote its index, without which it cannot be decoded"
        elif head[8:12] in (b"WAVE", b"AIFF", b"AIFC") or head[:4] in (b"fLaC", b"OggS"):
            cause = "no audio data; the file is cut off or its header is damaged"
        else:
            cause = "not audio, or not a known format"
        raise InputError(f"{path}: {cause}") from error


def _recorded_rate(container: InputContainer, stream: av.AudioStream) -> int:
    """FFmpeg decodes Opus at 48 kHz, and an Ogg file states the rate that it was made from."""
    codec = stream.codec_context
    if container.format.name != "ogg" or codec.codec.canonical_name != "opus":
        return codec.sample_rate
    stated = int.from_bytes((codec.extradata or b"")[12:16], "little")
    return next((rate for rate in OPUS_RATES if rate >= stated > 0), codec.sample_rate)


def _shares_clock(container: InputContainer) -> bool:
    """Whether there are several streams to keep in step. A cover picture is none."""
    streams = [*container.streams.audio, *container.streams.video]
    return sum(not stream.disposition & av.stream.Disposition.attached_pic for stream in streams) > 1


def _seconds(container: InputContainer, stream: av.AudioStream) -> float:
    """From the file's start to the stream's end, as far as the headers tell."""
    start = (container.start_time or 0) / av.time_base
    if not (stream.duration and stream.time_base):  # Matroska states when the file ends
        return max(0, (container.duration or 0) / av.time_base - start * ("webm" in container.format.name))
    delay = float((stream.start_time or 0) * stream.time_base) - start if _shares_clock(container) else 0
    return max(0, delay) + float(stream.duration * stream.time_base)


def _states_length(container: InputContainer, stream: av.AudioStream) -> bool:
    """Whether the duration is this stream's own, and not a guess from the bit rate."""
    kinds = container.format.name.split(",")
    if "mp3" in kinds:
        return bool(stream.start_time)  # only a length tag states the encoder's delay
    return bool({"mp4", "flac", "avi"} & set(kinds)) or ("webm" in kinds and len(container.streams) == 1)
