"""What is known of the sources in every bin, apart from any one window or whitening."""

from dataclasses import dataclass, replace

import numpy as np

from rtbss.kernels import tiles
from rtbss.models.mixture.directions import Directions
from rtbss.transforms.grid import Grid

REMEMBERED_SECONDS = 4.0  # of a source's own sound in a bin; more is steadier, and slower to follow a change


@dataclass(frozen=True)
class SpatialCovariance:
    """A `matrix` of unit trace on all channels ``(bands, 1, D, D, WIDTH)``, and the `seconds` of this source's own
    sound that it rests on ``(bands, 1, 1, 1, WIDTH)``."""

    matrix: np.ndarray
    seconds: np.ndarray

    def merged(self, later: "SpatialCovariance", fresh: float) -> "SpatialCovariance":
        """With a later fit, of which the part `fresh` had not been seen. Silence forgets nothing."""
        earlier = np.clip(self.seconds - (1 - fresh) * later.seconds, 0, REMEMBERED_SECONDS)
        seconds = earlier + later.seconds
        return SpatialCovariance(tiles.copy((earlier * self.matrix + later.seconds * later.matrix) / seconds), seconds)

    def regridded(self, old: Grid, new: Grid, direction: Directions) -> "SpatialCovariance":
        """On other bins. Above the old band, the direction is all that is known."""
        place = tiles.tile(new.frequencies / old.bin_hz)[:, None, None, None]
        known = place <= (old.bands - 1) * tiles.WIDTH + 0.5
        matrix = np.where(known, _regrid(self.matrix, old, new), direction.covariance(new))
        return SpatialCovariance(tiles.copy(matrix), np.where(known, _regrid(self.seconds, old, new), 0))


@dataclass(frozen=True)
class SpatialPosterior:
    """What a fit learns that holds beyond its own frames. Files, streams and profiles share it.

    Attributes:
        sources: By stem.
        noise: The covariance of the steady noise ``(bands, 1, D, D, WIDTH)``, relative to ``level²``.
    """

    sources: dict[int, SpatialCovariance]
    noise: np.ndarray
    level: float
    grid: Grid

    @classmethod
    def blank(cls, channels: int) -> "SpatialPosterior":
        return cls({}, tiles.full(0, 1, 1, channels, channels), 1.0, Grid.spaced(1.0, 1))

    def followed_by(self, later: "SpatialPosterior", fresh: float = 1.0) -> "SpatialPosterior":
        """With what later frames on the same grid taught. The part `fresh` of them had not been seen."""
        merged = {
            stem: self.sources[stem].merged(source, fresh) if stem in self.sources else source
            for stem, source in later.sources.items()
        }
        return replace(later, sources=self.sources | merged) if merged else self

    def regridded(self, grid: Grid, directions: dict[int, Directions]) -> "SpatialPosterior":
        sources = {stem: source.regridded(self.grid, grid, directions[stem]) for stem, source in self.sources.items()}
        return SpatialPosterior(sources, _regrid(self.noise, self.grid, grid), self.level, grid)


def _regrid(values: np.ndarray, old: Grid, new: Grid) -> np.ndarray:
    """Tiled `values` at other bins, each a weighted mean of the old bins around it."""
    bins, place = tiles.untile(values), new.frequencies / old.bin_hz
    reach = max(new.bin_hz / old.bin_hz, 1)
    near = np.floor(place).astype(int) + np.arange(1 - int(np.ceil(reach)), 1 + int(np.ceil(reach)))[:, None]
    weights = np.maximum(1 - np.abs(near - place) / reach, 0)
    return tiles.tile(np.einsum("nf,nf...->f...", weights / weights.sum(axis=0), bins[near.clip(0, len(bins) - 1)]))
