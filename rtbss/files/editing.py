"""Repairs to a result: merging stems, dropping them, and naming people."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import rtbss
from rtbss.errors import InputError
from rtbss.files.amending import amend
from rtbss.files.folder import ResultFolder
from rtbss.files.job import Outcome
from rtbss.files.notes import layout_of
from rtbss.files.plan import Plan, Who
from rtbss.files.summary import Summary, is_whole
from rtbss.files.takes import describe_take
from rtbss.storage.failures import naming
from rtbss.storage.names import PROFILE, REPORT, SUMMARY, TURNS
from rtbss.storage.reading import PathLike


def edit_result(
    folder: PathLike,
    *,
    merge: Sequence[Who] | Sequence[Sequence[Who]] = (),
    drop: Who | Sequence[Who] = (),
    names: Mapping[Who, str | None] | None = None,
    report: bool = False,
    positions: Any = None,
    ambix: bool = False,
) -> Outcome:
    """Change a result or a live take in place. Its summary, turns, profile and report follow.

    Sources are given by their numbers, from 1 as in their files' names, or by the names that they have so far. With
    nothing to change or to add, nothing is written.

    Args:
        merge: Sources that are one person, as ``[1, 3]``; or several such lists. The lowest number remains.
        drop: Sources to add to the background.
        names: New names, as ``{1: "Ada"}``. None takes one away.
        report: Write ``report.html``, if there is none yet.
        positions, ambix: As in `Settings`, to add the azimuths.

    Raises:
        InputError, OSError: The folder is then as it was before.
    """
    found = ResultFolder(path := Path(folder))
    summary = summary_of(found)
    with naming(str(path)):
        plan, layout = Plan.of(summary["sources"], merge, drop, names), layout_of(positions, ambix, summary["channels"])
    inputs = tuple(Path(each["path"]) for each in summary["inputs"])
    wanted = {TURNS, REPORT} if report else {TURNS}
    if not (plan.record or layout or found.missing() or wanted - summary["files"].keys()):
        return Outcome(inputs, path, "skipped", summary)
    return Outcome(inputs, path, "done", amend(found, summary, plan, report, layout))


def summary_of(folder: ResultFolder) -> Summary:
    """That of a result, or one that is made for a take and that the `folder` then goes by."""
    if not folder.path.is_dir():
        raise InputError(f"{folder.path}: this is not a folder; name the one that holds the stems")
    if folder.path / SUMMARY in folder.occupants():
        if not (folder.summary and is_whole(folder.summary)):
            raise InputError(f"{folder.path / SUMMARY}: this is damaged, another program's, or from a newer rtbss")
        return folder.summary
    names = rtbss.Profile.load(folder.path).names if (folder.path / PROFILE).exists() else {}
    folder.summary = describe_take(folder.path, names)
    return folder.summary
