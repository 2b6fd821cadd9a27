"""Lays the spans of a part end to end, with silence between them, so that none rings into the next."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rtbss.signal.blocks import Signals
from rtbss.signal.edges import level_steps

GAP_SECONDS = 0.6  # as far as a window and the blur of its neighbours reach


class Splice(NamedTuple):
    """Where each span is in the piece, and where in the spliced audio."""

    spans: list[slice]
    places: list[slice]

    @classmethod
    def of(cls, audio: np.ndarray, spans: list[slice], sample_rate: int, at_steps: bool) -> "Splice":
        """`at_steps` also parts what is much louder from what lies next to it."""
        splice, place = cls([], []), 0
        for span in spans:
            first, last, _ = span.indices(len(audio))
            steps = level_steps(audio[span], sample_rate) if at_steps else []
            for start, stop in pairwise(sorted({first, *(first + step for step in steps), last})):
                splice.spans.append(slice(start, stop))
                splice.places.append(slice(place, place + stop - start))
                place += stop - start + round(GAP_SECONDS * sample_rate)
        return splice

    def take(self, audio: np.ndarray) -> np.ndarray:
        if len(self.spans) == 1:
            return audio[self.spans[0]]
        spliced = np.zeros((self.places[-1].stop, audio.shape[1]), audio.dtype)
        for span, place in zip(self.spans, self.places, strict=True):
            spliced[place] = audio[span]
        return spliced


@dataclass(frozen=True)
class Unspliced:
    """The `Signals` of a whole piece, from those of its `parts`. They are silent where there is none."""

    parts: list[tuple[Splice, Signals]]
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, index: tuple[slice, slice]) -> np.ndarray:
        first, last, _ = index[1].indices(self.shape[1])
        out = np.zeros((self.shape[0], last - first, *self.shape[2:]), self.dtype)
        for splice, signals in self.parts:
            for span, place in zip(*splice, strict=True):
                start, stop, shift = max(span.start, first), min(span.stop, last), place.start - span.start
                if start < stop:
                    out[:, start - first : stop - first] = signals[:, start + shift : stop + shift]
        return out[index[0]]
