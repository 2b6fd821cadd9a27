"""Recordings on disk: one file or one per microphone, with a choice of channels and time."""

import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from rtbss.errors import InputError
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
        paths: A file, or the files of one take, whose channels are put side by side.
        channels: Which to keep and in what order, numbered from 1 as on a recorder.
        start, duration: The stretch to keep, in seconds.
        track: Which audio track of a video to read, from 1. By default, mono tracks are put side by
            side, and otherwise the first with several channels is read.

    Attributes:
        label: Names the files in a message.
        sample_rate, channels: Of the blocks.
        frames: The length, or None if the file does not say. For a compressed file it is an estimate
            until the blocks have been read to the end.
        time_code: The first frame's number since midnight, if the first file is a broadcast WAV.
    """

    def __init__(
        self,
        paths: PathLike | Sequence[PathLike],
        channels: Sequence[int] | None = None,
        start: float = 0.0,
        duration: float | None = None,
        track: int | None = None,
    ) -> None:
        check_selection(channels, start, duration)
        self.paths = as_paths(paths)
        if not self.paths:
            raise InputError("no file was given")
        self.label = label_of(self.paths)
        self._choices: list[str] = []
        self._tracks = [chosen for path in self.paths for chosen in self._choose_tracks(path, track)]
        self._check_match()

        present = sum(each.channels for each in self._tracks)
        if channels and max(channels) > present:
            raise InputError(f"{self.label}: there is no channel {max(channels)}; the last is {present}")
        self._columns = [number - 1 for number in channels] if channels else None
        self.channels = len(channels) if channels else present
        self.sample_rate = self._tracks[0].sample_rate
        self._first = round(start * self.sample_rate)
        stated = self._tracks[0].time_code
        self.time_code = None if stated is None else (stated + self._first) % 2**64
        self._most = math.inf if duration is None else max(1, round(duration * self.sample_rate))
        lengths = [each.frames for each in self._tracks if each.frames is not None]
        self.frames = int(min(max(0, min(lengths) - self._first), self._most)) if lengths else None

    @property
    def notices(self) -> tuple[str, ...]:
        """What is odd about the files. Damage inside a compressed file shows once it has been read."""
        faults = [f"{each.path.name}: {fault}" for each in self._tracks for fault in sorted(each.faults)]
        return tuple(dict.fromkeys(self._choices + faults))

    def blocks(self) -> Iterator[np.ndarray]:
        """Float32 ``(frames, channels)`` blocks, from start to end."""
        done = 0
        for block in self._side_by_side():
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

    def _choose_tracks(self, path: Path, number: int | None) -> list[Track]:
        tracks = find_tracks(path)
        if number is not None:
            if not 1 <= number <= len(tracks):
                raise InputError(f"{path}: there is no audio track {number}; the last is {len(tracks)}")
            return [tracks[number - 1]]
        if len(tracks) == 1:
            return tracks
        several = f"{path.name} has {len(tracks)} audio tracks"
        for position, track in enumerate(tracks, 1):
            if track.channels > 1:
                self._choices.append(f"{several}; track {position} was used (--track chooses)")
                return [track]
        self._choices.append(f"{several}, all mono; each was taken as one microphone")
        return tracks

    def _check_match(self) -> None:
        for position, path in enumerate(self.paths):
            if any(path.samefile(earlier) for earlier in self.paths[:position]):
                raise InputError(f"{path}: the same file is given for two microphones")
        first = self._tracks[0]
        for other in self._tracks[1:]:
            if other.sample_rate != first.sample_rate:
                raise _mismatch(first, other, f"sample rates of {first.sample_rate} and {other.sample_rate} Hz")
        measured = [each for each in self._tracks if each.exact and not each.faults]
        for other in measured[1:]:
            lengths = measured[0].frames, other.frames
            if lengths[0] != lengths[1]:
                raise _mismatch(measured[0], other, f"lengths of {lengths[0]} and {lengths[1]} frames")

    def _side_by_side(self) -> Iterator[np.ndarray]:
        readers = [each.blocks(self._first) for each in self._tracks]
        if len(readers) == 1:
            yield from readers[0]
            return
        waiting = [np.zeros((0, 0), np.float32)] * len(readers)
        while True:
            waiting = [rest if len(rest) else next(more, rest) for rest, more in zip(waiting, readers, strict=True)]
            lengths = [len(rest) for rest in waiting]
            if not (common := min(lengths)):
                break
            yield np.hstack([rest[:common] for rest in waiting])
            waiting = [rest[common:] for rest in waiting]
        shortest, longest = self._tracks[np.argmin(lengths)], self._tracks[np.argmax(lengths)]
        # A crash leaves a take's files uneven, and so may a camera its tracks. Anything else is two takes.
        if max(lengths) and shortest.path != longest.path and not (shortest.faults or longest.faults):
            raise _mismatch(shortest, longest, "different lengths")


def _mismatch(first: Track, other: Track, cause: str) -> InputError:
    return InputError(f"{first.path} and {other.path} do not match as microphones of one take: {cause}")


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
