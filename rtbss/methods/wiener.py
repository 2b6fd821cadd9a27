"""The default method: the local Gaussian model on long windows, guided by who sounds in each frame.

It starts from what is known of the sources. Those that are known only by a direction start from labels.
"""

from functools import cached_property

import numpy as np

from rtbss.kernels import tiles
from rtbss.methods.interface import Frames
from rtbss.methods.stft_fit import StftFit, StftMethod
from rtbss.models import covariance
from rtbss.models.activity import VOTING_HZ, activity
from rtbss.models.gaussian.local_gaussian import LOADING, LocalGaussian, Prior
from rtbss.models.gaussian.spatial import SpatialPosterior
from rtbss.models.mixture.directions import Directions
from rtbss.models.mixture.labelling import first_guess
from rtbss.transforms.stft import Stft

# Rounds from labels, and from a posterior. More gain a little with many microphones, and lose with two.
ROUNDS, GUIDED_ROUNDS = 16, 10
STREAM_ROUNDS, STREAM_GUIDED_ROUNDS = 7, 2  # more give sharper filters than a short latency can realise
STRAY_START = 0.2  # of a source's share: more lets a crowd's directions take speech
FREE_ROUNDS = 2  # before the bins agree on who sounds
PRIOR_SECONDS = 4.0  # the most that other frames count for: more ignores how people sit in these


class Wiener(StftMethod):
    binary = False

    def fit(self, frames: Frames, previous: SpatialPosterior | None = None) -> StftFit:
        cold, guided = (STREAM_ROUNDS, STREAM_GUIDED_ROUNDS) if frames.stream else (ROUNDS, GUIDED_ROUNDS)
        return WienerFit(
            frames, frames.stream or self.stft, previous, cold if len(frames.active.directions) else guided
        )


class WienerFit(StftFit):
    def __init__(self, frames: Frames, stft: Stft, previous: SpatialPosterior | None, rounds: int) -> None:
        super().__init__(frames, stft, previous)
        directions, count = frames.active.directions, len(frames.active.stems)
        known, seconds = self.known()
        prior = Prior(
            covariance.normalised(known, LOADING), np.minimum(seconds, PRIOR_SECONDS) / np.float32(self.hop_seconds)
        )
        shares, spatial = self._start(known)
        self.model = LocalGaussian.start(self.whitened, shares, spatial)
        voting = stft.grid.below(VOTING_HZ).bands
        # Where most are never heard alone, they sound at once, and a vote would silence whoever is softest.
        take_turns = previous is not None and 2 * len(previous.sources) > count
        for done in range(rounds):
            self.model = self.model.updated(self.whitened, not directions.panned, prior if previous else None)
            if take_turns and done >= FREE_ROUNDS:
                self.model = self.model.guided(activity(self.model.shares(voting), stft.grid, self.hop_seconds))
        self.shares = (self.model.shares() if previous else shares)[:, :, :count]

    def _start(self, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The shares and the covariances of the sources, and then of the strays."""
        active, stft = self.frames.active, self.stft
        directed, count = len(active.directions), len(active.stems)
        spatial = np.concatenate([known, self._along(active.strays)], axis=1) if active.strays else known.copy()
        shares = tiles.full(1 / count, *self.spectra.shape[:2], spatial.shape[1])
        shares[:, :, count:] *= STRAY_START
        if directed:
            guess = first_guess(self.frames.reduced, stft.sample_rate, active.directions)
            labels = covariance.shares(stft.analyse(guess))
            shares[:, :, :directed] = labels * (directed / count)
            spatial[:, :directed] = (
                self._along(active.directions)
                if active.directions.panned
                else covariance.scatter(self.whitened, labels, squared=True)
            )
        return shares, spatial

    def _along(self, directions: Directions) -> np.ndarray:
        return covariance.congruence(self.whitening.forward, directions.covariance(self.stft.grid))

    def image(self, source: int) -> np.ndarray:
        return self.model.image(source, self.spectra, self.whitening, self._solved)

    def covariances(self) -> tuple[np.ndarray, np.ndarray]:
        spatial, noise_amplitude = (self.model.spatial_covariance, self.model.amplitude[:, 0, -1, None, None, None])
        return spatial[:, : len(self.frames.active.stems)], spatial[:, -1:] * noise_amplitude**2

    @cached_property
    def _solved(self) -> np.ndarray:
        return self.model.solve(self.whitened)
