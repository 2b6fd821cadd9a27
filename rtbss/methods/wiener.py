"""The default method: labels from short windows start the local Gaussian model on long ones."""

from functools import cached_property

import numpy as np

from rtbss.methods.stft_fit import Fit
from rtbss.models import covariance
from rtbss.models.gaussian.local_gaussian import LocalGaussian
from rtbss.models.mixture.cacgmm import AngularMixture
from rtbss.models.mixture.directions import Directions
from rtbss.models.mixture.labelling import label
from rtbss.models.whitening import Whitening
from rtbss.transforms.stft import Stft

WINDOW_MS = 256  # holds most of a room's response; longer blurs syllables together
ROUNDS = 16  # more gains a little with many microphones, and loses with two
LABEL_WINDOW_MS = 64  # gives each bin many frames to cluster


class WienerFit(Fit):
    def __init__(self, audio: np.ndarray, stft: Stft, directions: Directions, rounds: int = ROUNDS) -> None:
        super().__init__(audio, stft, directions)
        self.shares = covariance.shares(stft.analyse(first_guess(audio, stft.sample_rate, directions)))
        if directions.panned:
            exact = directions.covariance(len(self.spectra), stft.bin_hz)
            spatial = covariance.congruence(self.whitening.forward, exact)
        else:
            spatial = covariance.scatter(self.whitened, self.shares, squared=True)
        self.model = LocalGaussian.start(self.whitened, self.shares, spatial)
        for _ in range(rounds):
            self.model = self.model.updated(self.whitened, learn_room=not directions.panned)

    def image(self, source: int) -> np.ndarray:
        return self.model.image(source, self.spectra, self.whitening, self._solved)

    def covariances(self) -> tuple[np.ndarray, np.ndarray]:
        spatial, noise_amplitude = (self.model.spatial_covariance, self.model.amplitude[:, 0, -1, None, None, None])
        return spatial[:, :-1], spatial[:, -1:] * noise_amplitude**2

    @cached_property
    def _solved(self) -> np.ndarray:
        return self.model.solve(self.whitened)


def first_guess(audio: np.ndarray, sample_rate: int, directions: Directions) -> np.ndarray:
    """Each source at the first microphone, ``(frames, sources)``, by soft masks."""
    stft = Stft(sample_rate, LABEL_WINDOW_MS)
    spectra = stft.analyse(audio)
    whitened = Whitening.fit(spectra, len(directions)).apply(spectra)
    responsibility = label(AngularMixture, spectra, whitened, stft.bin_hz, directions)
    return stft.synthesise(responsibility[:, :, :, None] * spectra[:, :, :1], len(audio))
