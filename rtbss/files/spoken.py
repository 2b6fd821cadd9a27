"""A result's turns with their audio, as a recogniser wants them."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rtbss.checks import check_rate
from rtbss.errors import InputError
from rtbss.files.editing import summary_of
from rtbss.files.folder import ResultFolder
from rtbss.files.summary import stem_of
from rtbss.signal.blocks import resampled
from rtbss.signal.turns import in_order
from rtbss.storage.reading import PathLike, Recording
from rtbss.storage.speakers import speaker_of


class SpokenTurn(NamedTuple):
    """Times are in seconds, and `source` counts from 1. `audio` is float32 ``(frames,)``."""

    start: float
    end: float
    source: int
    speaker: str
    audio: np.ndarray


def read_turns(folder: PathLike, sample_rate: int | None = None, margin: float = 0.1) -> Iterator[SpokenTurn]:
    """The turns of a result or a take in order, each cut from its own stem at that stem's strongest microphone.

    Args:
        sample_rate: Of the audio; by default the stems' own.
        margin: Seconds that are added before and after the audio, for soft first and last sounds.
    """
    if not 0 <= margin < np.inf:
        raise InputError(f"the margin must be a time from 0 seconds up, not {margin}")
    summary = summary_of(ResultFolder(Path(folder)))
    own_rate, sources = summary["sample_rate"], summary["sources"]
    rate = own_rate if sample_rate is None else check_rate(sample_rate)
    cutters = [
        _Cutter(Recording(Path(folder, each["file"]), None if summary["settings"]["mono"] else [each["microphone"]]))
        for each in sources
    ]
    for start, end, row in in_order(source["active"] for source in sources):
        clip = cutters[row].cut(round(max(start - margin, 0) * own_rate), round((end + margin) * own_rate))
        audio = np.concatenate(list(resampled([clip[:, None]], own_rate, rate)))[:, 0]
        stem = stem_of(sources[row])
        yield SpokenTurn(start, end, stem + 1, speaker_of(stem, sources[row].get("name")), audio)


class _Cutter:
    """Reads a stem once, however many turns it has, as FLAC cannot be entered in the middle."""

    def __init__(self, stem: Recording) -> None:
        self._blocks, self._held, self._end = stem.blocks(), list[np.ndarray](), 0

    def cut(self, first: int, last: int) -> np.ndarray:
        """No call may have an earlier `first` than the one before."""
        while self._end < last and (block := next(self._blocks, None)) is not None:
            self._held = [*self._held, block[:, 0]] if self._end > first else [block[:, 0]]
            self._end += len(block)
        held = np.concatenate(self._held)
        self._held = [held[max(len(held) - (self._end - first), 0) :]]
        return self._held[0][: last - first]
