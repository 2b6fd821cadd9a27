"""A stream whose room filters are given."""

from collections import deque
from functools import reduce
from operator import add

import numpy as np

from rtbss.models.mdct.room import trim_room
from rtbss.models.mdct.window import Layout, PreparedRoom, SlidingWindow
from rtbss.signal.activity import ActivityFollower
from rtbss.signal.channels import ChannelMeter, products_of

CHANNEL_SECONDS = 1  # that a microphone must be dead, or a copy, to be left out of the fit


class KnownRoom:
    """Renders each hop's images from the channels that are alive."""

    def __init__(self, filters: np.ndarray, sample_rate: int, latency: int, seed: int) -> None:
        self.layout = Layout.of(sample_rate, latency)
        self._filters, self._seed = trim_room(filters, sample_rate)[0], seed
        self._products = products_of(self._filters)
        self._meters: deque[ChannelMeter] = deque(maxlen=CHANNEL_SECONDS * sample_rate // self.layout.hop)
        self._activity = ActivityFollower(len(filters), self.layout.hop / sample_rate)
        self._spread = np.eye(filters.shape[2], dtype=np.float32)
        self._window: SlidingWindow
        self._listen(np.arange(filters.shape[2]))

    def advance(self, audio: np.ndarray, deadline: float) -> tuple[np.ndarray, np.ndarray]:
        """The newest images ``(sources, channels, rendered)``, and which sound in the hop that is due."""
        self._meters.append(ChannelMeter(len(audio), self.layout.sample_rate))
        self._meters[-1].add(audio.T)
        channels = reduce(add, self._meters).channels(self._products)
        if len(channels.kept):
            self._spread = channels.spread
            if not np.array_equal(channels.kept, self._live):
                self._listen(channels.kept)
        images = self._spread @ self._window.advance(audio[self._live], deadline)
        return images, self._activity.step(images[..., -self.layout.latency :][..., : self.layout.hop])

    def forget(self) -> None:
        self._window = SlidingWindow(self._window.room, self.layout, self._seed)

    def _listen(self, live: np.ndarray) -> None:
        self._live = live
        self._window = SlidingWindow(PreparedRoom.of(self._filters[:, live], self.layout), self.layout, self._seed)
