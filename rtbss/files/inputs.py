"""What a job reads: a recording or a pipe, a part of one, or several end to end."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Protocol

import numpy as np

from rtbss.errors import InputError
from rtbss.storage.track import DAY_SECONDS

SEAM_SECONDS = 0.05  # by which time codes may miss, as a recorder rounds them to a video frame


class AudioInput(Protocol):
    """A recording or a pipe."""

    label: str
    sample_rate: int
    channels: int

    @property
    def frames(self) -> int | None: ...

    @property
    def time_code(self) -> int | None: ...

    @property
    def plain(self) -> bool: ...

    @property
    def notices(self) -> tuple[str, ...]: ...

    def blocks(self) -> Iterable[np.ndarray]: ...


class Excerpt:
    """Some `channels`, from 1, and some seconds of audio that cannot seek."""

    def __init__(self, whole: AudioInput, channels: Sequence[int] | None, start: float, duration: float | None) -> None:
        if channels and max(channels) > whole.channels:
            raise InputError(f"{whole.label}: there is no channel {max(channels)}; the last is {whole.channels}")
        self._whole, self.label, self.sample_rate = whole, whole.label, whole.sample_rate
        self.plain = whole.plain
        self._columns = [number - 1 for number in channels] if channels else slice(None)
        self.channels = len(channels) if channels else whole.channels
        self._first = round(start * self.sample_rate)
        self._end = math.inf if duration is None else self._first + max(1, round(duration * self.sample_rate))
        self.frames = None if whole.frames is None else max(0, int(min(whole.frames, self._end)) - self._first)
        self.time_code = None if whole.time_code is None else whole.time_code + self._first

    @property
    def notices(self) -> tuple[str, ...]:
        return self._whole.notices

    def blocks(self) -> Iterator[np.ndarray]:
        """Float32 ``(frames, channels)``."""
        read = 0
        for block in self._whole.blocks():
            chosen = block[max(self._first - read, 0) : int(min(self._end - read, len(block)))]
            read += len(block)
            if len(chosen):
                yield np.ascontiguousarray(chosen[:, self._columns])
            if read >= self._end:
                return
        if read <= self._first:
            raise InputError(f"{self.label}: no audio data after second {self._first / self.sample_rate:g}")


class Joined:
    """The `parts` of a take that a recorder has split, one after the other."""

    def __init__(self, parts: Sequence[AudioInput]) -> None:
        first = parts[0]
        for other in parts[1:]:
            if (other.sample_rate, other.channels) != (first.sample_rate, first.channels):
                shapes = " and ".join(f"{each.channels} channels at {each.sample_rate} Hz" for each in (first, other))
                raise InputError(f"{first.label} and {other.label} cannot be joined: they have {shapes}")
        self._parts, self.label = parts, " + ".join(part.label for part in parts)
        self.sample_rate, self.channels, self.time_code = first.sample_rate, first.channels, first.time_code
        self.plain = all(part.plain for part in parts)
        lengths = [part.frames for part in parts if part.frames is not None]
        self.frames = sum(lengths) if len(lengths) == len(parts) else None

    @property
    def notices(self) -> tuple[str, ...]:
        return (*(notice for part in self._parts for notice in part.notices), *self._seams())

    def blocks(self) -> Iterator[np.ndarray]:
        """Float32 ``(frames, channels)``."""
        for part in self._parts:
            yield from part.blocks()

    def _seams(self) -> Iterator[str]:
        """Some recorders give every part the take's own time code, which says nothing."""
        for one, following in pairwise(self._parts):
            if one.time_code is None or one.frames is None or following.time_code in (None, one.time_code):
                continue
            gap = ((following.time_code or 0) - one.time_code - one.frames) / self.sample_rate
            if abs(gap := math.remainder(gap, DAY_SECONDS)) > SEAM_SECONDS:
                when = f"{gap:.1f} s after the one before it ends" if gap > 0 else "too early; is the order right?"
                yield f"{following.label} was joined on, but by its time code it starts {when}"
