"""The quickest method: a Watson mixture that directions and pitch hold in order, and a binary mask for each source."""

import numpy as np

from rtbss.methods.interface import Frames
from rtbss.methods.stft_fit import StftFit, StftMethod
from rtbss.models import covariance
from rtbss.models.gaussian.spatial import SpatialPosterior
from rtbss.models.mixture.labelling import label
from rtbss.models.mixture.watson import WatsonMixture
from rtbss.signal.onsets import noise_floor
from rtbss.transforms.stft import Stft

ABOVE_NOISE = 3.0  # quieter points stay in the background


def stft(sample_rate: int) -> Stft:
    """The paper's transform. Binary masks need its overlap to hide their edges."""
    return Stft(sample_rate, 128, overlap=4, taper=1)


class Mask(StftMethod):
    binary = True

    def fit(self, frames: Frames, previous: SpatialPosterior | None = None) -> StftFit:
        return MaskFit(frames, frames.stream or stft(self.sample_rate), previous)


class MaskFit(StftFit):
    def __init__(self, frames: Frames, stft: Stft, previous: SpatialPosterior | None) -> None:
        super().__init__(frames, stft, previous)
        directions = frames.active.directions
        self.shares = label(WatsonMixture, self.spectra, self.whitened, stft.grid, directions)
        power = covariance.power(self.whitened)
        self._floor = noise_floor(power)
        self._masks, unclaimed = [], power[:, :, 0] > ABOVE_NOISE * self._floor[:, :, 0]
        likeliest = self.shares.max(axis=2)
        for source in range(len(directions)):
            self._masks.append(unclaimed & (self.shares[:, :, source] == likeliest))
            unclaimed &= ~self._masks[-1]

    def image(self, source: int) -> np.ndarray:
        return self.spectra * self._masks[source][:, :, None, None].astype(np.float32)

    def covariances(self) -> tuple[np.ndarray, np.ndarray]:
        size = self.whitened.shape[2]
        noise = self._floor[:, :, None] * covariance.identity(size) / size
        return covariance.scatter(self.whitened, self.shares), noise
