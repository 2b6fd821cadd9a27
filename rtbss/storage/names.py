"""What rtbss calls the files that it writes. Names come without a suffix, unless they have only one."""

import os
import re
from pathlib import Path

from rtbss.errors import InputError
from rtbss.limits import MAX_SOURCES

INPUT, BACKGROUND = "input", "background"
ALL_INPUTS = "all_inputs"  # of a device, where only some are separated
SUMMARY, REPORT = "summary.json", "report.html"
TURNS, LABELS, PROFILE = "turns.rttm", "turns.audacity.txt", "people.profile"

# What tells of the stems, and can be made again without separating.
NOTE_FILE = re.compile("|".join(map(re.escape, (SUMMARY, REPORT, TURNS, LABELS, PROFILE))), re.IGNORECASE)
RESULT_FILE = re.compile(rf"(source_\d+|dry_\d+|background)\.(wav|flac)|{NOTE_FILE.pattern}", re.IGNORECASE)
FILTER_FILE = re.compile(rf"filter_[1-{MAX_SOURCES}]\.wav", re.IGNORECASE)

# Control codes, undecodable bytes, line breaks and direction overrides.
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\u2028-\u202e\u2066-\u2069]")


def stem_names(sources: int) -> list[str]:
    """Each source's name, and then the background's."""
    return [*_numbered("source", sources), BACKGROUND]


def dry_names(sources: int) -> list[str]:
    """The names of the sources without the room."""
    return _numbered("dry", sources)


def filter_file(number: int) -> str:
    """The file of a source's room response. Sources count from 1."""
    return f"filter_{number}.wav"


def profile_file(path: str | os.PathLike[str]) -> Path:
    """`path`, or the profile in it if it is a folder."""
    if not (path := Path(path)).is_dir():
        return path
    if not (path / PROFILE).exists():
        raise InputError(f"{path}: this folder holds no {PROFILE}; name a result's own folder, or a saved profile")
    return path / PROFILE


def _numbered(kind: str, count: int) -> list[str]:
    return [f"{kind}_{number}" for number in range(1, count + 1)]
