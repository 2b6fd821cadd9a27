"""``summary.json``: what a folder holds and what it was made from. Its presence marks a finished run."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rtbss.storage.names import SUMMARY

FORMAT, VERSION = "rtbss-summary", 1

Summary = dict[str, Any]


def digest(path: Path) -> str:
    """The SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def identify(paths: Sequence[Path]) -> list[dict[str, Any]]:
    """The ``inputs`` of a summary."""
    return [{"path": str(path.resolve()), "bytes": path.stat().st_size, "sha256": digest(path)} for path in paths]


def same_place(summary: Summary, paths: Sequence[Path]) -> bool:
    """Whether the summary's inputs had these paths."""
    return bool(paths) and [each["path"] for each in summary["inputs"]] == [str(p.resolve()) for p in paths]


def same_content(summary: Summary, paths: Sequence[Path]) -> bool:
    """Whether the summary's inputs had the content of these files, wherever they were."""
    return 0 < len(paths) == len(summary["inputs"]) and all(
        path.is_file() and path.stat().st_size == each["bytes"] and digest(path) == each["sha256"]
        for path, each in zip(paths, summary["inputs"], strict=True)
    )


def read_summary(folder: Path) -> Summary | None:
    """The folder's summary; None if there is none, or if it is damaged or another program's."""
    try:
        summary = json.loads((folder / SUMMARY).read_bytes())
        sound = (
            summary["format"] == FORMAT
            and summary["version"] <= VERSION
            and isinstance(summary["files"], dict)
            and isinstance(summary.get("sha256", {}), dict)
            and isinstance(summary["settings"], dict)
            and all({"path", "bytes", "sha256"} <= each.keys() for each in summary["inputs"])
        )
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None
    return summary if sound else None


def write_summary(path: Path, contents: Summary) -> Summary:
    """Write `contents` under the format's name and version, and return the whole."""
    summary = {"format": FORMAT, "version": VERSION, **contents}
    text = json.dumps(summary, indent=2, ensure_ascii=False, allow_nan=False)
    # The bytes of an undecodable file name become JSON escapes, which read back as the same name.
    path.write_text(text + "\n", encoding="utf-8", errors="backslashreplace")
    return summary
