"""Recordings on disk: one file or one per microphone, with a choice of channels and time."""

import itertools
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np

from rtbss.errors import InputError
from rtbss.storage.choice import Numbers, as_numbers, chosen, for_separation
from rtbss.storage.failures import label_of
from rtbss.storage.track import Track
from rtbss.storage.tracks import find_tracks

PathLike = str | os.PathLike[str]


def as_paths(paths: PathLike | Sequence[PathLike]) -> tuple[Path, ...]:
    """One path or several, as a tuple."""
    return (Path(paths),) if isinstance(paths, str | os.PathLike) else tuple(map(Path, paths))


class Recording:
    """Audio that can be read in blocks, any number of times. It keeps no file open.

    Args:
        paths: A file, or the files of one take, whose channels are put side by side. Files from several
            recorders are aligned by their sound, which takes a reading of its own when they are first needed.
        channels: Which to keep and in what order, numbered from 1 as on a recorder.
        start, duration: The stretch to keep, in seconds.
        track: Which audio track or tracks of a video to read, from 1. By default the first with several channels;
            or, if those are all the same, every track that is a microphone.

    Attributes:
        label: Names the files in a message.
        sample_rate, channels: Of the blocks.
        frames: The length, or None if the file does not say. For a compressed file it is an estimate
            until the blocks have been read to the end.
        time_code: The first frame's number since midnight, if the first file states it.
    """

    def __init__(
        self,
        paths: PathLike | Sequence[PathLike],
        channels: Sequence[int] | None = None,
        start: float = 0.0,
        duration: float | None = None,
        track: Numbers = None,
    ) -> None:
        check_selection(channels, start, duration)
        self.paths = as_paths(paths)
        if not self.paths:
            raise InputError("no file was given")
        self.label = label_of(self.paths)
        check_distinct(self.paths)
        files = [find_tracks(path) for path in self.paths]
        self._choices: list[str] = []
        self._sources: list[Track] = []
        for tracks in chosen(files, numbers := as_numbers(track)):
            if tracks[1:] and not numbers:
                tracks, choice = for_separation(tracks)
                self._choices.append(choice)
            self._sources += tracks

        present = sum(each.channels for each in self._sources)
        if channels and max(channels) > present:
            raise InputError(f"{self.label}: there is no channel {max(channels)}; the last is {present}")
        self._columns: list[int] | None = None
        if channels:
            self._sources, self._columns = _holding(self._sources, channels)
        self.channels = len(channels) if channels else present
        self.sample_rate = max(each.sample_rate for each in self._sources)
        self._first = round(start * self.sample_rate)
        self._most = math.inf if duration is None else max(1, round(duration * self.sample_rate))

    @cached_property
    def frames(self) -> int | None:
        lengths = [each.frames for each in self._tracks if each.frames is not None]
        return int(min(max(0, min(lengths) - self._first), self._most)) if lengths else None

    @cached_property
    def time_code(self) -> int | None:
        stated = self._tracks[0].time_code
        return None if stated is None else (stated + self._first) % 2**64

    @property
    def plain(self) -> bool:
        """Whether nothing has to be decoded or retimed."""
        return all(each.plain for each in self._tracks)

    @property
    def notices(self) -> tuple[str, ...]:
        """What is odd about the files. Damage inside a compressed file shows once it has been read."""
        faults = [f"{each.path.name}: {fault}" for each in self._tracks for fault in sorted(each.faults)]
        return tuple(dict.fromkeys(self._choices + faults))

    def blocks(self) -> Iterator[np.ndarray]:
        """Float32 ``(frames, channels)`` blocks, from start to end."""
        done = 0
        for block in side_by_side([each.blocks(self._first) for each in self._tracks]):
            block = block[: int(min(len(block), self._most - done))]
            done += len(block)
            yield block if self._columns is None else block.take(self._columns, axis=1)
            if done == self._most:
                break
        if not done:
            after = f" after second {self._first / self.sample_rate:g}" if self._first else ""
            raise InputError(f"{self.label}: no audio data{after}")
        self.frames = done

    def read(self) -> np.ndarray:
        """All of it, as one array."""
        return np.concatenate(list(self.blocks()))

    @cached_property
    def _tracks(self) -> list[Track]:
        if not self._sources[1:]:
            return self._sources
        from rtbss.storage.together import aligned

        edges = itertools.accumulate((each.channels for each in self._sources), initial=0)
        used = sorted(self._columns or range(self.channels))
        columns = [[k - first for k in used if first <= k < end] for first, end in itertools.pairwise(edges)]
        tracks, notices = aligned(self._sources, columns, (self._first + self._most) / self.sample_rate)
        self._choices += notices
        return tracks


def _holding(tracks: Sequence[Track], channels: Sequence[int]) -> tuple[list[Track], list[int]]:
    """The tracks that hold these channels, and the channels' columns in those. The rest have no say in aligning."""
    owners = [number for number, track in enumerate(tracks) for _ in range(track.channels)]
    used = {owners[channel - 1] for channel in channels}
    kept = [channel for channel, owner in enumerate(owners, 1) if owner in used]
    return [tracks[number] for number in sorted(used)], [kept.index(channel) for channel in channels]


def side_by_side(readers: Sequence[Iterator[np.ndarray]]) -> Iterator[np.ndarray]:
    """The channels of all, until the first ends."""
    if len(readers) == 1:
        yield from readers[0]
        return
    waiting = [np.zeros((0, 0), np.float32)] * len(readers)
    while True:
        waiting = [rest if len(rest) else next(more, rest) for rest, more in zip(waiting, readers, strict=True)]
        if not (common := min(len(rest) for rest in waiting)):
            break
        yield np.hstack([rest[:common] for rest in waiting])
        waiting = [rest[common:] for rest in waiting]


@contextmanager
def unchanged(paths: Sequence[Path]) -> Iterator[None]:
    """Refuse files that are written to during the block."""

    def states() -> list[tuple[int, int]]:
        return [(status.st_size, status.st_mtime_ns) for status in map(os.stat, paths)]

    before = states()
    yield
    if states() != before:
        raise InputError(f"{label_of(paths)}: the file changed while it was read; is it still recording?")


def check_distinct(paths: Sequence[Path], as_two: str = "microphones") -> None:
    """Refuse a file that is named twice, by any path."""
    for position, path in enumerate(paths):
        if any(path.samefile(earlier) for earlier in paths[:position]):
            raise InputError(f"{path}: the same file is given for two {as_two}")


def check_selection(channels: Sequence[int] | None, start: float, duration: float | None) -> None:
    """Refuse a choice of channels or time that no file could meet."""
    if channels is not None and (not channels or min(channels) < 1 or len(set(channels)) < len(channels)):
        raise InputError(f"channels are numbered from 1, and each is named once, unlike {list(channels)}")
    if not 0 <= start < 1e9:
        raise InputError(f"the start must be a time from 0 seconds up, not {start}")
    if duration is not None and not 0 < duration < 1e9:
        raise InputError(f"the duration must be a time above 0 seconds, not {duration}")


def read_audio(path: PathLike) -> tuple[np.ndarray, int]:
    """A whole file of any supported kind, as float32 ``(frames, channels)``, and its sample rate."""
    recording = Recording(path)
    return recording.read(), recording.sample_rate
