"""The offline algorithms on a recording of any length."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import rtbss
from rtbss.checks import check_threads
from rtbss.files import recorded_pipe
from rtbss.files.corpus import Take, assign_folders
from rtbss.files.inputs import AudioInput
from rtbss.files.job import Job, Outcome, Pieces
from rtbss.files.passes import Passes, Progress
from rtbss.files.pipe import RawInput
from rtbss.files.settings import Settings
from rtbss.files.wav_pipe import WavInput
from rtbss.storage.reading import PathLike, as_paths

Input = PathLike | Sequence[PathLike] | RawInput | WavInput


def separate_file(
    path: Input,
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
        path: An audio or video file, or a list with one file per microphone, or of consecutive files with `join`. A
            `WavInput` or a `RawInput` is first kept as ``input.wav``, in a new folder.
        force: Replace an earlier result. Otherwise the same result is kept, and another is refused.
        save_profile: Where to save what was learned about the room.
        threads: Cores to use; all by default.
        progress: Called with the part that is done, from 0 to 1.
        settings: See `Settings`.

    Raises:
        InputError, OSError: The folder is then as it was before.
    """
    check_threads(threads)
    chosen, profile_path = Settings(**settings), Path(save_profile) if save_profile else None
    if isinstance(path, RawInput | WavInput):
        job = Job(recorded_pipe.TAKE, Path(output), chosen, force, profile_path, threads)
        job, kept = recorded_pipe.keep_pipe(chosen.excerpt(path), job)
        return job.run(kept, _pieces(kept, job, progress))
    take = Take.given(as_paths(path), chosen.join)
    [folder] = assign_folders([take], Path(output))
    return run_offline(Job(take, folder, chosen, force, profile_path, threads), progress)


def run_offline(job: Job, progress: Progress | None = None) -> Outcome:
    """Open the job's take, and separate it."""
    recording = job.settings.open(job.take.parts)
    return job.run(recording, _pieces(recording, job, progress))


def _pieces(recording: AudioInput, job: Job, progress: Progress | None) -> Pieces:
    settings, scratch = job.settings, None if recording.plain else job.folder
    with closing(Passes(recording.blocks, recording.frames, scratch, job.threads, progress)) as passes:
        for piece in rtbss.separate_blocks(
            passes.read,
            recording.sample_rate,
            settings.sources,
            settings.method,
            settings.read_filters(recording.sample_rate, recording.channels),
            settings.seed,
            threads=job.threads,
            fixed_filters=settings.fixed_filters,
            max_sources=settings.max_sources,
            profile=settings.read_profile(),
        ):
            passes.rendered(len(piece.background))
            yield piece
            del piece  # before the next is made
