"""Putting new files in the place of old ones, which stay whole until the new ones are whole and on disk.

A run writes into a hidden stage inside the folder, and holds a lock there for as long as it lives. While it swaps
the files, the stage also holds the old files and the names of the new. That is all it takes to undo the swap: at
once after an error, and in the next run after a kill.
"""

import contextlib
import os
import re
import secrets
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

import filelock

from rtbss.errors import InputError
from rtbss.storage.names import SUMMARY

STAGE_PREFIX, STAGED_SUFFIX = ".rtbss-unfinished-", ".part"
LONGEST_WAIT_SECONDS = 60  # for another run's swap, which takes milliseconds unless that run is suspended

# Inside a stage.
_LOCK, _LOCKED = Path("owner", "lock" + STAGED_SUFFIX), Path("owner", "locked")
_SWAP, _OLD, _NEW = Path("swap"), Path("swap", "old"), Path("swap", "new")
_SWAPPED = Path("swapped")

Stage = Callable[[str], Path]  # where to write the file that will have this name


class ChangedMeanwhileError(InputError):
    """The files that were to be replaced are no longer those that the run found."""


class FileSet:
    """The files in `folder` whose names match `pattern`. They are replaced together or not at all.

    Attributes:
        found: Each one's size and time of change in nanoseconds, when this was made.
    """

    def __init__(self, folder: Path, pattern: re.Pattern[str]) -> None:
        self.folder, self._pattern = folder, pattern
        recover(folder)
        self.found = self._states()

    @contextlib.contextmanager
    def replacing(
        self, keep: Mapping[str, Path] | None = None, goes: Callable[[str], bool] = lambda _: True
    ) -> Iterator[Stage]:
        """Gather new files out of sight. If the block completes, they take the place of all that were found.

        The old files leave in reverse order of their names, and the new ones arrive in order, but a summary leaves
        first and arrives last. Those named in `keep` are moved to the path that it gives. One stays where it is if no
        new file has its name, and `goes` is false of that.
        """
        created = not os.path.lexists(self.folder)
        try:
            with _staging(self.folder, create=True) as stage:
                yield lambda name: _staged(stage, name)
                new = _in_order(path.stem for path in stage.glob("*" + STAGED_SUFFIX))
                for name in new:
                    sync_file(_staged(stage, name))
                _take_turn(stage)
                if self._states() != self.found:
                    raise ChangedMeanwhileError(
                        f"{self.folder}: something else wrote here meanwhile, and was left as it is"
                    )
                self._swap(stage, [name for name in self.found if name in new or goes(name)], new, keep or {})
        finally:
            if created:
                with contextlib.suppress(OSError):
                    self.folder.rmdir()  # succeeds only if it is empty

    def _swap(self, stage: Path, old: list[str], new: list[str], keep: Mapping[str, Path]) -> None:
        (stage / _OLD).mkdir()
        (stage / _NEW).mkdir()
        with contextlib.ExitStack() as undo:
            for name, target in keep.items():
                target.parent.mkdir(exist_ok=True)
                undo.callback(_take_back, target, self.folder / name)
                _move_away(self.folder / name, target)
            undo.callback(_undo_swap, stage)  # first, since a new file may have a kept one's name
            for name in reversed(_in_order(old - keep.keys())):
                if (path := self.folder / name).is_dir() and not path.is_symlink():
                    raise InputError(f"{path}: this is a folder, so nothing was replaced")
                _move_away(path, stage / _OLD / name)
            for name in new:
                (stage / _NEW / name).touch()
                _staged(stage, name).rename(self.folder / name)
            _sync_folder(self.folder)
            (stage / _SWAP).rename(stage / _SWAPPED)  # from here on, the new files stand
            undo.pop_all()
        _sync_folder(stage)

    def _states(self) -> dict[str, tuple[int, int]]:
        states = {}
        for path in sorted(self.folder.iterdir()) if self.folder.is_dir() else ():
            if self._pattern.fullmatch(path.name):
                with contextlib.suppress(FileNotFoundError):  # another run is swapping
                    status = path.lstat()
                    states[path.name] = status.st_size, status.st_mtime_ns
        return states


@contextlib.contextmanager
def replacing_file(path: Path) -> Iterator[Path]:
    """Where to write one file. If the block completes, it takes the place of `path` in one step."""
    recover(path.parent)
    with _staging(path.parent, create=False) as stage:
        yield (new := _staged(stage, "file"))
        sync_file(new)
        try:
            new.replace(path)
        except OSError as error:
            raise _in_the_way(path, error) from error
        _sync_folder(path.parent)


def recover(folder: Path) -> None:
    """Undo and remove what killed runs left in `folder`. Runs that are alive are left alone."""
    for stage in _stages(folder):
        with contextlib.ExitStack() as held:
            try:
                held.enter_context(filelock.FileLock(stage / _LOCK, blocking=False))
            except OSError:  # held, or another user's
                continue
            _undo_swap(stage)
        _remove(stage)


def _stages(folder: Path) -> list[Path]:
    """Leaves out one that is so new that its run has yet to lock it."""
    stages = folder.glob(STAGE_PREFIX + "*") if os.path.isdir(folder) else ()  # noqa: PTH112
    return [stage for stage in stages if os.path.lexists(stage / _LOCKED)]


@contextlib.contextmanager
def _staging(folder: Path, create: bool) -> Iterator[Path]:
    # Not by tempfile: on Windows, files would keep its owner-only permissions.
    stage = folder / (STAGE_PREFIX + secrets.token_hex(4))
    try:
        stage.mkdir(parents=create)
    except OSError as error:
        raise InputError(f"{folder}: cannot write to this folder: {error.strerror}") from error
    try:
        (stage / _LOCK).parent.mkdir()
        with filelock.FileLock(stage / _LOCK):
            (stage / _LOCKED).mkdir()
            try:
                yield stage
            finally:
                _undo_swap(stage)
    finally:
        if not (stage / _SWAP).exists():  # or else it still holds old files, for the next run to put back
            _remove(stage)


def _take_turn(stage: Path) -> None:
    """Return as the only run that swaps in this folder. Each says that it will, and then looks at the others."""
    deadline = time.monotonic() + LONGEST_WAIT_SECONDS
    while time.monotonic() < deadline:
        recover(stage.parent)
        (stage / _SWAP).mkdir()
        if not any(os.path.lexists(other / _SWAP) for other in _stages(stage.parent) if other != stage):
            return
        (stage / _SWAP).rmdir()
        time.sleep(secrets.randbelow(50) / 1000)  # unequal, or two would give way to each other for ever
    raise InputError(f"{stage.parent}: another run is replacing the files here, and does not finish")


def _undo_swap(stage: Path) -> None:
    """Each step can be taken again, so an undoing that is cut short is completed later."""
    if not (stage / _SWAP).exists():
        return
    for name in reversed(_in_order(path.name for path in (stage / _NEW).glob("*"))):
        if not _staged(stage, name).exists() and (stage.parent / name).exists():
            (stage.parent / name).rename(_staged(stage, name))
        (stage / _NEW / name).unlink()
    for name in _in_order(path.name for path in (stage / _OLD).glob("*")):
        _take_back(stage / _OLD / name, stage.parent / name)
    _sync_folder(stage.parent)
    shutil.rmtree(stage / _SWAP)


def _take_back(moved: Path, home: Path) -> None:
    if not os.path.lexists(home):
        moved.rename(home)
    with contextlib.suppress(OSError):
        moved.parent.rmdir()  # succeeds only if it is empty


def _remove(stage: Path) -> None:
    """The lock goes last, so that a stage that is half removed is still known as abandoned."""
    with contextlib.suppress(OSError):  # another run may be removing it too
        for path in stage.glob("*" + STAGED_SUFFIX):
            path.unlink()
    shutil.rmtree(stage / _SWAPPED, ignore_errors=True)
    shutil.rmtree(stage, ignore_errors=True)


def _in_order(names: Iterable[str]) -> list[str]:
    """The summary is last, so that it never describes a mixture of two runs."""
    return sorted(names, key=lambda name: (name == SUMMARY, name))


def _staged(stage: Path, name: str) -> Path:
    return stage / (name + STAGED_SUFFIX)


def _move_away(path: Path, target: Path) -> None:
    try:
        path.rename(target)
    except OSError as error:
        raise _in_the_way(path, error) from error


def _in_the_way(path: Path, error: OSError) -> OSError:
    hint = "; is it open in another program?" if isinstance(error, PermissionError) else ""
    return OSError(error.errno, f"cannot be replaced ({error.strerror}), so nothing was changed{hint}", str(path))


def sync_file(path: Path) -> None:
    """Wait until it is on disk."""
    with path.open("rb+") as file:  # Windows syncs only what is open for writing
        os.fsync(file.fileno())


def _sync_folder(path: Path) -> None:
    with contextlib.suppress(OSError):  # Windows and some network file systems cannot
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
