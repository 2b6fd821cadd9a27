"""The time-domain method on a stream, with known filters or blind."""

import math
import time
from collections.abc import Callable

import numpy as np

from rtbss.errors import InputError
from rtbss.models.mdct.learning import first_dry
from rtbss.models.mdct.window import PreparedRoom, SlidingWindow
from rtbss.profile import Profile
from rtbss.signal.channels import Channels
from rtbss.streaming.engine import Engine, EngineSettings
from rtbss.streaming.mdct_blind import LearnedRoom
from rtbss.streaming.mdct_check import FilterCheck
from rtbss.streaming.mdct_known import KnownRoom
from rtbss.streaming.stft_engine import StftEngine

DEFAULT_LATENCY_MS = 256
MIN_LATENCY_MS, MAX_LATENCY_MS = 80, 1000  # the window and a front end must both fit; more only costs time
TIME_SHARE = 0.4  # of a hop, after which a real-time stream starts no further round of EM
LOUDEST = 1e7  # samples are clipped here, so that their powers stay within float32


class MdctEngine:
    """An `Engine`. Without known filters, it refines the stems of a `front_end` that runs the default method."""

    def __init__(self, settings: EngineSettings, front_end: Callable[[EngineSettings], Engine] = StftEngine) -> None:
        sample_rate, method = settings.sample_rate, settings.method
        latency_ms = DEFAULT_LATENCY_MS if settings.latency_ms is None else settings.latency_ms
        if not MIN_LATENCY_MS <= latency_ms <= MAX_LATENCY_MS:
            raise InputError(f"mdct needs a latency from {MIN_LATENCY_MS} to {MAX_LATENCY_MS} ms, not {latency_ms:g}")
        latency = int(latency_ms * sample_rate / 1000)
        self._room: KnownRoom | LearnedRoom
        self._front_end: Engine | None = None
        if method.filters is not None:
            self._room = KnownRoom(method.filters, sample_rate, latency, method.seed)
        else:
            self._room = LearnedRoom(settings, latency_ms, front_end)
            self._front_end = self._room.front_end
        layout = self._room.layout
        self.hop, self.delay = layout.hop, latency - layout.hop
        self._frozen = self._forget = False
        self._check = None if self._front_end else FilterCheck(settings, self.hop, self.delay, front_end)
        self._patience = TIME_SHARE * self.hop / sample_rate if settings.realtime else math.inf
        # Each hop revises the past, so the join with the last hop's version of it needs a cross-fade.
        self._fade = np.linspace(0, 1, layout.size // 2, dtype=np.float32)
        self._overlap = np.zeros((settings.stems, settings.channels, len(self._fade)), np.float32)

    @property
    def notices(self) -> tuple[str, ...]:
        return self._check.notices if self._check else ()

    @property
    def frozen(self) -> bool:
        """Holds the talkers and the filters. The spectra last only a second, and go on adapting."""
        return self._frozen

    @frozen.setter
    def frozen(self, value: bool) -> None:
        self._frozen = value
        if self._front_end:
            self._front_end.frozen = value

    def step(self, audio: np.ndarray, stems: np.ndarray, active: np.ndarray) -> None:
        deadline = time.monotonic() + self._patience
        if self._forget:
            self._forget = False
            self._room.forget()
        audio = audio.clip(-LOUDEST, LOUDEST)
        images, active[:] = self._room.advance(audio.T, deadline)
        due, fade = images[..., -self._room.layout.latency :], len(self._fade)
        due[..., :fade] = self._overlap + self._fade * (due[..., :fade] - self._overlap)
        stems[:] = due[..., : self.hop].mT
        self._overlap = due[..., self.hop : self.hop + fade]
        if self._check:
            self._check.step(audio, stems, active)

    def relearn(self) -> None:
        self._forget = True  # another thread may be calling, so the next step does the work
        if self._front_end:
            self._front_end.relearn()

    def profile(self) -> Profile:
        if not self._front_end:
            raise InputError("with known filters there is no profile to save: the filter files are the profile")
        return self._front_end.profile()

    def warm_up(self) -> None:
        layout = self._room.layout
        noise = np.random.default_rng(0).standard_normal((2, 2, self.hop), np.float32)
        window = SlidingWindow(PreparedRoom.of(noise, layout), layout, 0)
        for audio in noise:
            window.advance(audio, math.inf)
        Channels.of(noise[0].T, layout.sample_rate)
        if self._front_end:
            first_dry(noise, layout.sample_rate)
            self._front_end.warm_up()
        if self._check:
            self._check.warm_up()

    def close(self) -> None:
        if self._check:
            self._check.close()
        if isinstance(self._room, LearnedRoom):
            self._room.close()
