"""The live engine on a file or a pipe, with its latency taken out."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from io import BufferedIOBase
from pathlib import Path
from typing import Any

import numpy as np

import rtbss
from rtbss.checks import check_settings
from rtbss.errors import InputError
from rtbss.files import recorded_pipe
from rtbss.files.corpus import Take, assign_folders
from rtbss.files.job import AudioInput, Job, Outcome, Pieces, Progress, check_profile_path
from rtbss.files.pipe import RawInput, encode, sample_type
from rtbss.files.settings import Settings
from rtbss.files.summary import digest
from rtbss.result import Separation
from rtbss.storage.failures import naming
from rtbss.storage.reading import PathLike, as_paths
from rtbss.storage.writing import check_format
from rtbss.streaming.alignment import LatencyTrim

Input = PathLike | Sequence[PathLike] | RawInput


@dataclass(frozen=True, kw_only=True)
class StreamSettings(Settings):
    """The keyword options of `stream_file` and `stream_pipe`: those of `Settings`, and these.

    Attributes:
        max_sources, latency_ms, frozen: As for `rtbss.Separator`.
        profile: A saved room profile to start from.
    """

    max_sources: int = 4
    latency_ms: float | None = None
    profile: PathLike | None = None
    frozen: bool = False

    def __post_init__(self) -> None:
        check_settings(self.sources, self.method, bool(self.filters), stream=True)
        super().__post_init__()
        if self.frozen and not (self.profile or self.filters):
            raise InputError("a frozen stream learns nothing, so it needs a profile: add --profile")

    def stored(self) -> dict[str, Any]:
        return {**super().stored(), "profile": self.profile and digest(Path(self.profile)), "command": "stream"}

    def may_replace(self, profile: Path) -> bool:
        """A stream may update the profile that it started from."""
        return self.profile is not None and profile.exists() and profile.samefile(self.profile)

    def separator(self, sample_rate: int, channels: int) -> "rtbss.Separator":
        """The engine with these settings."""
        return rtbss.Separator(
            sample_rate,
            channels,
            self.sources,
            self.max_sources,
            self.latency_ms,
            self.method,
            self.read_filters(sample_rate, channels),
            seed=self.seed,
            profile=rtbss.Profile.load(Path(self.profile)) if self.profile else None,
            frozen=self.frozen,
        )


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
    **settings: Any,
) -> Outcome:
    """Like `separate_file`, but as it would sound live. See `StreamSettings` for `settings`.

    `audio` may also be a `RawInput`. That gets a new folder, where it is recorded as it arrives, and is kept
    whatever goes wrong.
    """
    chosen = StreamSettings(**settings)
    take, opened = _open(audio, chosen)
    profile_path = Path(save_profile) if save_profile else None
    if isinstance(opened, RawInput):
        _check_profile_path(profile_path, force, take, chosen)
        return _record(opened, Path(output), chosen, profile_path)
    [folder] = assign_folders([take], Path(output))
    job = Job(take, folder, chosen, force, profile_path)
    return job.run(opened, _pieces(opened, chosen, bool(save_profile), progress))


def stream_pipe(
    audio: Input,
    sink: BufferedIOBase,
    *,
    encoding: str = "f32le",
    force: bool = False,
    save_profile: PathLike | None = None,
    **settings: Any,
) -> tuple[str, ...]:
    """Write raw samples to `sink` as the input arrives, and return the notices.

    A frame holds each stem at every microphone, then the background at every microphone. With
    ``mono=True`` it holds one channel for each. See `StreamSettings` for `settings`.
    """
    from rtbss.signal.microphones import StrongestMicrophones  # it brings numba, which is slow to import

    chosen = StreamSettings(**settings)
    if chosen.report or chosen.dry or chosen.format != "wav":
        raise InputError("--format, --dry and --report are for a folder, not for a pipe: add -o DIR")
    sample_type(encoding)
    take, opened = _open(audio, chosen)
    _check_profile_path(save_profile, force, take, chosen)
    clipped, strongest = 0, None
    with naming(opened.label), closing(_pieces(opened, chosen, bool(save_profile), None)) as pieces:
        for piece in pieces:
            images = np.concatenate([piece.stems, piece.background[None]])
            if chosen.mono:
                strongest = strongest or StrongestMicrophones(opened.sample_rate, len(images), opened.channels)
            data, count = encode(strongest.process(images) if strongest else images.swapaxes(0, 1), encoding)
            sink.write(data)
            sink.flush()
            clipped += count
    if save_profile and piece.profile:
        piece.profile.save(Path(save_profile))
    clipping = (f"{clipped} samples were clipped, which f32le avoids",) if clipped else ()
    return opened.notices + piece.notices + clipping


def _open(audio: Input, settings: Settings) -> tuple[Take, AudioInput]:
    if not isinstance(audio, RawInput):
        return Take.of(as_paths(audio)), settings.open(as_paths(audio))
    if settings.channels or settings.start or settings.duration or settings.track:
        raise InputError("a pipe is used whole; choose channels and times in the program that feeds it")
    return Take((), Path(recorded_pipe.NAME)), audio


def _check_profile_path(path: PathLike | None, force: bool, take: Take, settings: StreamSettings) -> None:
    if path:
        check_profile_path(Path(path), force or settings.may_replace(Path(path)), take.paths + settings.files())


def _record(pipe: RawInput, output: Path, settings: StreamSettings, save_profile: Path | None) -> Outcome:
    with naming(pipe.label):
        check_format(settings.format, 1 if settings.mono else pipe.channels)
        separator = settings.separator(pipe.sample_rate, pipe.channels)
    with separator:
        separate = partial(_separate, separator, with_profile=bool(save_profile))
        return recorded_pipe.record_pipe(pipe, output, settings, separator.stem_count, separate, save_profile)


def _pieces(audio: AudioInput, settings: StreamSettings, with_profile: bool, progress: Progress | None) -> Pieces:
    """As `_separate`, but nothing is loaded before the first piece is asked for."""

    def watched() -> Iterator[np.ndarray]:
        frames = 0
        for block in audio.blocks():
            yield block
            frames += len(block)
            if progress and audio.frames:
                progress(min(1.0, frames / audio.frames))

    with settings.separator(audio.sample_rate, audio.channels) as separator:
        yield from _separate(separator, watched(), with_profile)


def _separate(separator: "rtbss.Separator", blocks: Iterable[np.ndarray], with_profile: bool) -> Pieces:
    """The stream, and then an empty piece with the notices and the profile."""
    channels_differ = False

    def watched() -> Iterator[np.ndarray]:
        nonlocal channels_differ
        for block in blocks:
            channels_differ = channels_differ or bool((block != block[:, :1]).any())
            yield block

    for piece in stream_blocks(separator, watched()):
        yield piece
    notices = list(piece.notices)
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
        profile=separator.profile() if with_profile else None,
        notices=tuple(notices),
    )
