"""A pipe's way to a finished folder. Its audio cannot be had again, so it is recorded in plain sight as it comes."""

import itertools
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from rtbss.files.corpus import Take
from rtbss.files.folder import ResultFolder
from rtbss.files.job import Job, Outcome, Pieces
from rtbss.files.pipe import RawInput
from rtbss.files.settings import Settings
from rtbss.files.stems import Draft, Stems
from rtbss.result import Separation
from rtbss.storage.names import INPUT, REPORT, RESULT_FILE, SUMMARY, stem_names
from rtbss.storage.publishing import FileSet
from rtbss.storage.recorder import Recorder, new_folder

NAME = "stream"
_BESIDE_THE_STEMS = re.compile(f"{re.escape(REPORT)}|{re.escape(SUMMARY)}")


def record_pipe(
    pipe: RawInput,
    output: Path,
    settings: Settings,
    stem_count: int,
    separate: Callable[[Iterable[np.ndarray]], Pieces],
    save_profile: Path | None,
) -> Outcome:
    """Record into a new folder under `output`, and then give it the format, the report and the summary."""
    folder = new_folder(output, itertools.chain([NAME], (f"{NAME}-{number}" for number in itertools.count(2))))
    while_empty = ResultFolder(folder)
    drafts = [Draft(name, folder / f"{name}.wav", pipe.channels, kept=True) for name in stem_names(stem_count)]
    stems = Stems(drafts, stem_count, pipe.sample_rate, settings)
    last = _record(pipe, Recorder(folder, pipe.sample_rate, pipe.channels, stem_count), separate, stems)

    contents = {"inputs": [], "settings": settings.stored(), **stems.describe()}
    contents["notices"] = [*pipe.notices, *last.notices]
    in_place = [f"{INPUT}.wav", *(() if stems.converted else (draft.path.name for draft in drafts))]
    job = Job(Take((), Path(NAME)), folder, settings, save_profile=save_profile)
    with FileSet(folder, RESULT_FILE if stems.converted else _BESIDE_THE_STEMS).replacing() as stage:
        summary = job.complete(
            lambda name: folder / name if name in in_place else stage(name), stems, contents, while_empty, in_place[:1]
        )
    if save_profile and last.profile:
        last.profile.save(save_profile)
    return Outcome((), folder, "done", summary)


def _record(
    pipe: RawInput, recorder: Recorder, separate: Callable[[Iterable[np.ndarray]], Pieces], stems: Stems
) -> Separation:
    """Returns the last piece. Each block is on disk before anything else is done with it."""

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
    return piece
