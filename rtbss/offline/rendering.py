"""Makes the stems of each piece, and says what they teach about the room."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rtbss.kernels.cores import work_ahead
from rtbss.methods.interface import Estimate, Frames, Method
from rtbss.models.gaussian.spatial import SpatialPosterior
from rtbss.offline.pieces import Piece
from rtbss.offline.splice import Splice
from rtbss.sources.parts import Part


class Rendering(NamedTuple):
    estimate: Estimate
    learned: list[SpatialPosterior]


@dataclass
class PieceRenderer:
    method: Method
    stem_count: int
    gives_dry: bool
    _previous: SpatialPosterior | None = None

    def render(
        self, pieces: Iterable[Piece], parts: Iterable[list[Part]], cores: int, several: bool
    ) -> Iterator[tuple[Piece, Rendering]]:
        """In order. `several` are made at once, unless the method needs each one's posterior for the next."""
        jobs, several = zip(pieces, parts, strict=False), several and not self.method.needs_previous
        made = work_ahead(lambda job: self.render_piece(job[0].audio, job[1]), jobs, cores, several)
        for (piece, _), rendering in made:
            yield piece, rendering

    def render_piece(self, audio: np.ndarray, parts: list[Part]) -> Rendering:
        """What is in no part stays in the background."""
        stems = np.zeros((self.stem_count, *audio.shape), audio.dtype)
        whole, learned = Estimate(stems, np.zeros(stems.shape[:2], audio.dtype) if self.gives_dry else None), []
        for part in (part for part in parts if part.active.stems):
            splice = Splice.of(audio, part.spans, self.method.sample_rate, at_steps=self.method.filters is None)
            frames = Frames(splice.take(audio), part.channels, part.active)
            fit = self.method.fit(frames, part.prior or self._previous)
            if self.method.needs_previous:
                self._previous = fit.posterior
            estimate = fit.estimate(self.stem_count)
            splice.put(estimate.stems, whole.stems)
            if whole.dry is not None and estimate.dry is not None:
                splice.put(estimate.dry, whole.dry)
            whole = whole._replace(notices=whole.notices + estimate.notices, bound=estimate.bound)
            learned += [fit.posterior] if fit.posterior else []
        return Rendering(whole, learned)
