"""What the cleaned tracks are called, and what they may replace."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from rtbss.errors import InputError
from rtbss.files.corpus import name_key
from rtbss.storage.likeness import Likeness
from rtbss.storage.publishing import FileSet, recover
from rtbss.storage.track import Track


def output_names(tracks: Sequence[Track], likenesses: Sequence[Likeness]) -> list[str]:
    """Each input's own name. Namesakes get their folder's too, or their old extension."""
    options = [_names(track, likeness) for track, likeness in zip(tracks, likenesses, strict=True)]
    names = [next(each) for each in options]
    wanted = Counter(map(name_key, names))
    # Beside Alice.mp3, Alice.wav keeps its name.
    owned = Counter(name_key(name) for name, track in zip(names, tracks, strict=True) if name == track.path.name)
    taken = set(wanted)
    for number, (name, track) in enumerate(zip(names, tracks, strict=True)):
        if wanted[name_key(name)] > 1 and not (name == track.path.name and owned[name_key(name)] == 1):
            names[number] = next(other for other in options[number] if name_key(other) not in taken)
            taken.add(name_key(names[number]))
    return names


def _names(track: Track, likeness: Likeness) -> Iterator[str]:
    stem, suffix = re.fullmatch(r"(?s)(.+?)(\.[^.]+)?", track.path.name).groups("")  # type: ignore[union-attr]
    stem += f"_track{track.number}" if track.number else ""
    new = suffix if likeness.same_kind else ".wav"
    yield stem + new
    telling = track.path.absolute().parent.resolve().name if new == suffix else suffix[1:]
    yield f"{stem}-{telling}{new}"
    yield from (f"{stem}-{telling}-{number}{new}" for number in itertools.count(2))


def claim(folder: Path, names: Sequence[str], inputs: Sequence[Path], force: bool) -> FileSet:
    """The files that these names stand for. Refuses to replace an input, and anything else without `force`."""
    if os.path.lexists(folder) and not folder.is_dir():
        raise InputError(f"{folder}: this is not a folder")
    recover(folder)
    there = [folder / name for name in names if os.path.lexists(folder / name)]
    for path in there:
        if path.exists() and any(map(path.samefile, inputs)):
            raise InputError(f"{path}: the result would replace this input; choose another output folder")
    if there and not force:
        raise InputError(f"{there[0]} exists; --force replaces it")
    # Where the file system ignores case, a file may be listed under another spelling.
    spellings = [old.name for old in folder.iterdir() if any(_same_entry(old, path) for path in there)] if there else []
    return FileSet(folder, re.compile("|".join(map(re.escape, [*names, *spellings]))))


def _same_entry(first: Path, second: Path) -> bool:
    return name_key(first.name) == name_key(second.name) and os.path.samestat(first.lstat(), second.lstat())
