"""The streaming engine of the STFT methods: a renderer at every hop, and a learner on a thread beside it."""

from functools import partial
from typing import cast

import numpy as np

from rtbss import limits
from rtbss.errors import InputError
from rtbss.methods.stft_fit import StftMethod
from rtbss.profile import Profile
from rtbss.sources.counting import CLEAR
from rtbss.sources.tracker import Tracker
from rtbss.streaming.engine import EngineSettings
from rtbss.streaming.handover import HandOver
from rtbss.streaming.learner import WINDOW_SECONDS, Learner
from rtbss.streaming.renderer import Renderer
from rtbss.transforms.stft import Stft

DEFAULT_LATENCY_MS = 16
WINDOW_MS = 128  # of the analysis; longer resolves a room better, and follows speech worse
LEARN_EVERY_SECONDS = 0.5  # sooner finds a newcomer sooner, at more cost
COUNTED_STANDING = 2.2  # to earn a stem. A stream looks so often that at a file's threshold an echo would get one
TAKE_OVER_SECONDS = 0.1  # after its window ends, unless the stream is real-time


class StftEngine:
    """An `Engine`, for an `StftMethod`."""

    notices: tuple[str, ...] = ()

    def __init__(self, settings: EngineSettings) -> None:
        sample_rate, channels = settings.sample_rate, settings.channels
        latency_ms = DEFAULT_LATENCY_MS if settings.latency_ms is None else settings.latency_ms
        if not limits.MIN_LATENCY_MS <= latency_ms <= limits.MAX_LATENCY_MS:
            raise InputError(
                f"the latency must be from {limits.MIN_LATENCY_MS} to {limits.MAX_LATENCY_MS} ms, not {latency_ms:g}"
            )
        self._stft = Stft(sample_rate, WINDOW_MS)
        self.hop = self.delay = min(int(latency_ms * sample_rate / 2000), self._stft.size // 2)
        self.frozen = False
        self._channels, self._stems, self._counted = channels, settings.stems, settings.method.sources is None
        self._method = cast(StftMethod, settings.method)
        hops_per_second = sample_rate / self.hop
        self._period, patience = (round(s * hops_per_second) for s in (LEARN_EVERY_SECONDS, TAKE_OVER_SECONDS))
        self._ring = np.zeros((round(WINDOW_SECONDS * hops_per_second), self.hop, channels), np.float32)
        self._hops = self._first_hop = self._submitted_at = 0
        self._hand_over = HandOver[Learner]("learner", settings.learning, None if settings.realtime else patience)
        self._relearn = False
        self._renderer = self._new_renderer()
        self._adopt(self._new_learner(settings.profile))

    def step(self, audio: np.ndarray, stems: np.ndarray, active: np.ndarray) -> None:
        if self._relearn:
            self._relearn, self._first_hop = False, self._hops
            self._hand_over.forget()
            self._adopt(self._new_learner(None))
        if learner := self._hand_over.collect(self._hops):
            self._adopt(learner)
        self._ring[self._hops % len(self._ring)] = audio
        self._hops += 1
        self._renderer.step(audio, stems, active)
        if self.frozen:
            self._first_hop = self._hops
        elif self._hand_over.ready and self._hops - max(self._submitted_at, self._first_hop) >= self._period:
            self._submitted_at = self._hops
            # The learner copies the window itself, and leaves out the hops that are overwritten meanwhile.
            hops = range(max(self._first_hop, self._hops - len(self._ring) + self._period), self._hops)
            learner = None if self._hand_over.failed else self._learner
            self._hand_over.start(self._hops, partial(self._learn, learner, self._profile, hops))

    def relearn(self) -> None:
        self._relearn = True

    def profile(self) -> Profile:
        return self._profile

    def warm_up(self) -> None:
        """Learn and render a second of made-up sound, two sources that take turns, as that needs every kernel."""
        rate, rng = self._stft.sample_rate, np.random.default_rng(0)
        bursts = rng.standard_normal((rate, 2), np.float32) * (np.arange(rate)[:, None] * 10 // rate % 4 == [0, 2])
        audio = np.stack(
            [np.roll(bursts[:, 0], 3 * n) + np.roll(bursts[:, 1], -3 * n) for n in range(self._channels)], 1
        )
        audio += 0.01 * rng.standard_normal(audio.shape, np.float32)
        renderer = self._new_renderer()
        renderer.adopt(
            Learner(self._stft, self._method, Tracker(2, True), Profile.blank(self._channels)).learn(audio, 1)
        )
        renderer.step(
            audio[: self.hop],
            np.empty((self._stems, self.hop, self._channels), np.float32),
            np.empty(self._stems, bool),
        )

    def close(self) -> None:
        self._hand_over.close()

    def _learn(self, learner: Learner | None, profile: Profile, hops: range) -> Learner:
        """With no `learner`, a new one goes on from `profile`."""
        window = self._ring.take(np.array(hops), axis=0, mode="wrap").reshape(-1, self._channels)
        learner = learner or self._new_learner(profile)
        learner.learn(window, hops.stop * self.hop / self._stft.sample_rate)
        return learner

    def _adopt(self, learner: Learner) -> None:
        self._learner, self._profile = learner, learner.profile
        self._renderer.adopt(learner.parameters)

    def _new_learner(self, profile: Profile | None) -> Learner:
        tracker = Tracker(self._stems, self._counted, least_standing=COUNTED_STANDING if self._counted else CLEAR)
        return Learner(self._stft, self._method, tracker, profile or Profile.blank(self._channels))

    def _new_renderer(self) -> Renderer:
        return Renderer(self._stft, self.hop, self._channels, self._stems, self._method.binary)
