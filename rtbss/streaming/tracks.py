"""A de-bled stream in the form of a separated one, so that it is recorded and described as any other."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from rtbss.result import Separation
from rtbss.streaming.debleeder import Debleeder


class TrackSeparator:
    """Stem k is track k, cleaned, and is silent at the other microphones. The background is the bleed.

    All else is the `debleeder`'s.
    """

    def __init__(self, debleeder: Debleeder) -> None:
        self._debleeder, self.stem_count = debleeder, debleeder.channels

    def process(self, block: np.ndarray) -> Separation:
        return _as_stems(self._debleeder._separate(block))

    def flush(self) -> Separation:
        return _as_stems(self._debleeder._flush())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._debleeder, name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._debleeder.close()


def _as_stems(piece: Separation) -> Separation:
    [bleed], tracks = piece.stems, piece.background
    own = np.eye(tracks.shape[1], dtype=tracks.dtype)[:, None]
    return replace(piece, stems=own * tracks, background=bleed, active=np.count_nonzero(tracks, axis=0) > 0)
