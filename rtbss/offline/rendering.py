"""Makes the stems of each piece, and says what they teach about the room."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from rtbss.methods.interface import Estimate, Frames, Method
from rtbss.models.gaussian.spatial import SpatialPosterior
from rtbss.offline.crew import Crew
from rtbss.offline.pieces import Piece
from rtbss.offline.splice import Splice, Unspliced
from rtbss.sources.parts import Part


class Rendering(NamedTuple):
    piece: Piece
    estimate: Estimate
    learned: list[SpatialPosterior]


@dataclass
class PieceRenderer:
    method: Method
    stem_count: int
    gives_dry: bool
    _previous: SpatialPosterior | None = None

    def render(self, pieces: Iterable[Piece], parts: Iterable[list[Part]], crew: Crew) -> Iterator[Rendering]:
        """In order, and one at a time if the method needs each one's posterior for the next."""
        return (crew._replace(at_once=1) if self.method.needs_previous else crew).map(self.render_piece, pieces, parts)

    def render_piece(self, piece: Piece, parts: list[Part]) -> Rendering:
        """What is in no part stays in the background."""
        made: list[tuple[Splice, Estimate]] = []
        audio, learned = piece.audio, []
        for part in (part for part in parts if part.active.stems):
            splice = Splice.of(audio, part.spans, self.method.sample_rate, at_steps=self.method.filters is None)
            fit = self.method.fit(Frames(splice.take(audio), part.channels, part.active), part.prior or self._previous)
            if self.method.needs_previous:
                self._previous = fit.posterior
            learned += [fit.posterior] if fit.posterior else []
            made.append((splice, fit.estimate(self.stem_count)))
        stems = Unspliced([(splice, each.stems) for splice, each in made], (self.stem_count, *audio.shape), audio.dtype)
        dry = [(splice, each.dry) for splice, each in made if each.dry is not None]
        whole = Estimate(
            stems,
            Unspliced(dry, stems.shape[:2], audio.dtype) if self.gives_dry else None,
            tuple(notice for _, each in made for notice in each.notices),
            made[-1][1].bound if made else None,
        )
        return Rendering(piece, whole, learned)
