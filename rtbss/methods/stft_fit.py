"""What the STFT methods have in common: each fits a stretch of audio, given its sources' directions."""

from abc import ABC, abstractmethod

import numpy as np

from rtbss.models.mixture.directions import Directions
from rtbss.models.whitening import Whitening
from rtbss.transforms.stft import Stft


class Fit(ABC):
    """Made by fitting `audio`, which is at unit level and has no dead or copied channel.

    Attributes:
        shares: Each source's part of each point, ``(bands, frames, sources, WIDTH)``.
    """

    shares: np.ndarray

    def __init__(self, audio: np.ndarray, stft: Stft, directions: Directions) -> None:
        self.stft, self.length = stft, len(audio)
        self.spectra = stft.analyse(audio)
        self.whitening = Whitening.fit(self.spectra, len(directions))
        self.whitened = self.whitening.apply(self.spectra)

    @abstractmethod
    def image(self, source: int) -> np.ndarray:
        """The spectra of one source at the microphones."""

    @abstractmethod
    def covariances(self) -> tuple[np.ndarray, np.ndarray]:
        """Whitened: the sources' spatial covariances, and that of the steady noise at its level."""

    def voices(self) -> np.ndarray:
        """Roughly, each source at the first microphone, ``(frames, sources)``."""
        return self.stft.synthesise(self.shares[:, :, :, None] * self.spectra[:, :, :1], self.length)

    def stem(self, source: int) -> np.ndarray:
        """``(frames, channels)``."""
        return self.stft.synthesise(self.image(source), self.length)
