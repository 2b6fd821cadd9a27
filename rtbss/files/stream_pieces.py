"""A stream's output in step with its input, and what is told along the way."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import cast

import numpy as np

import rtbss
from rtbss.files.inputs import AudioInput
from rtbss.files.job import Job, Pieces
from rtbss.files.passes import Progress
from rtbss.files.stream_settings import StreamSettings
from rtbss.result import Separation
from rtbss.signal.turns import TurnEvent, TurnFollower
from rtbss.streaming.alignment import LatencyTrim

OnEvent = Callable[[TurnEvent], object]


def stream_blocks(separator: "rtbss.Separator", blocks: Iterable[np.ndarray]) -> Iterator[Separation]:
    """Feed a new separator and flush it. The pieces line up with the input, and have its length in all."""

    def delayed() -> Iterator[Separation]:
        yield from map(separator.process, blocks)
        yield separator.flush()

    yield from (piece for piece in map(LatencyTrim(separator.latency).apply, delayed()) if len(piece.background))


def separator_for(audio: AudioInput, job: Job) -> "rtbss.Separator":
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


def stream_pieces(audio: AudioInput, job: Job, on_event: OnEvent | None, progress: Progress | None) -> Pieces:
    """As `separate_stream`, but nothing is loaded before the first piece is asked for."""

    def watched() -> Iterator[np.ndarray]:
        frames = 0
        for block in audio.blocks():
            yield block
            frames += len(block)
            if progress and audio.frames:
                progress(min(1.0, frames / audio.frames))

    with separator_for(audio, job) as separator:
        yield from separate_stream(separator, job, on_event, watched())


def separate_stream(
    separator: "rtbss.Separator", job: Job, on_event: OnEvent | None, blocks: Iterable[np.ndarray]
) -> Pieces:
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
