"""What rtbss calls the files that it writes. Names come without a suffix, unless they have only one."""

import re

INPUT, BACKGROUND = "input", "background"
SUMMARY, REPORT = "summary.json", "report.html"

RESULT_FILE = re.compile(r"(source_\d+|dry_\d+|background)\.(wav|flac)|report\.html|summary\.json", re.IGNORECASE)


def stem_names(sources: int) -> list[str]:
    """Each source's name, and then the background's."""
    return [*_numbered("source", sources), BACKGROUND]


def dry_names(sources: int) -> list[str]:
    """The names of the sources without the room."""
    return _numbered("dry", sources)


def filter_names(sources: int) -> list[str]:
    """The names of the sources' room responses."""
    return _numbered("filter", sources)


def _numbered(kind: str, count: int) -> list[str]:
    return [f"{kind}_{number}" for number in range(1, count + 1)]
