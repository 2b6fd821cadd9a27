"""A stream's recent input as its learner needs it: the channels that count, since the last thing that went wrong."""

from collections.abc import Callable

import numpy as np

from rtbss.signal.channels import ChannelMeter, Channels
from rtbss.signal.wiring import Wiring, dropouts
from rtbss.sources.cells import CELL_FRAMES
from rtbss.sources.onsets import transform

Recent = Callable[[float], np.ndarray]  # the last so many seconds of input, or all that there is

WINDOW_SECONDS = 8.0  # the most that is asked for
CHANGED_SECONDS = 0.512  # for which a channel has surely been as it is now, once its change is certain


class Hearing:
    """Call `advance` before anything else in each lesson.

    Attributes:
        channels: None while fewer than two are worth fitting.
        since: The time of the earliest audio that may be used.
        changed: The channels that what is known says nothing of any more. The learner empties it.
    """

    channels: Channels | None = None

    def __init__(self, channels: int, sample_rate: int, with_unrelated: bool = False) -> None:
        self._with_unrelated = with_unrelated
        self._rate, self._cell = sample_rate, CELL_FRAMES * transform(sample_rate).hop
        self._meter, self._wiring = ChannelMeter(channels, sample_rate), Wiring(channels, sample_rate)
        self._kept: np.ndarray | None = None
        self.changed: set[int] = set()
        self.cell_seconds = self._cell / sample_rate
        self.now = self.since = self._metered_until = self._silence_at = -np.inf

    def advance(self, recent: Recent, now: float) -> None:
        """Go on to this time, in seconds."""
        fresh, self._recent, self.now = recent(now - self.now), recent, now
        if self.since == -np.inf:
            self.since = self._metered_until = now - len(fresh) / self._rate
        if not fresh.all():
            sounds = np.any(
                self._whole_cells(fresh).reshape(-1, self._cell // 2, fresh.shape[1])[..., self._counted], 1
            )
            self._silence_at = now if np.any(sounds.any(axis=1) > sounds.all(axis=1)) else self._silence_at

    def check_wiring(self) -> None:
        """Look at the channels in all that has come since the last call."""
        fresh, self._metered_until = self._recent(self.now - self._metered_until), self.now
        if changes := self._wiring.add(fresh):
            self.changed |= {change.channel for change in changes}
            fresh = fresh[-round(CHANGED_SECONDS * self._rate) :]
            self.restart(len(fresh) / self._rate)
        self._meter.add(fresh)
        channels = self._meter.channels()
        hearing = channels if self._with_unrelated else channels.without(self._wiring.unrelated())
        self.channels = hearing if len(hearing.kept) > 1 else channels if len(channels.kept) > 1 else None
        if self.channels is None:
            self.restart()
            return
        if self._kept is not None:
            self.changed |= set(np.setxor1d(self.channels.kept, self._kept).tolist())
        self._kept = self.channels.kept

    def restart(self, kept_seconds: float = 0.0) -> None:
        """Never look further back than this again."""
        self.since = max(self.since, self.now - kept_seconds)
        if kept_seconds or not self.channels:
            self._meter = ChannelMeter(self._recent(0).shape[1], self._rate)

    @property
    def doubtful(self) -> bool:
        """Whether a channel may have just changed, which makes everyone sound like a newcomer."""
        return self._wiring.alarmed

    @property
    def drops_out(self) -> bool:
        """Whether a channel that seldom does so is silent just now."""
        return self._silence_at == self.now and bool(self._dropouts()[-1])

    def audio(self, seconds: float) -> np.ndarray:
        """Up to that much, in whole cells, without any dropouts."""
        wanted = round(seconds / self.cell_seconds) * self._cell
        if self.now - self._silence_at > WINDOW_SECONDS:
            return self._whole_cells(self._recent(min(seconds + self.cell_seconds, self.now - self.since)))[-wanted:]
        audio = self._whole_cells(self._recent(self.now - self.since))
        sound = ~self._dropouts()[::-1][: len(audio) // self._cell][::-1]
        return audio[sound.repeat(self._cell)][-wanted:]

    @property
    def _counted(self) -> np.ndarray | slice:
        return slice(None) if self._kept is None else self._kept

    def _dropouts(self) -> np.ndarray:
        """For each cell of the window. What came before the start counts as sound, so an early one is rare too."""
        audio = self._whole_cells(self._recent(WINDOW_SECONDS))[:, self._counted]
        missing = max(round(WINDOW_SECONDS / self.cell_seconds) * self._cell - len(audio), 0)
        return dropouts(np.pad(audio, ((missing, 0), (0, 0)), constant_values=1), self._cell)

    def _whole_cells(self, audio: np.ndarray) -> np.ndarray:
        return audio[len(audio) % self._cell :]
