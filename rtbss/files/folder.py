"""The folder of one result. Nothing in it changes until a run is complete."""

import itertools
import os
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

    def is_complete(self) -> bool:
        """Whether every file that the summary lists is there."""
        return self.summary is not None and self._listed().keys() <= self._files.found.keys()

    def is_untouched(self) -> bool:
        """Whether the listed files that are there are as the run left them."""
        return all(self._is_as_written(name) for name in self._listed() if name in self._files.found)

    def strangers(self) -> list[Path]:
        """The occupants that no summary vouches for."""
        ours = {SUMMARY, *self._listed()} if self.summary else set()
        return [path for path in self.occupants() if path.name not in ours]

    def spare_folder(self) -> Path:
        """Where strangers go, so that they are neither lost nor mistaken for part of the new result."""
        folders = (self.path / f"earlier-{number}" for number in itertools.count(1))
        return next(folder for folder in folders if not os.path.lexists(folder))

    def replacing(self) -> AbstractContextManager[Stage]:
        """See `FileSet.replacing`. The summary sorts last, so it never describes a mixture of two runs."""
        return self._files.replacing({path.name: self.spare_folder() / path.name for path in self.strangers()})

    def _listed(self) -> Summary:
        return self.summary["files"] if self.summary else {}

    def _is_as_written(self, name: str) -> bool:
        assert self.summary
        size, changed = self._files.found[name]
        if size != self._listed()[name]:
            return False
        if "sha256" in self.summary:
            return self.summary["sha256"].get(name) == digest(self.path / name)
        return changed <= self._files.found[SUMMARY][1]  # the first summaries have no digests
