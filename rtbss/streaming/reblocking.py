"""Runs one engine inside another, whose hop is not the same."""

import numpy as np

from rtbss.streaming.engine import Engine, EngineSettings


class Reblocked:
    """Its stems are ``engine.delay + queued`` frames late. `queued` must cover what the hops fail to line up by."""

    def __init__(self, engine: Engine, settings: EngineSettings, queued: int) -> None:
        self.engine = engine
        self._unheard = np.zeros((0, settings.channels), np.float32)
        self._unread = np.zeros((settings.stems, settings.channels, queued), np.float32)
        self._unread_active = np.zeros((settings.stems, queued), bool)

    def process(self, audio: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For ``(frames, channels)``: stems ``(stems, channels, frames)``, and whether each is active in each frame."""
        hop, (count, channels, _) = self.engine.hop, self._unread.shape
        self._unheard = np.concatenate([self._unheard, audio])
        while len(self._unheard) >= hop:
            stems, active = np.zeros((count, hop, channels), np.float32), np.zeros(count, bool)
            self.engine.step(np.ascontiguousarray(self._unheard[:hop]), stems, active)
            self._unheard = self._unheard[hop:]
            self._unread = np.concatenate([self._unread, stems.mT], axis=2)
            self._unread_active = np.hstack([self._unread_active, active[:, None].repeat(hop, axis=1)])
        newest, self._unread = np.split(self._unread, [len(audio)], axis=2)
        active, self._unread_active = np.split(self._unread_active, [len(audio)], axis=1)
        return newest, active
