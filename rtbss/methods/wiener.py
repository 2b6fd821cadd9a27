"""The default method: the local Gaussian model on long windows, guided by who sounds in each frame.

It starts from the shares that the sources' solos give, or from labels if some are known only by a direction.
"""

import math
from itertools import chain, pairwise, repeat, starmap

import numpy as np

from rtbss.kernels import tiles
from rtbss.methods.interface import Frames
from rtbss.methods.stft_fit import StftFit, StftMethod
from rtbss.methods.synthesis import Images
from rtbss.models import covariance
from rtbss.models.activity import VOTING_HZ, Vote
from rtbss.models.gaussian.local_gaussian import LOADING, LocalGaussian, Prior
from rtbss.models.gaussian.spatial import SpatialPosterior
from rtbss.models.mixture.directions import Directions
from rtbss.models.mixture.e_step import Classes, responsibilities
from rtbss.models.mixture.labelling import first_guess
from rtbss.transforms.stft import Stft

# Rounds from labels, of which fewer lose with many microphones; and from a posterior, of which more gain nothing.
ROUNDS, GUIDED_ROUNDS = 16, 6
STREAM_ROUNDS, STREAM_GUIDED_ROUNDS = 7, 2  # more give sharper filters than a short latency can realise
# The part of the rounds for each `VOTING_HZ`, from the lowest up. That says who sounds, and the others are told.
EFFORT = 1, 2 / 3, 1 / 2, 1 / 2, 1 / 3
START_SHARPNESS = 3.0  # the dimensions that the densities of a start count as: more is surer, and loses soft words
STRAY_START = 0.2  # of a source's share: more lets a crowd's directions take speech
FREE_ROUNDS = 1  # before the bins agree on who sounds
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
        count, (known, seconds) = len(frames.active.stems), self.known()
        worth = np.minimum(seconds, PRIOR_SECONDS) / np.float32(self.hop_seconds)
        prior = Prior(covariance.normalised(known, LOADING), worth) if previous else None
        # Where most are never heard alone, they sound at once, and a vote would silence whoever is softest.
        # That is also the only time that a stream asks for a fit.
        take_turns = not frames.stream and previous is not None and 2 * len(previous.sources) > count
        shares, spatial = self._start(known)
        learn_room, step = not frames.active.directions.panned, stft.grid.below(VOTING_HZ).bands
        fitted, sounding = list[LocalGaussian](), None
        edges = pairwise([*range(0, len(spatial) - 1, step), len(spatial)])  # the last band holds only Nyquist
        for bands, effort in zip(starmap(slice, edges), chain(EFFORT, repeat(EFFORT[-1])), strict=False):
            whitened, start = self.whitened[bands], shares[bands]
            if take_turns and not len(frames.active.directions):
                classes = Classes.of(spatial[bands]).tempered(START_SHARPNESS / spatial.shape[2])
                start = responsibilities(whitened, classes, start)
            model = LocalGaussian.start(whitened, start, spatial[bands])
            vote = Vote.after(model.shares(), stft) if take_turns and not fitted else None
            for done in range(math.ceil(effort * rounds)):
                if fitted and sounding is not None:
                    model.guide(sounding**2)
                model = model.updated(whitened, learn_room, prior and Prior(*(each[bands] for each in prior)))
                if vote and done >= FREE_ROUNDS:
                    model.guide(sounding := vote.activity(model.shares()))
            fitted.append(model)
        self.model = LocalGaussian.joined(fitted)
        self.shares = (self.model.shares() if previous else shares)[:, :, :count]

    def _start(self, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The shares and the covariances of the sources, and then of the strays."""
        active, stft = self.frames.active, self.stft
        directed, count = len(active.directions), len(active.stems)
        spatial = np.concatenate([known, self._along(active.strays)], axis=1) if active.strays else known.copy()
        shares = tiles.full(1 / count, len(spatial), self.spectra.shape[1] if directed else 1, spatial.shape[1])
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

    def images(self) -> Images:
        model, spectra, whitening, solved = self.model, self.spectra, self.whitening, self.model.solve(self.whitened)
        del self.whitened  # which that has overwritten
        return Images(lambda source, frames: model.image(source, spectra, whitening, solved, frames), model.sounding())

    def covariances(self) -> tuple[np.ndarray, np.ndarray]:
        spatial, noise_amplitude = (self.model.spatial_covariance, self.model.amplitude[:, 0, -1, None, None, None])
        return spatial[:, : len(self.frames.active.stems)], spatial[:, -1:] * noise_amplitude**2
