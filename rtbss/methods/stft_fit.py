"""What the methods that filter short-time spectra have in common."""

from abc import abstractmethod
from functools import cached_property
from typing import ClassVar

import numpy as np

from rtbss.kernels import tiles
from rtbss.methods.interface import Estimate, Fit, Frames, Method
from rtbss.models import covariance
from rtbss.models.gaussian.spatial import SpatialCovariance, SpatialPosterior
from rtbss.models.whitening import Whitening
from rtbss.transforms.stft import Stft


class StftFit(Fit):
    """`shares` is each source's part of each point, ``(bands, frames, sources, WIDTH)``."""

    shares: np.ndarray

    def __init__(self, frames: Frames, stft: Stft, previous: SpatialPosterior | None) -> None:
        self.frames, self.stft, self._previous = frames, stft, previous
        self.spectra = stft.analyse(frames.reduced)
        self.whitening = Whitening.fit(self.spectra, len(frames.active.stems))
        self.whitened = self.whitening.apply(self.spectra)

    @abstractmethod
    def image(self, source: int) -> np.ndarray:
        """The spectra of one source at the microphones."""

    @abstractmethod
    def covariances(self) -> tuple[np.ndarray, np.ndarray]:
        """Whitened: the sources' spatial covariances, and that of the steady noise at its level."""

    @cached_property
    def posterior(self) -> SpatialPosterior:  # type: ignore[override]
        channels, hop_seconds = self.frames.channels, np.float32(self.stft.hop / self.stft.sample_rate)
        to_all = tiles.copy(
            np.einsum("ak,bk...->ba...", channels.expansion.astype(np.float32), self.whitening.backward)
        )
        spatial, noise = (covariance.congruence(to_all, tiles.copy(whitened)) for whitened in self.covariances())
        spatial = covariance.normalised(spatial, 0)
        seconds = (self.shares**2).sum(axis=1)[:, :, None, None] * hop_seconds + 1e-6
        sources = {
            stem: SpatialCovariance(tiles.copy(spatial[:, [source]]), seconds[:, [source]])
            for source, stem in enumerate(self.frames.active.stems)
        }
        learned = SpatialPosterior(sources, noise, channels.level, self.stft.grid)
        return self._previous.followed_by(learned, self.frames.fresh) if self._previous else learned

    def estimate(self, stem_count: int) -> Estimate:
        audio = self.frames.audio
        stems = np.zeros((stem_count, *audio.shape), audio.dtype)
        for source, stem in enumerate(self.frames.active.stems):  # a talker who moves is two sources on one stem
            self.frames.channels.add_expanded(self.stft.synthesise(self.image(source), len(audio)), stems[stem])
        return Estimate(stems)

    def voices(self) -> np.ndarray:
        """Roughly, each source at the first microphone, ``(frames, sources)``."""
        return self.stft.synthesise(self.shares[:, :, :, None] * self.spectra[:, :, :1], len(self.frames.audio))


class StftMethod(Method):
    """One that a stream's renderer can follow, with `binary` masks or else the Wiener filter."""

    binary: ClassVar[bool]

    @abstractmethod
    def fit(self, frames: Frames, previous: SpatialPosterior | None = None) -> StftFit: ...
