"""The default method: labels from short windows start the local Gaussian model on long ones."""

from functools import cached_property

import numpy as np

from rtbss.methods.interface import Frames
from rtbss.methods.stft_fit import StftFit, StftMethod
from rtbss.models import covariance
from rtbss.models.gaussian.local_gaussian import LocalGaussian
from rtbss.models.gaussian.spatial import SpatialPosterior
from rtbss.models.mixture.labelling import first_guess
from rtbss.transforms.stft import Stft

WINDOW_MS = 256  # holds most of a room's response; longer blurs syllables together
ROUNDS = 16  # more gains a little with many microphones, and loses with two
STREAM_ROUNDS = 7  # more gives sharper filters than a short latency can realise


class Wiener(StftMethod):
    binary = False

    def fit(self, frames: Frames, previous: SpatialPosterior | None = None) -> StftFit:
        if frames.stream:
            return WienerFit(frames, frames.stream, previous, STREAM_ROUNDS)
        return WienerFit(frames, Stft(self.sample_rate, WINDOW_MS), previous, ROUNDS)


class WienerFit(StftFit):
    def __init__(self, frames: Frames, stft: Stft, previous: SpatialPosterior | None, rounds: int) -> None:
        super().__init__(frames, stft, previous)
        directions = frames.active.directions
        self.shares = covariance.shares(stft.analyse(first_guess(frames.reduced, stft.sample_rate, directions)))
        if directions.panned:
            exact = directions.covariance(stft.grid)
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
