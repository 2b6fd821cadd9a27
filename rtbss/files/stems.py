"""From the pieces of a separation to one audio file per stem."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from rtbss.files.settings import Settings
from rtbss.files.summary import Summary
from rtbss.result import Separation
from rtbss.signal.activity import ActivityMeter
from rtbss.signal.blocks import in_step, resampled, resampled_length
from rtbss.storage.background import Task, run_tasks
from rtbss.storage.growing_wav import GrowingWav
from rtbss.storage.names import dry_names, stem_names
from rtbss.storage.publishing import Stage
from rtbss.storage.reading import Recording
from rtbss.storage.track import BLOCK_FRAMES
from rtbss.storage.writing import FORMATS, AudioWriter

if TYPE_CHECKING:
    from rtbss.profile import Profile


@dataclass
class Draft:
    """A stem in floats at every microphone. Its gain and microphone can be chosen only once it is whole."""

    name: str
    path: Path
    channels: int
    microphone: int = 0
    kept: bool = False  # it is in the result's folder already, and stays until it is replaced

    def blocks(self, mono: bool = False) -> Iterator[np.ndarray]:
        """Read it back."""
        return Recording(self.path, [self.microphone + 1] if mono else None).blocks()


def drafts_in_step(drafts: Sequence[Draft]) -> Iterator[list[np.ndarray]]:
    """The same frames of each."""
    return in_step([draft.blocks() for draft in drafts], BLOCK_FRAMES)


class Stems:
    """Drafts that are measured as they are written: each source's, the background's, and then any dry sources'.

    Attributes:
        profile, notices: Those of the latest piece.
    """

    profile: "Profile | None" = None
    notices: tuple[str, ...] = ()

    def __init__(
        self, drafts: list[Draft], sources: int, sample_rate: int, settings: Settings, time_code: int | None = None
    ) -> None:
        self._drafts, self._settings, self.sample_rate = drafts, settings, sample_rate
        self._output_rate = settings.output_rate or sample_rate
        self.time_code = None if time_code is None else time_code * self._output_rate // sample_rate % 2**64
        self.images = drafts[: sources + 1]  # the stems and the background
        self.meter = ActivityMeter(sources, drafts[0].channels, sample_rate)
        # Or else the drafts are the files.
        self.converted = settings.format != "wav" or settings.mono or self._output_rate != sample_rate

    def measure(self, piece: Separation) -> None:
        """Take in the next piece."""
        self.profile, self.notices = piece.profile, piece.notices
        for start in range(0, len(piece.background), BLOCK_FRAMES):  # the meter's copies then stay in the cache
            block = slice(start, start + BLOCK_FRAMES)
            self.meter.add(piece.stems[:, block], piece.background[block])

    def describe(self, names: Mapping[int, str]) -> Summary:
        """The part of a summary that tells of the audio. It also settles each draft's microphone."""
        for draft, microphone in zip(self.images, self.meter.strongest_microphones(), strict=True):
            draft.microphone = int(microphone)
        if not np.isfinite(self.meter.shares()).all():
            raise FloatingPointError("the stems came out as NaN, which is a fault in rtbss; nothing was written")
        entries: list[Summary] = [
            {"file": self._file_name(draft), "share": round(float(share), 6), "microphone": draft.microphone + 1}
            for draft, share in zip(self.images, self.meter.shares(), strict=True)
        ]
        for stem, (entry, intervals) in enumerate(zip(entries, self.meter.intervals(), strict=False)):
            entry |= {"number": stem + 1, "name": names.get(stem)}
            entry["active"] = [[round(start, 3), round(end, 3)] for start, end in intervals]
        for entry, draft in zip(entries, self._drafts[len(self.images) :], strict=False):
            entry["dry_file"] = self._file_name(draft)
        return {
            "sample_rate": self._output_rate,
            "frames": resampled_length(self.meter.frames, self.sample_rate, self._output_rate),
            "channels": self.images[0].channels,
            "time_code": self.time_code,
            "sources": entries[:-1],
            "background": entries[-1],
        }

    def finish(self, stage: Stage, threads: int | None) -> tuple[list[str], float]:
        """Turn the drafts into the chosen format. Returns the files' names and the gain that they share."""
        names, gain = [self._file_name(draft) for draft in self._drafts], 1.0
        if self.converted:
            peak = max(run_tasks((self._convert(draft, stage, gain) for draft in self._drafts), threads))
            if peak > (ceiling := FORMATS[self._settings.format].ceiling):
                gain = ceiling / peak
                run_tasks((self._convert(draft, stage, gain) for draft in self._drafts), threads)
        for draft, name in zip(self._drafts, names, strict=True):
            if not draft.kept:
                draft.path.unlink() if self.converted else draft.path.rename(stage(name))
        return names, gain

    def _convert(self, draft: Draft, stage: Stage, gain: float) -> Task[float]:
        """Returns the peak before the gain."""
        path, mono, peak = stage(self._file_name(draft)), self._settings.mono, 0.0
        path.unlink(missing_ok=True)
        shape = self._output_rate, 1 if mono else draft.channels
        with AudioWriter(path, *shape, self._settings.format, self.time_code) as writer:
            for block in resampled(draft.blocks(mono), self.sample_rate, self._output_rate):
                peak = max(peak, float(block.max(initial=0)), -float(block.min(initial=0)))
                writer.write(block if gain == 1 else gain * block)
                yield
        return peak

    def _file_name(self, draft: Draft) -> str:
        return draft.name + FORMATS[self._settings.format].suffix


class StemWriter(Stems):
    """Writes the pieces that are like `first` into drafts on the stage."""

    def __init__(self, stage: Stage, first: Separation, settings: Settings, time_code: int | None = None) -> None:
        sources, _, channels = first.stems.shape
        shapes = [(name, channels) for name in stem_names(sources)]
        if settings.dry and first.dry is not None:
            shapes += [(name, 1) for name in dry_names(sources)]
        drafts = [Draft(name, stage(f"{name}.draft"), width) for name, width in shapes]
        super().__init__(drafts, sources, first.sample_rate, settings, time_code)
        with contextlib.ExitStack() as files:
            self._writers = []
            for draft in drafts:
                self._writers.append(GrowingWav(draft.path, self.sample_rate, draft.channels, time_code=time_code))
                files.callback(self._writers[-1].close, wait=False)
            self._files = files.pop_all()

    def write(self, piece: Separation) -> None:
        """Append one piece."""
        self.measure(piece)
        blocks = [*piece.stems, piece.background, *(() if piece.dry is None else piece.dry)]
        for writer, block in zip(self._writers, blocks, strict=False):  # dry sources may be unwanted
            writer.write(block)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._files.close()
