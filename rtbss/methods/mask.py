"""The quickest method: a Watson mixture that directions and pitch hold in order, and a binary mask for each source."""

import numpy as np

from rtbss.kernels import tiles
from rtbss.methods.interface import Frames
from rtbss.methods.stft_fit import StftFit, StftMethod
from rtbss.methods.synthesis import Images
from rtbss.models import covariance
from rtbss.models.activity import Vote
from rtbss.models.gaussian.spatial import SpatialPosterior
from rtbss.models.mixture.e_step import Classes, responsibilities
from rtbss.models.mixture.labelling import label
from rtbss.models.mixture.watson import WatsonMixture
from rtbss.signal.onsets import noise_floor
from rtbss.transforms.stft import Stft

ABOVE_NOISE = 3.0  # quieter points stay in the background
GUIDED_ROUNDS, SHARPNESS = 3, 8  # the second is the power of a source's activity in its weight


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
        self._audible = power[:, :, 0] > ABOVE_NOISE * self._floor[:, :, 0]

    def _guided_shares(self, spatial: np.ndarray) -> np.ndarray:
        """E-steps with these covariances, whose class weights are each frame's activity."""
        classes = Classes.of(spatial)
        shares = responsibilities(self.whitened, classes)
        vote = Vote.after(shares, self.stft)
        for _ in range(GUIDED_ROUNDS):
            likely = vote.activity(shares) ** SHARPNESS
            shares = responsibilities(self.whitened, classes, tiles.full(likely[:, :, None] + 1e-6, 1, *likely.shape))
        return shares

    def images(self) -> Images:
        return Images.masked(self.spectra, self.shares, self._audible)

    def covariances(self) -> tuple[np.ndarray, np.ndarray]:
        size = self.whitened.shape[2]
        noise = self._floor[:, :, None] * covariance.identity(size) / size
        return covariance.scatter(self.whitened, self.shares), noise
