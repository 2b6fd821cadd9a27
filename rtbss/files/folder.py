"""The folder of one result. Nothing in it changes until a run is complete."""

import itertools
import os
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from pathlib import Path

from rtbss.files.summary import Summary, digest, read_summary
from rtbss.storage.names import RESULT_FILE, SUMMARY
from rtbss.storage.publishing import FileSet, Stage


class ResultFolder:
    """A folder that may hold an earlier result, and anything else of the user's."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._files = FileSet(path, RESULT_FILE)
        self.summary = read_summary(path) if SUMMARY in self._files.found else None

    def occupants(self) -> list[Path]:
        """The files that have a result's names, whoever wrote them."""
        return [self.path / name for name in self._files.found]

    @property
    def is_edited(self) -> bool:
        """Whether it holds merges, drops or names, which no run would make again."""
        return bool(self.summary and self.summary.get("edits"))

    def missing(self) -> list[str]:
        """The files of a result that the summary lists, and that are not there."""
        return [name for name in self._listed() if RESULT_FILE.fullmatch(name) and name not in self._files.found]

    def is_untouched(self) -> bool:
        """Whether the listed files that are there are as the run left them."""
        return all(self._is_as_written(name) for name in self._listed() if name in self._files.found)

    def strangers(self) -> list[Path]:
        """The occupants that no summary vouches for."""
        ours = {SUMMARY, *self._listed()} if self.summary else set()
        return [path for path in self.occupants() if path.name not in ours]

    def changed(self, paths: Iterable[Path]) -> list[Path]:
        """Those of these occupants that rtbss did not write, or that are no longer as it wrote them."""
        listed, others = self._listed(), (path for path in paths if path.name != SUMMARY)
        return [path for path in others if path.name not in listed or not self._is_as_written(path.name)]

    def spare_folder(self) -> Path:
        """Where strangers and edited results go, so that they are neither lost nor mistaken for part of the new one."""
        folders = (self.path / f"earlier-{number}" for number in itertools.count(1))
        return next(folder for folder in folders if not os.path.lexists(folder))

    def replacing(self) -> AbstractContextManager[Stage]:
        """A whole new result. See `FileSet.replacing`."""
        return self._files.replacing(self._spared(self.occupants() if self.is_edited else self.strangers()))

    def amending(self, spared: Iterable[Path], goes: Callable[[str], bool]) -> AbstractContextManager[Stage]:
        """Some new files, and the end of those that `goes` is true of. The `spared` go to the spare folder."""
        return self._files.replacing(self._spared(spared), goes)

    def _spared(self, paths: Iterable[Path]) -> dict[str, Path]:
        return {path.name: self.spare_folder() / path.name for path in paths}

    def _listed(self) -> Summary:
        return self.summary["files"] if self.summary else {}

    def _is_as_written(self, name: str) -> bool:
        assert self.summary
        size, changed = self._files.found[name]
        if size != self._listed()[name]:
            return False
        if name in self.summary.get("sha256", {}):
            return self.summary["sha256"][name] == digest(self.path / name)
        return changed <= self._files.found[SUMMARY][1]  # the first summaries have no digests
