"""What is remembered of a source in every bin, apart from any one window or whitening."""

from dataclasses import dataclass

import numpy as np

from rtbss.kernels import tiles
from rtbss.methods.stft_fit import Fit
from rtbss.models import covariance
from rtbss.models.mixture.directions import Directions
from rtbss.signal.channels import Channels

REMEMBERED_SECONDS = 4.0  # of a source's own sound in a bin; more is steadier, and slower to follow a change


@dataclass(frozen=True)
class Footprint:
    """A spatial covariance of unit trace on all channels ``(bands, 1, D, D, WIDTH)``, and the seconds of this
    source's own sound that it rests on ``(bands, 1, 1, 1, WIDTH)``."""

    covariance: np.ndarray
    seconds: np.ndarray

    def merged(self, later: "Footprint", fresh: float) -> "Footprint":
        """With a later fit, of which the part `fresh` had not been seen. Silence forgets nothing."""
        earlier = np.clip(self.seconds - (1 - fresh) * later.seconds, 0, REMEMBERED_SECONDS)
        seconds = earlier + later.seconds
        return Footprint(tiles.copy((earlier * self.covariance + later.seconds * later.covariance) / seconds), seconds)

    def regridded(self, bin_hz: float, bands: int, new_bin_hz: float, direction: Directions) -> "Footprint":
        """On other bins. Above the old band, the direction is all that is known."""
        place = tiles.tile(tiles.frequencies(bands, new_bin_hz) / bin_hz)[:, None, None, None]
        known = place <= (len(self.covariance) - 1) * tiles.WIDTH + 0.5
        spatial = np.where(
            known, regrid(self.covariance, bin_hz, bands, new_bin_hz), direction.covariance(bands, new_bin_hz)
        )
        return Footprint(tiles.copy(spatial), np.where(known, regrid(self.seconds, bin_hz, bands, new_bin_hz), 0))


def remember(fit: Fit, channels: Channels) -> tuple[list[Footprint], np.ndarray]:
    """The footprints of a fit's sources, and its noise covariance relative to ``channels.level²``."""
    to_all = tiles.copy(np.einsum("ak,bk...->ba...", channels.expansion.astype(np.float32), fit.whitening.backward))
    spatial, noise = (covariance.congruence(to_all, tiles.copy(whitened)) for whitened in fit.covariances())
    spatial = covariance.normalised(spatial, 0)
    seconds = (fit.shares**2).sum(axis=1)[:, :, None, None] * np.float32(fit.stft.hop / fit.stft.sample_rate) + 1e-6
    return [Footprint(tiles.copy(spatial[:, [k]]), seconds[:, [k]]) for k in range(spatial.shape[1])], noise


def regrid(values: np.ndarray, bin_hz: float, bands: int, new_bin_hz: float) -> np.ndarray:
    """Tiled `values` at other bins, each a weighted mean of the old bins around it."""
    old, place = tiles.untile(values), tiles.frequencies(bands, new_bin_hz) / bin_hz
    reach = max(new_bin_hz / bin_hz, 1)
    near = np.floor(place).astype(int) + np.arange(1 - int(np.ceil(reach)), 1 + int(np.ceil(reach)))[:, None]
    weights = np.maximum(1 - np.abs(near - place) / reach, 0)
    return tiles.tile(np.einsum("nf,nf...->f...", weights / weights.sum(axis=0), old[near.clip(0, len(old) - 1)]))
