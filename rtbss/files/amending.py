"""Changing a finished folder without separating again. All of it changes, or none."""

import copy
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import rtbss
from rtbss.errors import InputError
from rtbss.files import summary as summaries
from rtbss.files.folder import ResultFolder
from rtbss.files.notes import write_notes
from rtbss.files.plan import Plan
from rtbss.files.remixing import remix
from rtbss.files.stems import Draft
from rtbss.files.summary import Summary, audio_files, digest, stem_of
from rtbss.storage.names import NOTE_FILE, PROFILE, REPORT, SUMMARY
from rtbss.storage.publishing import replacing_file

if TYPE_CHECKING:
    from rtbss.profile import Profile

SAVED_WITHIN_SECONDS = 5  # of its summary, for a profile to be that of a result which has no copy of it


def amend(
    folder: ResultFolder,
    before: Summary,
    plan: Plan,
    report: bool = False,
    layout: Summary | None = None,
    save_profile: Path | None = None,
    threads: int | None = None,
) -> Summary:
    """Carry out the `plan`, make all notes anew, and return the new summary. Only files that change are read."""
    if missing := [name for name in audio_files(before) if not (folder.path / name).is_file()]:
        raise InputError(f"{folder.path}: {missing[0]} is missing, so the stems would no longer add up")
    summary, saved = copy.deepcopy(before), _saved_profile(folder, before)
    profile_path = folder.path / PROFILE if (folder.path / PROFILE).is_file() else saved
    profile = _edited(profile_path, before, plan)
    if profile is None and (layout or save_profile):
        raise InputError(f"{folder.path} holds no {PROFILE}, which says where people are; separate it again")
    summary.setdefault("recording", folder.path.resolve().name)
    summary["layout"] = layout or summary.get("layout")
    summary["edits"] = summary.get("edits", []) + [plan.record] * bool(plan.record)
    if save_profile:
        summary["profile"] = str((saved := save_profile).resolve())
    elif plan.record and summary.get("profile"):
        fate = "follows the edits too" if saved else "is no longer this result's profile, and did not get the edit"
        _note(summary, f"{Path(summary['profile']).name} {fate}")  # not its path, as a report is passed on

    undigested = [folder.path / name for name in audio_files(before) if name not in before.get("sha256", {})]
    for path in folder.changed(undigested) if folder.path / SUMMARY in folder.occupants() else ():
        # Its time told of a change, and will not beside a new summary.
        summary.setdefault("sha256", {})[path.name] = None

    report = report or REPORT in before["files"]
    rewritten = [path for path in folder.occupants() if NOTE_FILE.fullmatch(path.name) and path.name != PROFILE]
    others = folder.changed([path for path in rewritten if report or path.name != REPORT])
    if others:
        moved = ", ".join(path.name for path in others)
        _note(summary, f"{moved}: may hold your changes, so moved to {folder.spare_folder().name}/")

    def is_gone(name: str) -> bool:
        return name in audio_files(before) and name not in audio_files(summary)

    with folder.amending(others, is_gone) as stage:
        written = remix(folder.path, stage, summary, plan)
        for source in summary["sources"]:
            source |= {"number": stem_of(source) + 1, "name": plan.names.get(stem_of(source))}
        notes = write_notes(stage, summary, profile)
        if profile_path and not plan.record:  # a saved one is known by its bytes, which an older format would not keep
            shutil.copyfile(profile_path, stage(PROFILE))
        if report:
            from rtbss.files.lanes import Earlier
            from rtbss.files.report import write_report

            ours = folder.path / REPORT in rewritten and folder.path / REPORT not in others
            earlier = Earlier.of(folder.path / REPORT, written) if ours else None
            images = _images(summary, lambda name: stage(name) if name in written else folder.path / name)
            write_report(stage(REPORT), summary, images, profile, threads, summary["gain"], earlier)
            notes.append(REPORT)
        for key, new in summaries.inventory({name: stage(name) for name in written + notes}, threads).items():
            kept = {name: value for name, value in summary.get(key, {}).items() if not is_gone(name)}
            kept = {name: value for name, value in kept.items() if not NOTE_FILE.fullmatch(name)}
            summary[key] = kept | new
        summary = summaries.write_summary(stage(SUMMARY), summary)
    if saved and (plan.record or save_profile):
        copy_profile(folder.path, saved)
    return summary


def copy_profile(folder: Path, path: Path) -> None:
    """Save a result's profile there too, whole or not at all."""
    with replacing_file(path) as new:
        shutil.copyfile(folder / PROFILE, new)


def _saved_profile(folder: ResultFolder, summary: Summary) -> Path | None:
    """The file that the run was told to save its profile to, if it still holds that one."""
    if not summary.get("profile") or not (path := Path(summary["profile"])).is_file():
        return None
    if PROFILE in summary["files"]:
        return path if digest(path) == summary["sha256"][PROFILE] else None
    later = path.stat().st_mtime - (folder.path / SUMMARY).stat().st_mtime
    return path if 0 <= later < SAVED_WITHIN_SECONDS else None


def _edited(path: Path | None, summary: Summary, plan: Plan) -> "Profile | None":
    if path is None:
        return None
    profile = rtbss.Profile.load(path)
    stems = {stem: stem for stem in profile.sources.keys() - set(map(stem_of, summary["sources"]))}
    stems |= {stem: first for first, members in plan.groups.items() for stem in members}
    heard = {stem_of(source) for source in summary["sources"] if source["active"]}
    # Someone absent who is merged with a newcomer has changed seats, and the new one counts.
    absent, here = ({old: new for old, new in stems.items() if (old in heard) == side} for side in (False, True))
    profile = profile.regrouped(absent).followed_by(profile.regrouped(here))
    return profile.named({stem: plan.names.get(stem) for stem in plan.groups if stem in profile.sources})


def _images(summary: Summary, place: Callable[[str], Path]) -> list[Draft]:
    channels = 1 if summary["settings"]["mono"] else summary["channels"]
    return [
        Draft(Path(entry["file"]).stem, place(entry["file"]), channels, entry["microphone"] - 1 if channels > 1 else 0)
        for entry in (*summary["sources"], summary["background"])
    ]


def _note(summary: Summary, notice: str) -> None:
    summary["notices"] += [notice] * (notice not in summary["notices"])
