"""The 2012 method: the mixture of lines, and a binary mask for each source."""

import numpy as np

from rtbss.methods.stft_fit import Fit
from rtbss.models import covariance
from rtbss.models.mixture.directions import Directions
from rtbss.models.mixture.labelling import label
from rtbss.models.mixture.watson import LineMixture
from rtbss.sources.onsets import noise_floor
from rtbss.transforms.stft import Stft

ABOVE_NOISE = 3.0  # quieter points stay in the background


def stft(sample_rate: int) -> Stft:
    """The paper's transform. Binary masks need its overlap to hide their edges."""
    return Stft(sample_rate, 128, overlap=4, taper=1)


class MaskFit(Fit):
    def __init__(self, audio: np.ndarray, stft: Stft, directions: Directions) -> None:
        super().__init__(audio, stft, directions)
        self.shares = label(LineMixture, self.spectra, self.whitened, stft.bin_hz, directions)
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
