"""Splits a piece of a recording into the parts that one model can hold: a room as it is wired, or a panned mix."""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rtbss.models.gaussian.spatial import SpatialPosterior
from rtbss.models.mixture.directions import Directions
from rtbss.signal.channels import Channels
from rtbss.signal.edges import rewired_at, sharpened
from rtbss.signal.wiring import Change, dropouts
from rtbss.sources.onsets import Onsets, transform
from rtbss.sources.panning import panned_blocks

BLOCK_FRAMES = 16  # of the short spectra, a quarter second: the finest that a piece is split
ROOM, PANNED, DROPOUT = range(3)  # the kinds of block


@dataclass(frozen=True)
class ActiveSources:
    """The stems that may sound in some audio. The first ones have `directions`, and the rest need a posterior.

    `strays` are the directions of sounds that get no stem, such as knocks, which a method may keep out of the stems.
    """

    stems: list[int]
    directions: Directions
    strays: Directions | None = None

    @classmethod
    def undirected(cls, stems: Sequence[int], channels: Channels) -> "ActiveSources":
        return cls(list(stems), Directions.none(len(channels.kept)))


@dataclass(frozen=True)
class Part:
    """These `spans` of a piece are fitted together, with what the whole recording says of the sources as `prior`."""

    channels: Channels
    active: ActiveSources
    spans: list[slice] = field(default_factory=lambda: [slice(None)])
    prior: SpatialPosterior | None = None


class Stretch(NamedTuple):
    """The `spans` of a piece that are of one `kind`, when the wiring had changed `era` times."""

    kind: int
    era: int
    spans: list[slice]

    def take(self, audio: np.ndarray) -> np.ndarray:
        return audio[self.spans[0]] if len(self.spans) == 1 else np.concatenate([audio[span] for span in self.spans])


def split(audio: np.ndarray, onsets: Onsets, sample_rate: int, changes: Sequence[Change]) -> list[Stretch]:
    """The stretches of `audio`, whose wiring has these `changes`, counted from its start."""
    kinds, block = kinds_of_block(audio, onsets, sample_rate), BLOCK_FRAMES * transform(sample_rate).hop
    firsts = np.flatnonzero(np.diff(kinds, prepend=np.inf))
    edges = sorted(sharpened(audio, first * block, block) for first in firsts.tolist())
    # A channel that is muted shows both as a change and as an edge, and no sliver may lie between them.
    changed = sorted(
        next((edge for edge in edges[1:] if abs(edge - frame) <= block), rewired_at(audio, frame, 2 * block, channel))
        for frame, channel in changes
    )
    starts = sorted({frame for frame in (*edges, *changed) if 0 <= frame < len(audio)})
    spans: dict[tuple[int, int], list[slice]] = {}
    for start, stop in pairwise([*starts, len(audio)]):
        kind = int(kinds[firsts[bisect(edges, start) - 1]])
        spans.setdefault((kind, bisect(changed, start)), []).append(slice(start, stop))
    return [Stretch(kind, era, its_spans) for (kind, era), its_spans in spans.items()]


def kinds_of_block(audio: np.ndarray, onsets: Onsets, sample_rate: int) -> np.ndarray:
    """`ROOM`, `PANNED` or `DROPOUT` for each block."""
    lost = dropouts(audio, BLOCK_FRAMES * transform(sample_rate).hop)
    return np.select([lost, panned_blocks(onsets, BLOCK_FRAMES * np.arange(len(lost)))], [DROPOUT, PANNED], ROOM)
