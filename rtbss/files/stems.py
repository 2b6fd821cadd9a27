"""From the pieces of a separation to one audio file per stem."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from rtbss.files.settings import Settings
from rtbss.files.summary import Summary
from rtbss.result import Separation
from rtbss.signal.activity import ActivityMeter
from rtbss.signal.blocks import in_step, resampled, resampled_length
from rtbss.storage.names import dry_names, stem_names
from rtbss.storage.publishing import Stage
from rtbss.storage.reading import Recording
from rtbss.storage.track import BLOCK_FRAMES
from rtbss.storage.writing import FORMATS, AudioWriter


@dataclass
class Draft:
    """A stem in floats at every microphone. Its gain and microphone can be chosen only once it is whole."""

    name: str
    path: Path
    channels: int
    microphone: int = 0
    kept: bool = False  # it is in the result's folder already, and stays until it is replaced
    rate: int | None = None  # to read it back at, if not at its own

    def blocks(self, mono: bool = False) -> Iterator[np.ndarray]:
        """Read it back."""
        recording = Recording(self.path, [self.microphone + 1] if mono else None)
        blocks = resampled(recording.blocks(), recording.sample_rate, self.rate or recording.sample_rate)
        return (block for block in blocks if len(block))


def drafts_in_step(drafts: Sequence[Draft]) -> Iterator[list[np.ndarray]]:
    """The same frames of each."""
    return in_step([draft.blocks() for draft in drafts], BLOCK_FRAMES)


class Stems:
    """Drafts that are measured as they are written: each source's, the background's, and then any dry sources'."""

    def __init__(
        self, drafts: list[Draft], sources: int, sample_rate: int, settings: Settings, time_code: int | None = None
    ) -> None:
        self._drafts, self._settings, self.sample_rate = drafts, settings, sample_rate
        self._output_rate = settings.output_rate or sample_rate
        self.time_code = None if time_code is None else time_code * self._output_rate // sample_rate % 2**64
        for draft in drafts:
            draft.rate = self._output_rate
        self.images = drafts[: sources + 1]  # the stems and the background
        self.meter = ActivityMeter(sources, drafts[0].channels, sample_rate)
        # Or else the drafts are the files.
        self.converted = settings.format != "wav" or settings.mono or self._output_rate != sample_rate

    def measure(self, piece: Separation) -> None:
        """Take in the next piece."""
        self.meter.add(piece.stems, piece.background)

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

    def finish(self, stage: Stage) -> tuple[list[str], float]:
        """Turn the drafts into the chosen format. Returns the files' names and the gain that they share."""
        format, mono = self._settings.format, self._settings.mono
        gain = 1.0
        if np.isfinite(ceiling := FORMATS[format].ceiling):
            blocks = (block for draft in self._drafts for block in draft.blocks(mono))
            peak = max((float(np.abs(block).max()) for block in blocks), default=0)
            gain = ceiling / max(peak, ceiling)
        for draft in self._drafts:
            path = stage(self._file_name(draft))
            if not self.converted:
                if not draft.kept:
                    draft.path.rename(path)
                continue
            channels = 1 if mono else draft.channels
            with AudioWriter(path, self._output_rate, channels, format, self.time_code) as writer:
                for block in draft.blocks(mono):
                    writer.write(gain * block)
            if not draft.kept:
                draft.path.unlink()
        return [self._file_name(draft) for draft in self._drafts], gain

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
            self._writers = [
                files.enter_context(AudioWriter(draft.path, self.sample_rate, draft.channels, "wav", time_code))
                for draft in self._drafts
            ]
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
