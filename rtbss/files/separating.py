"""The offline algorithms on a recording of any length."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import rtbss
from rtbss.files.corpus import Take, assign_folders
from rtbss.files.job import Job, Outcome, Pieces, Progress
from rtbss.files.settings import Settings
from rtbss.storage.reading import PathLike, Recording, as_paths

PROGRESS_AFTER_PASS = (0.0, 0.02, 0.3)  # roughly how much of the time has gone after the scan and the survey


def separate_file(
    path: PathLike | Sequence[PathLike],
    output: PathLike,
    *,
    force: bool = False,
    save_profile: PathLike | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Outcome:
    """Write ``source_1.wav``, ..., ``background.wav`` and ``summary.json`` to ``output/<name>/``.

    Args:
        path: An audio or video file, or a list with one file per microphone.
        force: Replace an earlier result. Otherwise the same result is kept, and another is refused.
        save_profile: Where to save what was learned about the room.
        threads: Cores to use; all by default.
        progress: Called with the part that is done, from 0 to 1.
        settings: See `Settings`.

    Raises:
        InputError, OSError: The folder is then as it was before.
    """
    take = Take.of(as_paths(path))
    [folder] = assign_folders([take], Path(output))
    job = Job(take, folder, Settings(**settings), force, Path(save_profile) if save_profile else None)
    return run_offline(job, threads, progress)


def run_offline(job: Job, threads: int | None = None, progress: Progress | None = None) -> Outcome:
    """Open the job's take, and separate it."""
    recording = job.settings.open(job.take.paths)
    return job.run(recording, _pieces(recording, job.settings, threads, progress or (lambda _: None)))


def _pieces(recording: Recording, settings: Settings, threads: int | None, progress: Progress) -> Pieces:
    passes = rendered = 0

    def report(read: int) -> None:
        low, high = PROGRESS_AFTER_PASS[min(passes - 1, 2)], PROGRESS_AFTER_PASS[min(passes, 2)]
        total = max(recording.frames or np.inf, read)
        progress(min(1.0, low + (high - low) * read / total + (1 - high) * rendered / total))

    def read() -> Iterator[np.ndarray]:
        nonlocal passes
        passes, frames = passes + 1, 0
        for block in recording.blocks():
            report(frames := frames + len(block))
            yield block

    filters = settings.read_filters(recording.sample_rate, recording.channels)
    for piece in rtbss.separate_blocks(
        read,
        recording.sample_rate,
        settings.sources,
        settings.method,
        filters,
        settings.seed,
        threads=threads,
        fixed_filters=settings.fixed_filters,
    ):
        yield piece
        rendered += len(piece.background)
        report(recording.frames or rendered)
