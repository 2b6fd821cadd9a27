"""One recording's way to a finished folder, whichever engine separates it."""

import os
import re
from collections import deque
from collections.abc import Generator, Iterable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from rtbss.errors import InputError
from rtbss.files import summary as summaries
from rtbss.files.amending import amend, copy_profile
from rtbss.files.corpus import Take
from rtbss.files.folder import ResultFolder
from rtbss.files.inputs import AudioInput
from rtbss.files.notes import write_notes
from rtbss.files.plan import Plan
from rtbss.files.settings import Settings
from rtbss.files.stems import Stems, StemWriter
from rtbss.files.summary import Summary
from rtbss.result import Separation
from rtbss.storage.background import Tasks
from rtbss.storage.choice import offering_tracks
from rtbss.storage.failures import naming
from rtbss.storage.names import LABELS, PROFILE, REPORT, RESULT_FILE, SUMMARY, TURNS
from rtbss.storage.publishing import ChangedMeanwhileError, Stage
from rtbss.storage.reading import unchanged
from rtbss.storage.writing import FORMATS

Pieces = Generator[Separation, None, None]


@dataclass(frozen=True)
class Outcome:
    """What became of one recording.

    Attributes:
        status: ``"skipped"`` means that `folder` already held this very result.
        summary: The contents of ``summary.json``; empty after a failure.
        error: After a failure, one line that names the file and the cause.
    """

    inputs: tuple[Path, ...]
    folder: Path
    status: Literal["done", "skipped", "failed"]
    summary: Summary = field(default_factory=dict)
    error: str | None = None

    @property
    def stems(self) -> list[Path]:
        """The file of each source."""
        return [self.folder / source["file"] for source in self.summary.get("sources", ())]


@dataclass(frozen=True)
class Job:
    """A take, where its result goes, what may be overwritten, and how many cores may work on it."""

    take: Take
    folder: Path
    settings: Settings
    force: bool = False
    save_profile: Path | None = None
    threads: int | None = None

    def run(self, source: AudioInput, pieces: Pieces) -> Outcome:
        """Draw on `pieces`, which have not started yet, unless the folder already holds the result."""
        with naming(source.label), offering_tracks(self.take.paths):
            if source.channels == 1 and self.take.paths and not self.settings.channels:
                raise InputError("mono, with only one channel; give one file per microphone with --mics A B")
            self.settings.check_input(source)
        inputs = (*self.take.paths, *self.settings.files())
        spare_inputs(self.folder, {path.resolve() for path in inputs})
        folder, stored = ResultFolder(self.folder), self.settings.stored()
        if not self.force and (finished := self._finished(folder, stored)):
            return self._supplied(folder, finished, inputs)
        try:
            summary = self._publish(source, pieces, folder, inputs)
        except ChangedMeanwhileError:
            with suppress(InputError):  # a run beside this one may have made the very same result
                if finished := self._finished(ResultFolder(self.folder), stored):
                    return Outcome(self.take.paths, self.folder, "skipped", finished)
            raise
        if self.save_profile:
            if PROFILE not in summary["files"]:
                raise InputError(f"{source.label}: the stems are written, but there is no profile to save")
            copy_profile(self.folder, self.save_profile)
        return Outcome(self.take.paths, self.folder, "done", summary)

    def _publish(self, source: AudioInput, pieces: Pieces, folder: ResultFolder, inputs: Iterable[Path]) -> Summary:
        paths, stored = self.take.paths, self.settings.stored()
        with folder.replacing() as stage, closing(pieces):
            self.check_saving(inputs)
            with unchanged(paths), Tasks(map(summaries.identifying, paths), 1) as identities:
                with naming(source.label), offering_tracks(paths):
                    stems = self._write_drafts(stage, source, pieces)
                contents = {"inputs": identities.results(), "settings": stored, "notices": [*source.notices]}
            return self.complete(stage, stems, contents, folder)

    def check_saving(self, inputs: Iterable[Path]) -> None:
        """See `check_profile_path`."""
        if self.save_profile:
            check_profile_path(self.save_profile, self.force or self.settings.may_replace(self.save_profile), inputs)

    def _finished(self, folder: ResultFolder, stored: Summary) -> Summary | None:
        """The earlier summary if nothing is left to separate. Raises if going on would lose anything."""
        if not (occupants := folder.occupants()):
            return None
        summary = folder.summary
        if summary is None:
            held = occupants[0].name
        elif not summaries.same_content(summary, self.take.paths):
            held = "the result of a different recording"
        elif changed := self._other_settings(summary, stored):
            held = f"a result with other settings ({', '.join(changed)})"
        elif not folder.is_untouched():
            held = "a result that was changed afterwards"
        elif not (lacking := self._lacking(folder, summary)):
            return summary
        elif folder.is_edited:
            held = f"edits, which separating again for {lacking} would undo"
        elif strangers := folder.strangers():
            held = strangers[0].name
        else:
            return None  # the same stems again, and what is missing
        remedy = f"moves the edited result to {folder.spare_folder().name}/" if folder.is_edited else "replaces it"
        raise InputError(f"{self.folder} already holds {held}; --force {remedy}")

    def _other_settings(self, summary: Summary, stored: Summary) -> list[str]:
        """A profile that this very result has brought up to date counts as the one that it started from."""
        changed = [name for name, value in stored.items() if summary["settings"].get(name) != value]
        updates = self.save_profile and self.settings.may_replace(self.save_profile)
        if (
            updates
            and summary["settings"].get("profile")
            and stored["profile"] == summary.get("sha256", {}).get(PROFILE)
        ):
            return [name for name in changed if name != "profile"]
        return changed

    def _lacking(self, folder: ResultFolder, summary: Summary) -> str | None:
        """What is missing or wanted, and only a separation can give."""
        if gone := [name for name in folder.missing() if name not in (REPORT, TURNS, LABELS)]:
            return gone[0]
        if self.settings.dry and not all("dry_file" in source for source in summary["sources"]):
            return "the dry sources"
        wants_profile = self.settings.layout or self._unsaved_profile(summary)
        return PROFILE if wants_profile and PROFILE not in summary["files"] else None

    def _supplied(self, folder: ResultFolder, summary: Summary, inputs: Iterable[Path]) -> Outcome:
        """Add what is missing or wanted to a finished result, from the stems as they are."""
        report, profile = self.settings.report and REPORT not in summary["files"], self._unsaved_profile(summary)
        layout = None if self.settings.layout == summary.get("layout") else self.settings.layout
        if not (report or layout or profile or folder.missing()):
            return Outcome(self.take.paths, self.folder, "skipped", summary)
        if profile:
            self.check_saving(inputs)
        summary = amend(folder, summary, Plan.of(summary["sources"]), report, layout, profile, self.threads)
        return Outcome(self.take.paths, self.folder, "done", summary)

    def _unsaved_profile(self, summary: Summary) -> Path | None:
        """Where the profile is to be saved, unless this result has saved it there."""
        path = self.save_profile
        return None if path and path.is_file() and summary.get("profile") == str(path.resolve()) else path

    def _write_drafts(self, stage: Stage, source: AudioInput, pieces: Pieces) -> Stems:
        try:
            first = next(pieces)
        except InputError as error:
            raise InputError(self._in_users_terms(str(error))) from error
        with StemWriter(stage, first, self.settings, source.time_code) as stems:
            stems.write(first)
            del first  # a piece may take a gigabyte, so none is held while the next is made
            deque(map(stems.write, pieces), maxlen=0)
        return stems

    def _in_users_terms(self, message: str) -> str:
        """The engine numbers the channels that it was given, and the user those of the file."""
        chosen = {str(place): number for place, number in enumerate(self.settings.channels or (), 1)}
        return re.sub(r"(?<=\bchannel )\d+(?=[ ,]|$)", lambda found: str(chosen.get(found[0], found[0])), message)

    def complete(
        self, stage: Stage, stems: Stems, contents: Summary, folder: ResultFolder, others: Iterable[str] = ()
    ) -> Summary:
        """Write the stems in their format, the notes, the report, and the summary, which lists the `others` too."""
        described = stems.describe(stems.profile.names if stems.profile else {})
        contents = {"recording": self.take.name.name, **contents, **described, "layout": self.settings.layout}
        contents["notices"] += map(self._in_users_terms, stems.notices)
        extras = [*others, *write_notes(stage, contents, stems.profile)]
        if self.settings.report:
            from rtbss.files.report import write_report

            write_report(stage(REPORT), contents, stems.images, stems.profile, self.threads)
            extras.append(REPORT)
        names, gain = stems.finish(stage, self.threads)
        if gain < 1:
            contents["notices"].append(f"every file was scaled by {gain:.4f}, so that none clips")
        if folder.is_edited:
            contents["notices"].append(f"the edited result that was here is now in {folder.spare_folder()}")
        elif strangers := ", ".join(path.name for path in folder.strangers()):
            contents["notices"].append(f"{strangers}: not from a known run, so moved to {folder.spare_folder()}")
        if stems.time_code is not None and FORMATS[self.settings.format].suffix != ".wav":
            contents["notices"].append("only WAV files carry the time code, so it is in summary.json alone")
        contents["gain"] = gain
        contents["profile"] = self.save_profile and str(self.save_profile.resolve())
        contents |= summaries.inventory({name: stage(name) for name in names + extras}, self.threads)
        return summaries.write_summary(stage(SUMMARY), contents)


def spare_inputs(folder: Path, inputs: set[Path]) -> None:
    """Refuse a folder in which a result would take the place of one of these resolved paths."""
    for path in ResultFolder(folder).occupants():
        if folder.resolve() / path.name in inputs:
            raise InputError(f"{path}: the result would replace this input; choose another output folder")


def check_profile_path(path: Path, may_replace: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse now what would fail, or lose something, when the profile is saved at the end."""
    if (path.exists() and any(map(path.samefile, inputs))) or RESULT_FILE.fullmatch(path.name):
        raise InputError(f"{path}: the profile would replace an input or a result")
    if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"{path}: cannot save the profile there")
    if path.exists() and not may_replace:
        raise InputError(f"{path} exists; --force replaces it")
