"""The quickest method: a Watson mixture that directions and pitch hold in order, and a binary mask for each source."""

import numpy as np

from rtbss.kernels import tiles
from rtbss.methods.interface import Frames
from rtbss.methods.stft_fit import StftFit, StftMethod
from rtbss.models import covariance
from rtbss.models.activity import activity
from rtbss.models.gaussian.spatial import SpatialPosterior
from rtbss.models.mixture.e_step import Classes, e_step
from rtbss.models.mixture.labelling import label
from rtbss.models.mixture.watson import WatsonMixture
from rtbss.signal.onsets import noise_floor
from rtbss.transforms.stft import Stft

ABOVE_NOISE = 3.0  # quieter points stay in the background
LOADING = 1e-3  # of a known covariance
GUIDED_ROUNDS, SHARPNESS = 4, 8  # the second is the power of a source's activity in its weight


def stft(sample_rate: int) -> Stft:
    """The paper's transform. Binary masks need its overlap to hide their edges."""
    return Stft(sample_rate, 128, overlap=4, taper=1)


class Mask(StftMethod):
    binary = True

    @property
    def stft(self) -> Stft:
        return stft(self.sample_rate)

    def fit(self, frames: Frames, previous: SpatialPosterior | None = None) -> StftFit:
        return MaskFit(frames, frames.stream or self.stft, previous)


class MaskFit(StftFit):
    def __init__(self, frames: Frames, stft: Stft, previous: SpatialPosterior | None) -> None:
        super().__init__(frames, stft, previous)
        directions = frames.active.directions
        if len(directions):
            self.shares = label(WatsonMixture, self.spectra, self.whitened, stft.grid, directions)
        if len(directions) < len(frames.active.stems):
            spatial, _ = self.known()
            if len(directions):
                spatial[:, : len(directions)] = covariance.scatter(self.whitened, self.shares, squared=True)
            self.shares = self._guided_shares(spatial)
        power = covariance.power(self.whitened)
        self._floor = noise_floor(power)
        self._masks, unclaimed = [], power[:, :, 0] > ABOVE_NOISE * self._floor[:, :, 0]
        likeliest = self.shares.max(axis=2)
        for source in range(self.shares.shape[2]):
            self._masks.append(unclaimed & (self.shares[:, :, source] == likeliest))
            unclaimed &= ~self._masks[-1]

    def _guided_shares(self, spatial: np.ndarray) -> np.ndarray:
        """E-steps with these covariances, whose class weights are each frame's activity."""
        inverse, log_determinant = covariance.invert(covariance.normalised(spatial, LOADING))
        classes, prior = Classes(inverse, -log_determinant, spatial.shape[2], angular=True), None
        for _ in range(GUIDED_ROUNDS):
            shares = e_step(self.whitened, classes, prior=prior).responsibility
            likely = activity(shares, self.stft.grid, self.hop_seconds) ** SHARPNESS
            prior = tiles.full(likely[:, :, None] + 1e-6, 1, *likely.shape)
        return shares

    def image(self, source: int) -> np.ndarray:
        return self.spectra * self._masks[source][:, :, None, None].astype(np.float32)

    def covariances(self) -> tuple[np.ndarray, np.ndarray]:
        size = self.whitened.shape[2]
        noise = self._floor[:, :, None] * covariance.identity(size) / size
        return covariance.scatter(self.whitened, self.shares), noise
