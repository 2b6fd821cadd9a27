"""What rtbss calls the files that it writes. Names come without a suffix, unless they have only one."""

import re

from rtbss.limits import MAX_SOURCES

INPUT, BACKGROUND = "input", "background"
ALL_INPUTS = "all_inputs"  # of a device, where only some are separated
SUMMARY, REPORT = "summary.json", "report.html"

RESULT_FILE = re.compile(r"(source_\d+|dry_\d+|background)\.(wav|flac)|report\.html|summary\.json", re.IGNORECASE)
FILTER_FILE = re.compile(rf"filter_[1-{MAX_SOURCES}]\.wav", re.IGNORECASE)


def stem_names(sources: int) -> list[str]:
    """Each source's name, and then the background's."""
    return [*_numbered("source", sources), BACKGROUND]


def dry_names(sources: int) -> list[str]:
    """The names of the sources without the room."""
    return _numbered("dry", sources)


def filter_file(number: int) -> str:
    """The file of a source's room response. Sources count from 1."""
    return f"filter_{number}.wav"


def _numbered(kind: str, count: int) -> list[str]:
    return [f"{kind}_{number}" for number in range(1, count + 1)]
