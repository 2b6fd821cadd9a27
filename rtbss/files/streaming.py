"""The live engine on a file or a pipe, with its latency taken out."""

import inspect
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from io import BufferedIOBase
from pathlib import Path
from typing import Any

import numpy as np

from rtbss.errors import InputError
from rtbss.files import recorded_pipe
from rtbss.files.corpus import Take, assign_folders
from rtbss.files.inputs import AudioInput
from rtbss.files.job import Job, Outcome, Pieces
from rtbss.files.passes import Progress
from rtbss.files.pipe import RawInput, encode, sample_type
from rtbss.files.separating import Input
from rtbss.files.stream_pieces import OnEvent, separate_stream, separator_for, stream_pieces
from rtbss.files.stream_settings import StreamSettings
from rtbss.files.summary import stem_of
from rtbss.files.wav_pipe import WavInput
from rtbss.result import Separation
from rtbss.signal.blocks import resampled
from rtbss.signal.turns import TurnEvent
from rtbss.storage.failures import naming
from rtbss.storage.reading import PathLike, as_paths


def stream_file(
    audio: Input,
    output: PathLike,
    *,
    force: bool = False,
    save_profile: PathLike | None = None,
    progress: Progress | None = None,
    on_event: OnEvent | None = None,
    **settings: Any,
) -> Outcome:
    """Like `separate_file`, but as it would sound live. See `StreamSettings` for `settings`.

    `audio` may also be a `RawInput` or a `WavInput`. That gets a new folder, where it is recorded as it arrives, and
    is kept whatever goes wrong. `on_event` is told who starts and stops, as by `rtbss.TurnFollower`.
    """
    job, opened = _open(audio, Path(output), StreamSettings(**settings), force, save_profile)
    if not job.take.paths:
        return _record(opened, job, on_event)
    job = replace(job, folder=assign_folders([job.take], job.folder)[0])
    outcome = job.run(opened, pieces := stream_pieces(opened, job, on_event, progress))
    if on_event and inspect.getgeneratorstate(pieces) == inspect.GEN_CREATED:  # the folder held the result already
        for event in _stored_events(outcome):
            on_event(event)
    return outcome


def stream_pipe(
    audio: Input,
    sink: BufferedIOBase,
    *,
    encoding: str = "f32le",
    force: bool = False,
    save_profile: PathLike | None = None,
    on_event: OnEvent | None = None,
    **settings: Any,
) -> tuple[str, ...]:
    """Write raw samples to `sink` as the input arrives, and return the notices.

    A frame holds each stem at every microphone, then the background at every microphone. With
    ``mono=True`` it holds one channel for each, and with ``debleed=True`` only the tracks.
    See `stream_file` for the rest.
    """
    from rtbss.signal.microphones import StrongestMicrophones  # it brings numba, which is slow to import

    chosen = StreamSettings(**settings)
    if chosen.report or chosen.dry or chosen.layout or chosen.format != "wav":
        raise InputError("--format, --dry, --report and azimuths are for a folder, not for a pipe: add -o DIR")
    sample_type(encoding)
    job, opened = _open(audio, Path(), chosen, force, save_profile)
    job.check_saving(job.take.paths + chosen.files())
    last: list[Separation] = []

    def frames(pieces: Pieces) -> Iterator[np.ndarray]:
        strongest = None
        for piece in pieces:
            last[:], images = [piece], np.concatenate([piece.stems, piece.background[None]])
            if chosen.debleed:
                yield piece.stems.sum(axis=0)
                continue
            if chosen.mono:
                strongest = strongest or StrongestMicrophones(opened.sample_rate, len(images), opened.channels)
            yield strongest.process(images) if strongest else np.hstack(list(images))

    clipped = 0
    with naming(opened.label), closing(stream_pieces(opened, job, on_event, None)) as pieces:
        for block in resampled(frames(pieces), opened.sample_rate, chosen.output_rate or opened.sample_rate):
            data, count = encode(block, encoding)
            sink.write(data)
            sink.flush()
            clipped += count
    if job.save_profile and last[0].profile:
        last[0].profile.save(job.save_profile)
    clipping = (f"{clipped} samples were clipped, which f32le avoids",) if clipped else ()
    return opened.notices + last[0].notices + clipping


def _open(
    audio: Input, output: Path, settings: StreamSettings, force: bool, save_profile: PathLike | None
) -> tuple[Job, AudioInput]:
    if settings.debleed and save_profile:
        raise InputError("the tracks of --debleed are not a profile's stems, so there is none to save")
    piped = isinstance(audio, RawInput | WavInput)
    take = recorded_pipe.TAKE if piped else Take.given(as_paths(audio), settings.join)  # type: ignore[arg-type]
    opened = settings.excerpt(audio) if piped else settings.open(take.parts)  # type: ignore[arg-type]
    return Job(take, output, settings, force, Path(save_profile) if save_profile else None), opened


def _record(pipe: AudioInput, job: Job, on_event: OnEvent | None) -> Outcome:
    job.check_saving(job.settings.files())
    with naming(pipe.label):
        job.settings.check_input(pipe)
        separator = separator_for(pipe, job)
    with separator:
        return recorded_pipe.record_pipe(
            pipe, job, separator.stem_count, partial(separate_stream, separator, job, on_event)
        )


def _stored_events(outcome: Outcome) -> list[TurnEvent]:
    turns = [(stem_of(source), *turn) for source in outcome.summary["sources"] for turn in source["active"]]
    starts = [TurnEvent(start, "start", stem) for stem, start, _ in turns]
    return sorted(starts + [TurnEvent(end, "stop", stem) for stem, _, end in turns])
