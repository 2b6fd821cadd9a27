"""A de-bled stream in the form of a separated one, so that it is heard, recorded and described as any other."""

import numpy as np

from rtbss.result import Separation
from rtbss.signal.activity import CELL_SECONDS, ActivityFollower
from rtbss.signal.levels import LEAKAGE
from rtbss.streaming.debleeder import Debleeder
from rtbss.streaming.stream import Stream

OVER_THE_FLOOR = 10.0  # the power at which a track is more than its room tone; lower keeps soft speech, and rustling
FLOOR_RISE = 1.01  # in each cell, about 1 dB a second; faster follows a louder room, and a long turn too


class TrackSeparator(Stream):
    """Stem k is track k, cleaned, and is silent at the other microphones. The background is the bleed.

    It takes the place of the `debleeder`, whose engine it runs.
    """

    def __init__(self, debleeder: Debleeder) -> None:
        super().__init__(debleeder._engine, debleeder._settings, debleeder.frozen)
        self.stem_count, self._blocks = self.channels, self._blocks._replace(as_tracks=1)
        self._follower, self._active = ActivityFollower(self.channels, CELL_SECONDS), np.zeros(self.channels, bool)
        self._unweighed, self._floor = np.zeros((0, 2, self.channels)), np.full(self.channels, np.inf)

    def process(self, block: np.ndarray) -> Separation:
        return self._with_activity(self._separate(block))

    def flush(self) -> Separation:
        return self._with_activity(self._flush())

    def _with_activity(self, piece: Separation) -> Separation:
        piece.active[:] = self._sounding(piece.stems, piece.background)
        return piece

    def _sounding(self, stems: np.ndarray, background: np.ndarray) -> np.ndarray:
        """A track has no gate, so its level must tell."""
        tracks = np.einsum("kfk->fk", stems)
        self._unweighed = np.concatenate([self._unweighed, np.stack([tracks, tracks + background], axis=1)])
        cell, sounded = round(CELL_SECONDS * self.sample_rate), self._active
        while len(self._unweighed) >= cell:
            (power, raw), self._unweighed = self._unweighed[:cell].var(axis=0), self._unweighed[cell:]
            self._floor = np.where(raw, np.minimum(FLOOR_RISE * self._floor, raw), self._floor)
            own = power > np.maximum(OVER_THE_FLOOR * self._floor, LEAKAGE * power.sum())
            self._active = self._follower.step(np.sqrt(power * own)[:, None, None])
            sounded = sounded | self._active
        return sounded
