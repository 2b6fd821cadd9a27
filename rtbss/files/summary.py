"""``summary.json``: what a folder holds and what it was made from. Its presence marks a finished run."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

from rtbss.storage.background import Task, Tasks
from rtbss.storage.names import RESULT_FILE, SUMMARY
from rtbss.storage.publishing import sync_file
from rtbss.storage.writing import FORMATS

FORMAT, VERSION = "rtbss-summary", 1
HASHED_BYTES = 1 << 20  # at a time

Summary = dict[str, Any]


def digest(path: Path) -> str:
    """The SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _digesting(path: Path) -> Task[str]:
    hashed, buffer = hashlib.sha256(), memoryview(bytearray(HASHED_BYTES))
    with path.open("rb", buffering=0) as file:
        while size := file.readinto(buffer):
            hashed.update(buffer[:size])
            yield
    return hashed.hexdigest()


def identifying(path: Path) -> Task[Summary]:
    """An entry of a summary's ``inputs``."""
    return {"path": str(path.resolve()), "bytes": path.stat().st_size, "sha256": (yield from _digesting(path))}


def inventory(files: Mapping[str, Path], threads: int | None) -> Summary:
    """The ``files`` and the ``sha256`` of a summary. The disk takes in the files while they are hashed."""
    with Tasks(map(_digesting, files.values()), threads) as digests:
        for path in files.values():
            sync_file(path)
        sizes = {name: path.stat().st_size for name, path in files.items()}
        return {"files": sizes, "sha256": dict(zip(files, digests.results(), strict=True))}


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


def stem_of(source: Summary) -> int:
    """From 0. After an edit, that is not its place in the list."""
    return int(re.split(r"[_.]", source["file"])[1]) - 1


def audio_files(summary: Summary) -> list[str]:
    """The names of the stems, the background and any dry sources."""
    entries = [*summary["sources"], summary["background"]]
    return [entry[key] for key in ("file", "dry_file") for entry in entries if key in entry]


def is_whole(summary: Summary) -> bool:
    """Whether it has all that an edit goes by, and names only a result's own files."""
    try:
        stems, files = list(map(stem_of, summary["sources"])), audio_files(summary)
        entries = [*summary["sources"], summary["background"]]
        times = [time for source in summary["sources"] for start, end in source["active"] for time in (start, end)]
        numbers = [summary[key] for key in ("sample_rate", "frames", "channels", "gain")]
        return (
            all(map(RESULT_FILE.fullmatch, files))
            and (len(set(stems)), len(set(files))) == (len(stems), len(files))
            and all(isinstance(each, Real) for each in (*times, *(entry["share"] for entry in entries)))
            and all(each > 0 for each in numbers)
            and all(entry["microphone"] in (None, *range(1, summary["channels"] + 1)) for entry in entries)
            and all(isinstance(notice, str) for notice in summary["notices"])
            and summary["settings"]["format"] in FORMATS
            and "mono" in summary["settings"]
        )
    except (ValueError, LookupError, TypeError):
        return False


def write_summary(path: Path, contents: Summary) -> Summary:
    """Write `contents` under the format's name and version, and return the whole."""
    summary = {"format": FORMAT, "version": VERSION, **contents}
    text = json.dumps(summary, indent=2, ensure_ascii=False, allow_nan=False)
    # The bytes of an undecodable file name become JSON escapes, which read back as the same name.
    path.write_text(text + "\n", encoding="utf-8", errors="backslashreplace")
    return summary
