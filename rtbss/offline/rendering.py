"""Makes the stems of each piece, and says what they teach about the room."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rtbss.kernels.cores import work_ahead
from rtbss.methods.interface import Estimate, Frames, Method
from rtbss.models.gaussian.spatial import SpatialPosterior
from rtbss.offline.pieces import Piece
from rtbss.profile import Profile
from rtbss.signal.channels import Channels
from rtbss.sources.survey import ActiveSources


class Rendering(NamedTuple):
    """There is no `profile` from a method that learns no directions."""

    estimate: Estimate
    profile: Profile | None


@dataclass
class PieceRenderer:
    method: Method
    channels: Channels
    stem_count: int
    gives_dry: bool
    _previous: SpatialPosterior | None = None

    def render(
        self, pieces: Iterable[Piece], active: Iterable[ActiveSources], cores: int, several: bool
    ) -> Iterator[tuple[Piece, Rendering]]:
        """In order. `several` are made at once, unless the method needs each one's posterior for the next."""
        jobs, several = zip(pieces, active, strict=False), several and not self.method.needs_previous
        for (piece, _), rendering in work_ahead(lambda job: self._render(job[0].audio, job[1]), jobs, cores, several):
            yield piece, rendering

    def _render(self, audio: np.ndarray, active: ActiveSources) -> Rendering:
        if not active.stems:
            stems = np.zeros((self.stem_count, *audio.shape), audio.dtype)
            dry = np.zeros(stems.shape[:2], audio.dtype) if self.gives_dry else None
            return Rendering(Estimate(stems, dry), Profile.blank(audio.shape[1]))
        frames = Frames(audio, self.channels, active)
        fit = self.method.fit(frames, self._previous)
        if self.method.needs_previous:
            self._previous = fit.posterior
        estimate = fit.estimate(self.stem_count)
        dry = None if estimate.dry is None else estimate.dry.astype(audio.dtype, copy=False)
        estimate = estimate._replace(stems=estimate.stems.astype(audio.dtype, copy=False), dry=dry)
        if not len(active.directions) or fit.posterior is None:
            return Rendering(estimate, None)
        return Rendering(estimate, Profile.of(frames, fit.posterior))
