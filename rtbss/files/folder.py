"""The folder of one result. Nothing in it changes until a run is complete."""

import contextlib
import itertools
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from rtbss.errors import InputError
from rtbss.files.summary import Summary, read_summary
from rtbss.storage.names import RESULT_FILE, SUMMARY

STAGE_PREFIX, STAGED_SUFFIX = ".rtbss-unfinished-", ".part"

Stage = Callable[[str], Path]  # where to write the file that will have this name


class ResultFolder:
    """A folder that may hold an earlier result, and anything else of the user's."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.summary = read_summary(path)
        self._found = self._states()

    def occupants(self) -> list[Path]:
        """The files that have a result's names, whoever wrote them."""
        entries = self.path.iterdir() if self.path.is_dir() else ()
        return sorted(entry for entry in entries if RESULT_FILE.fullmatch(entry.name))

    def is_complete(self) -> bool:
        """Whether every file that the summary lists is there, at its size."""
        sizes = {name: size for name, (size, _) in self._found.items()}
        return self.summary is not None and all(sizes.get(name) == size for name, size in self._listed().items())

    def is_untouched(self) -> bool:
        """Whether whatever has a result's name is as the run left it."""
        return self.summary is not None and all(
            name == SUMMARY or (self._listed().get(name) == size and time <= self._found[SUMMARY][1])
            for name, (size, time) in self._found.items()
        )

    def strangers(self) -> list[Path]:
        """The occupants that no summary vouches for."""
        ours = {SUMMARY, *self._listed()} if self.summary else set()
        return [path for path in self.occupants() if path.name not in ours]

    def spare_folder(self) -> Path:
        """Where strangers go, so that they are neither lost nor mistaken for part of the new result."""
        folders = (self.path / f"earlier-{number}" for number in itertools.count(1))
        return next(folder for folder in folders if not os.path.lexists(folder))

    @contextlib.contextmanager
    def replacing(self) -> Iterator[Stage]:
        """Gather new files out of sight. They take the place of the old result if the block completes."""
        created = not os.path.lexists(self.path)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            stage = Path(tempfile.mkdtemp(prefix=STAGE_PREFIX, dir=self.path))
        except OSError as error:
            raise InputError(f"{self.path}: cannot write to this folder: {error.strerror}") from error
        try:
            yield lambda name: stage / (name + STAGED_SUFFIX)
            self._publish(stage)
        finally:
            shutil.rmtree(stage, ignore_errors=True)
            if created:
                with contextlib.suppress(OSError):
                    self.path.rmdir()  # succeeds only if it is empty

    def _publish(self, stage: Path) -> None:
        if self._states() != self._found:
            raise InputError(f"{self.path}: something else wrote here meanwhile, and was left as it is")
        if strangers := self.strangers():
            (spare := self.spare_folder()).mkdir()
            for path in strangers:
                path.rename(spare / path.name)
        # The summary goes first and returns last, so that it never describes a mixture of two runs.
        for path in sorted(self.occupants(), key=lambda path: path.name != SUMMARY):
            path.unlink()
        for path in sorted(stage.iterdir(), key=lambda path: path.stem == SUMMARY):
            path.rename(self.path / path.stem)
        for abandoned in self.path.glob(STAGE_PREFIX + "*"):  # by a run that was killed
            shutil.rmtree(abandoned, ignore_errors=True)

    def _listed(self) -> Summary:
        return self.summary["files"] if self.summary else {}

    def _states(self) -> dict[str, tuple[int, int]]:
        return {path.name: (path.lstat().st_size, path.lstat().st_mtime_ns) for path in self.occupants()}
