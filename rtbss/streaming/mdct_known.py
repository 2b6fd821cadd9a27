"""A stream whose room filters are given."""

from collections import deque

import numpy as np

from rtbss.models.mdct.room import channel_origins, gram_of, live_channels, trim_room
from rtbss.models.mdct.window import Layout, PreparedRoom, SlidingWindow
from rtbss.signal.activity import LEAKAGE, QUIETEST, SHORTEST_PAUSE_SECONDS

CHANNEL_SECONDS = 1  # that a microphone must be dead, or a copy, to be left out of the fit
LEVEL_SECONDS = 10  # over which a stem's peak level falls to 1/e


class KnownRoom:
    """Renders each hop's images from the channels that are alive."""

    def __init__(self, filters: np.ndarray, sample_rate: int, latency: int, seed: int) -> None:
        self.layout = Layout.of(sample_rate, latency)
        self._filters, self._seed = trim_room(filters, sample_rate)[0], seed
        self._filter_grams = gram_of(self._filters)
        self._grams: deque[np.ndarray] = deque(maxlen=CHANNEL_SECONDS * sample_rate // self.layout.hop)
        self._peaks, self._quiet_seconds = np.zeros(len(filters)), np.full(len(filters), np.inf)
        self._window: SlidingWindow
        self._listen(np.arange(filters.shape[2]))

    def advance(self, audio: np.ndarray, deadline: float) -> tuple[np.ndarray, np.ndarray]:
        """The newest images ``(sources, channels, rendered)``, and which sound in the hop that is due."""
        self._grams.append(gram_of(audio))
        origins = channel_origins(np.sum(self._grams, axis=0), self._filter_grams)
        if origins.max() >= 0 and (origins != self._origins).any():
            self._listen(origins)
        images = self._spread.T @ self._window.advance(audio[self._live], deadline)
        return images, self._sounding(images[..., -self.layout.latency :][..., : self.layout.hop])

    def forget(self) -> None:
        self._window = SlidingWindow(self._window.room, self.layout, self._seed)

    def _listen(self, origins: np.ndarray) -> None:
        self._origins = origins
        self._live, self._spread = live_channels(origins)
        room = PreparedRoom.of(self._filters[:, self._live], self.layout)
        self._window = SlidingWindow(room, self.layout, self._seed)

    def _sounding(self, stems: np.ndarray) -> np.ndarray:
        seconds = self.layout.hop / self.layout.sample_rate
        energy = np.square(stems, dtype=np.float64).sum(axis=(1, 2))
        self._peaks = np.maximum(self._peaks * np.exp(-seconds / LEVEL_SECONDS), energy)
        heard = energy > np.maximum(LEAKAGE * energy.sum(), QUIETEST * self._peaks)
        self._quiet_seconds = np.where(heard, 0, self._quiet_seconds + seconds)
        return self._quiet_seconds < SHORTEST_PAUSE_SECONDS
