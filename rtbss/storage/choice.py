"""Which of a file's audio tracks are read."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path

import numpy as np

from rtbss.errors import InputError
from rtbss.storage.track import Track
from rtbss.storage.tracks import find_tracks

Numbers = int | Sequence[int] | None  # of audio tracks, from 1


def as_numbers(track: Numbers) -> list[int]:
    """Empty if there is no choice."""
    numbers = [] if track is None else list(track) if isinstance(track, Iterable) else [track]
    if track is not None and not (
        all(isinstance(each, Integral) for each in numbers) and len(set(numbers)) == len(numbers) > 0
    ):
        raise InputError(f"tracks are numbered from 1, and each is named once, unlike {track!r}")
    return list(map(int, numbers))


def chosen(files: Sequence[list[Track]], numbers: Sequence[int]) -> list[list[Track]]:
    """These tracks of each file. Beside a file that has several, one that has just one is kept as it is."""
    any_several = any(tracks[1:] for tracks in files)
    for tracks in files:
        if (tracks[1:] or not any_several) and (missing := [k for k in numbers if not 1 <= k <= len(tracks)]):
            there = f"the last is {len(tracks)}{listing(tracks)}"
            raise InputError(f"{tracks[0].path}: there is no audio track {missing[0]}; {there}")
    return [[tracks[number - 1] for number in numbers] if tracks[1:] and numbers else tracks for tracks in files]


def listing(tracks: Iterable[Track]) -> str:
    """The end of a refusal, for the files that have several tracks to choose from."""
    by_file: dict[Path, list[str]] = {}
    for track in tracks:
        if track.number:
            by_file.setdefault(track.path, []).append(f"{track.number_and_title} ({track.channels} ch)")
    return "".join(f"; --track chooses from {path.name}: {', '.join(each)}" for path, each in by_file.items())


@contextmanager
def offering_tracks(paths: Iterable[Path]) -> Iterator[None]:
    """End the message of an `InputError` with the tracks that these files have to choose from."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{error}{listing(track for path in paths for track in find_tracks(path))}") from error


def for_separation(tracks: list[Track]) -> tuple[list[Track], str]:
    """Those of a file's several tracks that are separated by default, and what to say of that."""
    several = f"{tracks[0].path.name} has {len(tracks)} audio tracks"
    if not (wide := next((track for track in tracks if track.channels > 1), None)):
        return tracks, f"{several}, all mono; each was taken as one microphone"
    if _has_two_signals(wide):
        return [wide], f"{several}; track {wide.number} was used{listing(tracks)}"
    from rtbss.storage.lineup import surveying

    with surveying(tracks) as survey:
        kinds = [{role.kind for role in roles} for roles in survey.roles()]
    used = [track for track, kind in zip(tracks, kinds, strict=True) if "microphone" in kind] or [wide]
    numbers = ",".join(str(track.number) for track in used)
    return used, f"{several}; those with a sound of their own were used ({numbers}){listing(tracks)}"


def _has_two_signals(track: Track) -> bool:
    """A screen recorder writes every track in stereo, with the same on both sides."""
    from rtbss.signal.channels import COPY  # it brings numba, which is slow to import

    return any(np.square(block - block[:, :1]).sum() > COPY * np.square(block).sum() for block in track.blocks())
