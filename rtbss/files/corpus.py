"""Finding the recordings under folders, and giving each a folder of its own."""

import itertools
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rtbss.errors import InputError
from rtbss.files.summary import Summary, read_summary, same_content, same_place
from rtbss.storage.names import ALL_INPUTS, BACKGROUND, INPUT, RESULT_FILE
from rtbss.storage.publishing import recover
from rtbss.storage.tracks import is_audio

# A file with one of these is meant as a recording, and is reported if it is none. Any other counts if it decodes.
SUFFIXES = re.compile(
    r"\.(wave?|bwf|rf64|w64|amb|flac|aif[fc]?|caf|au|og[gav]|opus|mp[234]|m4[abv]|aac|ac3|wma|wv"
    r"|mov|mk[av]|web[ma]|avi|mxf|mts|m2ts|3gp|mpe?g|wmv|flv|vob)",
    re.IGNORECASE,
)
LONGEST_NAME_BYTES = 240  # leaves room for a number within the usual 255

_is_folder = os.path.isdir  # Path.is_dir raises where it may not look


@dataclass(frozen=True)
class Take:
    """The files of one recording, and the name that its folder would best have."""

    paths: tuple[Path, ...]
    name: Path
    problem: str | None = None  # why a folder gave no recordings
    starts: tuple[int, ...] = (0,)  # where in `paths` each of its consecutive parts begins

    @property
    def parts(self) -> list[tuple[Path, ...]]:
        """The files of each."""
        return [self.paths[start:end] for start, end in itertools.pairwise((*self.starts, len(self.paths)))]

    @classmethod
    def given(cls, paths: Sequence[Path], join: bool) -> "Take":
        """Of files that are consecutive parts if `join`, and otherwise microphones."""
        return cls.joined([cls.of([path]) for path in paths]) if join and paths else cls.of(paths)

    @classmethod
    def joined(cls, parts: Sequence["Take"]) -> "Take":
        """One after the other, under the first one's name."""
        starts = itertools.accumulate((len(part.paths) for part in parts[:-1]), initial=0)
        paths = tuple(path for part in parts for path in part.paths)
        return cls(paths, parts[0].name, next((part.problem for part in parts if part.problem), None), tuple(starts))

    @classmethod
    def of(cls, paths: Sequence[Path], within: Path = Path()) -> "Take":
        """Named after its file, or after what its files' names share: ``ZOOM0001`` for ``ZOOM0001_Tr1``."""
        if not paths:
            raise InputError("no file was given")
        # Not Path.stem, which takes leading dots differently from Python 3.14 on.
        name, *others = (re.sub(r"(?<=.)\.[^.]+$", "", path.name) for path in paths)
        if set(others) - {name}:
            shared = _shared_start(name, *others)
            name = re.sub(r"(?i)([-_. ]+(tr|track|ch|mic)?[-_. ]*\d*)$", "", shared) or name
        return cls(tuple(paths), within / _folder_name(name))


def find_takes(inputs: Sequence[Path], mics: Sequence[Path] = ()) -> list[Take]:
    """A take for each file in or under `inputs`. `mics` is one take's files, or a folder for each take."""
    takes = []
    for given in inputs:
        takes += _takes_under(given) if _is_folder(given) else [Take.of([given])]
    if mics and all(map(_is_folder, mics)):
        takes += map(_take_in, mics)
    elif mics:
        takes.append(Take.of(mics))
    return takes


def each_once(takes: Sequence[Take]) -> list[Take]:
    """Without those that are an earlier one under another path."""
    unique: dict[tuple[str, ...], Take] = {}
    for take in takes:
        unique.setdefault(tuple(map(os.path.realpath, take.paths)), take)
    return list(unique.values())


def assign_folders(takes: Sequence[Take], output: Path) -> list[Path]:
    """A folder under `output` for each take: the one it had before, or else one that no other take has."""
    wanted = Counter(name_key(take.name) for take in takes)
    folders = {take: folder for take in takes if (folder := _earlier_folder(take, output))}
    claimed = {name_key(folder) for folder in folders.values()}
    for take in takes:
        if take not in folders:
            names = itertools.islice(_names(take), int(wanted[name_key(take.name)] > 1), None)
            options = (output / name for name in names if name_key(output / name) not in claimed)
            folders[take] = next(folder for folder in options if _is_free(folder, take))
            claimed.add(name_key(folders[take]))
    return [folders[take] for take in takes]


def _takes_under(root: Path) -> list[Take]:
    takes, visited = [], set()

    def search(folder: Path) -> None:
        visited.add(folder.resolve())  # links may form a loop
        try:
            files, folders = _contents(folder)
        except OSError as error:
            takes.append(_no_take(folder, f"cannot read this folder: {error.strerror}"))
            return
        takes.extend(Take.of([path], folder.relative_to(root)) for path in files)
        for inner in folders:
            if inner.resolve() not in visited:
                search(inner)

    search(root)
    return takes or [_no_take(root)]


def _take_in(folder: Path) -> Take:
    files, _ = _contents(folder)
    files = [path for path in files if SUFFIXES.fullmatch(path.suffix)] or files  # a backup is no further microphone
    return Take(tuple(files), Path(_folder_name(folder.resolve().name))) if files else _no_take(folder)


def _no_take(folder: Path, cause: str = "no recordings in this folder (earlier results do not count)") -> Take:
    return Take((folder,), Path(_folder_name(folder.name)), f"{folder}: {cause}")


def _contents(folder: Path) -> tuple[list[Path], list[Path]]:
    """The recordings and the folders in a folder, leaving out what is hidden and what rtbss wrote."""
    names = {path.name for path in folder.iterdir() if not path.name.startswith(".")}
    results = set((read_summary(folder) or {}).get("files", ()))
    if all({f"{name}.wav", f"{name}.flac"} & names for name in (INPUT, BACKGROUND)):  # a take: its input counts
        results = {*filter(RESULT_FILE.fullmatch, names), f"{ALL_INPUTS}.wav", f"{ALL_INPUTS}.flac"}
    entries = sorted((folder / name for name in names - results), key=_natural_order)
    files = [path for path in entries if not _is_folder(path) and (SUFFIXES.fullmatch(path.suffix) or is_audio(path))]
    return files, [path for path in entries if _is_folder(path)]


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    parts = re.split(r"(\d+)", path.name.casefold())
    return [int(part) if part.isdecimal() else part for part in parts], path.name


def _names(take: Take) -> Iterator[Path]:
    """The best name; one that tells the take from its namesakes; then that one, numbered."""
    yield take.name
    telling = take.name.name
    if take.paths:
        first = take.paths[0].absolute()
        telling = _folder_name(f"{telling}-{first.parent.resolve().name}-{first.suffix[1:]}".rstrip("-"))
        yield take.name.with_name(telling)
    for number in itertools.count(2):
        yield take.name.with_name(f"{telling}-{number}")


def _earlier_folder(take: Take, output: Path) -> Path | None:
    for position, name in enumerate(_names(take)):
        if (summary := _result_in(output / name)) and same_place(summary, take.paths):
            return output / name
        if position >= 2 and not os.path.lexists(output / name):
            break
    return None


def _is_free(folder: Path, take: Take) -> bool:
    if summary := _result_in(folder):
        return same_content(summary, take.paths)  # the recording has moved
    return not os.path.lexists(folder) or folder.is_dir()


def _result_in(folder: Path) -> Summary | None:
    recover(folder)  # a killed run may have moved the summary away
    return read_summary(folder)


def _folder_name(name: str) -> str:
    short = os.fsdecode(os.fsencode(name)[:LONGEST_NAME_BYTES])
    whole_letters = _shared_start(short, name)
    return whole_letters.rstrip(". ") or "recording"


def _shared_start(*names: str) -> str:
    alike = itertools.takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))
    return "".join(letters[0] for letters in alike)


def name_key(path: Path | str) -> str:
    """Equal for names that some file systems do not tell apart."""
    return unicodedata.normalize("NFC", str(path)).casefold()
