"""A pipe's way to a finished folder. Its audio cannot be had again, so it is recorded in plain sight as it comes."""

import itertools
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from rtbss.files.amending import copy_profile
from rtbss.files.corpus import Take
from rtbss.files.folder import ResultFolder
from rtbss.files.inputs import AudioInput
from rtbss.files.job import Job, Outcome, Pieces
from rtbss.files.stems import Draft, Stems
from rtbss.storage.failures import naming
from rtbss.storage.names import INPUT, NOTE_FILE, RESULT_FILE, stem_names
from rtbss.storage.publishing import FileSet
from rtbss.storage.reading import Recording
from rtbss.storage.recorder import Recorder, new_folder
from rtbss.storage.writing import AudioWriter

TAKE = Take((), Path("stream"))


def record_pipe(
    pipe: AudioInput, job: Job, stem_count: int, separate: Callable[[Iterable[np.ndarray]], Pieces]
) -> Outcome:
    """Record into a new folder under the job's, and then give it the format, the notes and the summary."""
    folder = _new_folder(job.folder)
    while_empty = ResultFolder(folder)
    drafts = [Draft(name, folder / f"{name}.wav", pipe.channels, kept=True) for name in stem_names(stem_count)]
    stems = Stems(drafts, stem_count, pipe.sample_rate, job.settings)
    _record(pipe, Recorder(folder, pipe.sample_rate, pipe.channels, stem_count), separate, stems)

    contents = {"inputs": [], "settings": job.settings.stored(), "notices": [*pipe.notices]}
    in_place = [f"{INPUT}.wav", *(() if stems.converted else (draft.path.name for draft in drafts))]
    with FileSet(folder, RESULT_FILE if stems.converted else NOTE_FILE).replacing() as stage:

        def place(name: str) -> Path:
            return folder / name if name in in_place else stage(name)

        job = replace(job, take=Take((), Path(folder.name)))
        summary = job.complete(place, stems, contents, while_empty, in_place[:1])
    if job.save_profile and stems.profile:
        copy_profile(folder, job.save_profile)
    return Outcome((), folder, "done", summary)


def keep_pipe(pipe: AudioInput, job: Job) -> tuple[Job, AudioInput]:
    """Write it to a new folder under the job's, where it can be read again. Returns the job for that, and its input."""
    with naming(pipe.label):
        job.settings.check_input(pipe)
        job.settings.read_filters(pipe.sample_rate, pipe.channels)
        if profile := job.settings.read_profile():
            profile.check_fits(pipe.channels)
    job.check_saving(job.settings.files())
    path, frames = _new_folder(job.folder) / f"{INPUT}.wav", 0
    try:
        with AudioWriter(path, pipe.sample_rate, pipe.channels) as writer:
            for block in pipe.blocks():
                writer.write(block)
                frames += len(block)
    finally:
        if not frames:
            shutil.rmtree(path.parent, ignore_errors=True)
    kept = _Kept(path)
    kept.earlier = pipe.notices
    return replace(job, take=Take((path,), Path(path.parent.name)), folder=path.parent), kept


class _Kept(Recording):
    """A pipe's audio, with what was odd about the pipe."""

    earlier: tuple[str, ...] = ()

    @property
    def notices(self) -> tuple[str, ...]:
        return self.earlier + super().notices


def _new_folder(parent: Path) -> Path:
    name = TAKE.name.name
    return new_folder(parent, itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2))))


def _record(
    pipe: AudioInput, recorder: Recorder, separate: Callable[[Iterable[np.ndarray]], Pieces], stems: Stems
) -> None:
    """Each block is on disk before anything else is done with it."""

    def kept() -> Iterator[np.ndarray]:
        for block in pipe.blocks():
            recorder.add_input(block)
            yield block

    try:
        with closing(recorder), closing(separate(kept())) as pieces:
            for piece in pieces:
                recorder.add_separated(piece.stems, piece.background)
                stems.measure(piece)
    finally:
        if not recorder.frames:
            shutil.rmtree(recorder.folder, ignore_errors=True)
