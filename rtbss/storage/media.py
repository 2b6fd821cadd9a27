"""Phone and camera files, through PyAV."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from rtbss.errors import InputError
from rtbss.storage.track import BLOCK_FRAMES, CUT_OFF, Track

SHORTFALL_SECONDS = 0.25  # trades noticing a cut against trusting a rounded duration


@dataclass
class MediaTrack(Track):
    """Audio stream number `index` of a file that FFmpeg decodes."""

    index: int = 0
    ignore_length: bool = False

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
        """The track without the encoder's priming, which FFmpeg drops, and without its padding."""
        with _open(self.path, self.ignore_length) as container:
            stream = container.streams.audio[self.index]
            declared = _frames(container, stream) if _states_length(container, stream) else 0
            position, last = 0, np.zeros((0, self.channels), np.float32)
            for piece in self._decode(container, stream):
                yield last
                position, last = position + len(last), piece
            padded = "mp4" in container.format.name and declared > position
            yield last[: declared - position] if padded else last
            if position + len(last) < declared - SHORTFALL_SECONDS * self.sample_rate:
                self.faults.add(CUT_OFF)

    def _decode(self, container: InputContainer, stream: av.AudioStream) -> Iterator[np.ndarray]:
        to_float = av.AudioResampler(format="flt")
        counted = container.format.name == "flac"  # each frame states its position
        position = lost = 0
        try:
            for packet in container.demux(stream):
                try:
                    frames = packet.decode()
                except av.FFmpegError:
                    self.faults.add(CUT_OFF)
                    lost += round((packet.duration or 0) * (stream.time_base or 0) * self.sample_rate)
                    continue
                for frame in frames:
                    assert isinstance(frame, av.AudioFrame)
                    if (frame.sample_rate, frame.layout.nb_channels) != (self.sample_rate, self.channels):
                        raise InputError(f"{self.path}: the sample rate or the channels change partway")
                    if counted and position and position < (frame.pts or 0) < (self.frames or 0):
                        lost = (frame.pts or 0) - position
                    if lost:  # silence keeps what follows in its place
                        self.faults.add(CUT_OFF)
                        yield np.zeros((lost, self.channels), np.float32)
                    position, lost = position + lost + frame.samples, 0
                    for converted in to_float.resample(frame):
                        yield converted.to_ndarray().reshape(-1, self.channels)
        except av.InvalidDataError:
            self.faults.add(CUT_OFF)


def media_tracks(path: Path, ignore_length: bool = False) -> list[Track]:
    """The audio streams that can be decoded, in the file's order."""
    tracks: list[Track] = []
    with _open(path, ignore_length) as container:
        for index, stream in enumerate(container.streams.audio):
            codec = stream.codec_context
            if codec and codec.sample_rate and codec.layout.nb_channels:
                frames = None if ignore_length else _frames(container, stream) or None
                shape = codec.sample_rate, codec.layout.nb_channels, frames
                tracks.append(MediaTrack(path, *shape, exact=False, index=index, ignore_length=ignore_length))
        if not tracks:
            cause = "no audio track that can be decoded" if container.streams.audio else "it has no audio track"
            raise InputError(f"{path}: not audio; {cause}")
    return tracks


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


def _frames(container: InputContainer, stream: av.AudioStream) -> int:
    if stream.duration and stream.time_base:
        return round(stream.duration * stream.time_base * stream.codec_context.sample_rate)
    return round((container.duration or 0) / av.time_base * stream.codec_context.sample_rate)


def _states_length(container: InputContainer, stream: av.AudioStream) -> bool:
    """Whether the duration is this stream's own, and not a guess from the bit rate."""
    kinds = container.format.name.split(",")
    if "mp3" in kinds:
        return bool(stream.start_time)  # only a length tag states the encoder's delay
    return "mp4" in kinds or "flac" in kinds or ("webm" in kinds and len(container.streams) == 1)
