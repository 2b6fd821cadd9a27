"""What the methods that filter short-time spectra have in common."""

from abc import abstractmethod
from functools import cached_property
from typing import ClassVar

import numpy as np

from rtbss.kernels import tiles
from rtbss.methods.interface import Estimate, Fit, Frames, Method
from rtbss.methods.synthesis import Images, Synthesis
from rtbss.models import covariance
from rtbss.models.gaussian.spatial import SpatialCovariance, SpatialPosterior, on_all_channels, on_kept_channels
from rtbss.models.whitening import Whitening
from rtbss.transforms.stft import Stft

REMEMBERED_HZ = 24_500.0  # of a file. Above this each piece learns by itself, which bounds the memory at high rates


class StftFit(Fit):
    """`shares` is each source's part of each point, ``(bands, frames, sources, WIDTH)``."""

    shares: np.ndarray

    def __init__(self, frames: Frames, stft: Stft, previous: SpatialPosterior | None) -> None:
        self.frames, self.stft = frames, stft
        self._remembered = stft.grid if frames.stream else stft.grid.below(REMEMBERED_HZ)
        self._previous = previous and previous.regridded(self._remembered)
        self.hop_seconds = stft.hop / stft.sample_rate
        self.spectra = stft.analyse(frames.reduced)
        self.whitening = Whitening.fit(self.spectra, len(frames.active.stems))
        self.whitened = self.whitening.apply(self.spectra)

    @abstractmethod
    def images(self) -> Images:
        """The sources at the microphones. They outlive the fit, so they should keep little of it."""

    @abstractmethod
    def covariances(self) -> tuple[np.ndarray, np.ndarray]:
        """Whitened: the sources' spatial covariances, and that of the steady noise at its level."""

    def known(self) -> tuple[np.ndarray, np.ndarray]:
        """From the previous posterior: each source's whitened covariance, and the seconds ``(bands, sources, WIDTH)``
        that it rests on, which are zero for a source that it lacks."""
        stems, size = self.frames.active.stems, len(self.frames.channels.gains)
        matrices = tiles.full(0, bands := self._remembered.bands, len(stems), size, size)
        seconds = tiles.full(0, len(self.spectra), len(stems))
        for source, stem in enumerate(stems):
            if self._previous and (known := self._previous.sources.get(stem)):
                matrices[:, source], seconds[:bands, source] = known.matrix[:, 0], known.seconds[:, 0, 0, 0]
        whitened = covariance.congruence(self.whitening.forward, on_kept_channels(matrices, self.frames.channels))
        return tiles.joined([whitened, tiles.full(0, len(seconds) - bands, *whitened.shape[1:-1])]), seconds

    @cached_property
    def posterior(self) -> SpatialPosterior:  # type: ignore[override]
        channels, backward, bands = self.frames.channels, self.whitening.backward, self._remembered.bands
        spatial, noise = (
            on_all_channels(covariance.congruence(backward, tiles.copy(each[:bands])), channels)
            for each in self.covariances()
        )
        spatial = covariance.normalised(spatial, 0)
        own_frames = np.einsum("btkl,btkl->bkl", self.shares[:bands], self.shares[:bands])
        seconds = own_frames[:, :, None, None] * np.float32(self.hop_seconds) + 1e-6
        sources = {
            stem: SpatialCovariance(tiles.copy(spatial[:, [source]]), seconds[:, [source]])
            for source, stem in enumerate(self.frames.active.stems)
        }
        learned = SpatialPosterior(sources, noise, channels.level, self._remembered)
        return self._previous.followed_by(learned, self.frames.fresh) if self._previous else learned

    def estimate(self, stem_count: int) -> Estimate:
        audio, channels, stems = self.frames.audio, self.frames.channels, self.frames.active.stems
        return Estimate(Synthesis(self.images(), stems, self.stft, channels, (stem_count, *audio.shape), audio.dtype))


class StftMethod(Method):
    """One that a stream's renderer can follow, with `binary` masks or else the Wiener filter."""

    binary: ClassVar[bool]

    @abstractmethod
    def fit(self, frames: Frames, previous: SpatialPosterior | None = None) -> StftFit: ...
