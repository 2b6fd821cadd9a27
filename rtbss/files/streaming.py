"""The live engine on a file or a pipe, with its latency taken out."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from io import BufferedIOBase
from pathlib import Path
from typing import Any, cast

import numpy as np

import rtbss
from rtbss.checks import check_reduction, check_settings
from rtbss.errors import InputError
from rtbss.files import recorded_pipe
from rtbss.files.corpus import Take, assign_folders
from rtbss.files.inputs import AudioInput
from rtbss.files.job import Job, Outcome, Pieces, Progress
from rtbss.files.pipe import RawInput, encode, sample_type
from rtbss.files.separating import Input
from rtbss.files.settings import Settings
from rtbss.files.summary import stem_of
from rtbss.files.wav_pipe import WavInput
from rtbss.result import Separation
from rtbss.signal.blocks import resampled
from rtbss.signal.turns import TurnEvent, TurnFollower
from rtbss.storage.failures import naming
from rtbss.storage.reading import PathLike, as_paths
from rtbss.streaming.alignment import LatencyTrim

OnEvent = Callable[[TurnEvent], object]


@dataclass(frozen=True, kw_only=True)
class StreamSettings(Settings):
    """The keyword options of `stream_file` and `stream_pipe`: those of `Settings`, and these.

    Attributes:
        max_sources, latency_ms, frozen: As for `rtbss.Separator`.
        debleed, reduction_db: Run `rtbss.Debleeder` instead. Stem k is then input k, cleaned, in mono.
    """

    max_sources: int = 4
    latency_ms: float | None = None
    frozen: bool = False
    debleed: bool = False
    reduction_db: float | None = None

    def __post_init__(self) -> None:
        check_settings(self.sources, self.method, bool(self.filters), stream=True)
        super().__post_init__()
        if self.frozen and not (self.profile or self.filters):
            raise InputError("a frozen stream learns nothing, so it needs a profile: add --profile")
        if self.debleed:
            if self.sources or self.method != Settings.method or self.layout:
                raise InputError(
                    "--debleed gives one track for each input, and takes no --sources, --method or azimuths"
                )
            check_reduction(self.reduction_db)
            object.__setattr__(self, "mono", True)
        elif self.reduction_db is not None:
            raise InputError("--reduction limits what --debleed cuts, so it needs that")

    def stored(self) -> dict[str, Any]:
        return {**super().stored(), "debleed": self.debleed or None, "command": "stream"}

    def separator(self, sample_rate: int, channels: int) -> "rtbss.Separator":
        """The engine with these settings."""
        if self.debleed:
            from rtbss.streaming.tracks import TrackSeparator

            options: Any = {"profile": self.read_profile(), "frozen": self.frozen}
            debleeder = rtbss.Debleeder(sample_rate, channels, self.latency_ms, self.reduction_db, **options)
            return cast("rtbss.Separator", TrackSeparator(debleeder))
        return rtbss.Separator(
            sample_rate,
            channels,
            self.sources,
            self.max_sources,
            self.latency_ms,
            self.method,
            self.read_filters(sample_rate, channels),
            seed=self.seed,
            profile=self.read_profile(),
            frozen=self.frozen,
        )

    def _check_count(self) -> None:
        """Here `sources` overrides `max_sources`, which has a default."""


def stream_blocks(separator: "rtbss.Separator", blocks: Iterable[np.ndarray]) -> Iterator[Separation]:
    """Feed a new separator and flush it. The pieces line up with the input, and have its length in all."""

    def delayed() -> Iterator[Separation]:
        yield from map(separator.process, blocks)
        yield separator.flush()

    yield from (piece for piece in map(LatencyTrim(separator.latency).apply, delayed()) if len(piece.background))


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
    outcome = job.run(opened, pieces := _pieces(opened, job, on_event, progress))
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
    with naming(opened.label), closing(_pieces(opened, job, on_event, None)) as pieces:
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
        separator = _separator(pipe, job)
    with separator:
        return recorded_pipe.record_pipe(pipe, job, separator.stem_count, partial(_separate, separator, job, on_event))


def _separator(audio: AudioInput, job: Job) -> "rtbss.Separator":
    return cast(StreamSettings, job.settings).separator(audio.sample_rate, audio.channels)


def _told(pieces: Iterable[Separation], on_event: OnEvent) -> Iterator[Separation]:
    """Each piece is handed on before its events, so that their audio is there already."""
    follower = TurnFollower()
    for piece in pieces:
        yield piece
        for event in follower.add(piece):
            on_event(event)
    for event in follower.finish():
        on_event(event)


def _stored_events(outcome: Outcome) -> list[TurnEvent]:
    turns = [(stem_of(source), *turn) for source in outcome.summary["sources"] for turn in source["active"]]
    starts = [TurnEvent(start, "start", stem) for stem, start, _ in turns]
    return sorted(starts + [TurnEvent(end, "stop", stem) for stem, _, end in turns])


def _pieces(audio: AudioInput, job: Job, on_event: OnEvent | None, progress: Progress | None) -> Pieces:
    """As `_separate`, but nothing is loaded before the first piece is asked for."""

    def watched() -> Iterator[np.ndarray]:
        frames = 0
        for block in audio.blocks():
            yield block
            frames += len(block)
            if progress and audio.frames:
                progress(min(1.0, frames / audio.frames))

    with _separator(audio, job) as separator:
        yield from _separate(separator, job, on_event, watched())


def _separate(separator: "rtbss.Separator", job: Job, on_event: OnEvent | None, blocks: Iterable[np.ndarray]) -> Pieces:
    """The stream, and then an empty piece with the notices and the profile."""
    channels_differ = False

    def watched() -> Iterator[np.ndarray]:
        nonlocal channels_differ
        for block in blocks:
            channels_differ = channels_differ or bool((block != block[:, :1]).any())
            yield block

    pieces = stream_blocks(separator, watched())
    for piece in _told(pieces, on_event) if on_event else pieces:
        yield piece
    notices, settings = list(piece.notices), cast(StreamSettings, job.settings)
    if separator.bad_samples:
        notices.append(f"{separator.bad_samples} samples were NaN or infinite, and were taken as zero")
    if failures := separator.learning.failures:
        times = "once" if failures == 1 else f"{failures} times"
        notices.append(f"learning failed {times}, and the last filter was kept ({separator.learning.fault})")
    if not channels_differ:
        notices.append("the channels are all the same, so there was nothing to tell sources apart by")
    yield replace(
        piece,
        stems=piece.stems[:, :0],
        background=piece.background[:0],
        dry=None if piece.dry is None else piece.dry[:, :0],
        profile=separator.profile() if job.save_profile or not (settings.filters or settings.debleed) else None,
        notices=tuple(notices),
    )
