"""What is known of the sources in every bin, apart from any one window or whitening."""

from dataclasses import dataclass, replace

import numpy as np

from rtbss.kernels import hermitian, tiles
from rtbss.kernels.blur import blur
from rtbss.models import covariance
from rtbss.signal.channels import Channels
from rtbss.transforms.grid import Grid

REMEMBERED_SECONDS = 5.0  # of a source's own sound in a bin; more is steadier, and slower to follow a change
LOUD = 20.0  # times the noise floor, at which a point counts half
NEIGHBOUR_HZ, NEIGHBOUR_SECONDS = 94.0, 0.1  # the reach of that prior, and what it is worth
RELEARNED_SECONDS = 0.2  # that a covariance is worth once one of its channels is a guess


@dataclass(frozen=True)
class SpatialCovariance:
    """The inverse Wishart posterior of one source's spatial covariance in every bin.

    Attributes:
        matrix: Its mean, of unit trace, on all channels: ``(bands, 1, D, D, WIDTH)``.
        seconds: Its degrees of freedom, as the time of this source's own sound: ``(bands, 1, 1, 1, WIDTH)``.
    """

    matrix: np.ndarray
    seconds: np.ndarray

    @classmethod
    def alone(
        cls, spectra: np.ndarray, floor: np.ndarray, channels: Channels, hop_seconds: float, own: np.ndarray | int = 1
    ) -> "SpatialCovariance":
        """The E-step on spectra of the kept channels with noise at this `floor`, and each point's `own` part."""
        power = covariance.power(spectra)
        weights = own * power / (power + LOUD * floor + hermitian.TINY)
        matrix = covariance.normalised(on_all_channels(covariance.scatter(spectra, weights), channels), 0)
        return cls(matrix, weights.sum(axis=1)[:, :, None, None] * np.float32(hop_seconds) + 1e-6)

    def merged(
        self, later: "SpatialCovariance", fresh: float = 1.0, memory: float = REMEMBERED_SECONDS
    ) -> "SpatialCovariance":
        """With later frames, of which the part `fresh` had not been seen. Silence forgets nothing."""
        earlier = np.clip(self.seconds - (1 - fresh) * later.seconds, 0, memory)
        seconds = earlier + later.seconds
        return SpatialCovariance(tiles.copy((earlier * self.matrix + later.seconds * later.matrix) / seconds), seconds)

    def smoothed(self, grid: Grid) -> np.ndarray:
        """The matrix, with the neighbouring bins as its prior. That matters only where little has been heard."""
        sums = self.matrix * self.seconds
        around = blur(sums.reshape(len(sums), 1, -1, tiles.WIDTH), 0, NEIGHBOUR_HZ / grid.bin_hz).reshape(sums.shape)
        return covariance.normalised(sums + NEIGHBOUR_SECONDS * covariance.normalised(around, 1e-3), 0)

    def without_channel(self, channel: int, mixture: np.ndarray) -> "SpatialCovariance":
        """After that channel has changed, with the covariance of all that has been heard since."""
        matrix, mixture = (hermitian.unpack(tiles.untile(each)) for each in (self.matrix, mixture))
        completed = tiles.tile(hermitian.pack(covariance.completed(matrix, channel, mixture)))
        return SpatialCovariance(covariance.normalised(completed, 0), np.minimum(self.seconds, RELEARNED_SECONDS))

    def regridded(self, old: Grid, new: Grid) -> "SpatialCovariance":
        """On other bins. Above the old band, only its level at each microphone is known."""
        if old == new:
            return self
        known = tiles.tile(new.frequencies / old.bin_hz)[:, None, None, None] <= old.bins - 0.5
        levels = self.matrix[-len(self.matrix) // 4 :].mean(axis=(0, 4), keepdims=True)
        matrix = np.where(known, _regrid(self.matrix, old, new), levels * covariance.identity(levels.shape[2]))
        return SpatialCovariance(tiles.copy(matrix), np.where(known, _regrid(self.seconds, old, new), np.float32(1e-6)))


def on_all_channels(matrices: np.ndarray, channels: Channels) -> np.ndarray:
    """Covariances of the kept channels at unit level, on the input's channels relative to its level."""
    return covariance.congruence(_in_every_bin(channels.expansion, len(matrices)), matrices)


def on_kept_channels(matrices: np.ndarray, channels: Channels) -> np.ndarray:
    """The reverse of `on_all_channels`."""
    return covariance.congruence(_in_every_bin(channels.reduction, len(matrices)), covariance.past_rounding(matrices))


def _in_every_bin(real: np.ndarray, bands: int) -> np.ndarray:
    return tiles.full(np.stack([real, 0 * real], axis=-1)[..., None], bands, *real.shape, 2)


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

    def regridded(self, grid: Grid) -> "SpatialPosterior":
        sources = {stem: source.regridded(self.grid, grid) for stem, source in self.sources.items()}
        return SpatialPosterior(sources, _regrid(self.noise, self.grid, grid), self.level, grid)


def _regrid(values: np.ndarray, old: Grid, new: Grid) -> np.ndarray:
    """Tiled `values` at other bins, each a weighted mean of the old bins around it."""
    bins, place = tiles.untile(values), new.frequencies / old.bin_hz
    reach = max(new.bin_hz / old.bin_hz, 1)
    near = np.floor(place).astype(int) + np.arange(1 - int(np.ceil(reach)), 1 + int(np.ceil(reach)))[:, None]
    weights = np.maximum(1 - np.abs(near - place) / reach, 0)
    return tiles.tile(np.einsum("nf,nf...->f...", weights / weights.sum(axis=0), bins[near.clip(0, len(bins) - 1)]))
