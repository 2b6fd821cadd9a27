"""The streaming engine of the STFT methods: a renderer at every hop, and a learner on a thread beside it."""

from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from rtbss import limits
from rtbss.errors import InputError
from rtbss.methods.stft_fit import StftMethod
from rtbss.profile import Profile
from rtbss.streaming.engine import EngineSettings
from rtbss.streaming.handover import HandOver
from rtbss.streaming.hearing import WINDOW_SECONDS
from rtbss.streaming.hop_cost import quickest_hop
from rtbss.streaming.learner import Learner
from rtbss.streaming.renderer import MASK, WIENER, Renderer, Strange
from rtbss.transforms.stft import Stft

DEFAULT_LATENCY_MS = 16
WINDOW_MS = 128  # of the analysis; longer resolves a room better, and follows speech worse
LEARN_EVERY_SECONDS = 0.032  # sooner finds a newcomer sooner, at more cost
TAKE_OVER_SECONDS = 0.016  # after a lesson starts, unless the stream is real-time
RETRY_PERIODS = 16  # after a lesson has failed
SPARE_SECONDS = 1.0  # of the ring, which are overwritten while a lesson is under way


class StftEngine:
    """An `Engine`, for an `StftMethod`. Another thread may step its `renderer`, if one keeps calling `attend`."""

    notices: tuple[str, ...] = ()
    _window_ms = WINDOW_MS

    def __init__(self, settings: EngineSettings) -> None:
        sample_rate, channels = settings.sample_rate, settings.channels
        latency_ms = DEFAULT_LATENCY_MS if settings.latency_ms is None else settings.latency_ms
        if not limits.MIN_LATENCY_MS <= latency_ms <= limits.MAX_LATENCY_MS:
            raise InputError(
                f"the latency must be from {limits.MIN_LATENCY_MS} to {limits.MAX_LATENCY_MS} ms, not {latency_ms:g}"
            )
        self._stft = Stft(sample_rate, self._window_ms)
        self.hop = self.delay = min(int(latency_ms * sample_rate / 2000), self._stft.size // 2)
        self.frozen = False
        self._channels, self._stems = channels, settings.stems
        self._method = cast(StftMethod, settings.method)
        hops_per_second = sample_rate / self.hop
        self._period, patience = (max(round(s * hops_per_second), 1) for s in (LEARN_EVERY_SECONDS, TAKE_OVER_SECONDS))
        self._hops = self._first_hop = self._submitted_at = 0
        self._hand_over = HandOver[Learner]("learner", settings.learning, None if settings.realtime else patience)
        self._relearn = False
        self.renderer = self._new_renderer(round((WINDOW_SECONDS + SPARE_SECONDS) * hops_per_second))
        self._adopt(self._new_learner(settings.profile))

    def step(self, audio: np.ndarray, stems: np.ndarray, active: np.ndarray) -> None:
        hop = self.renderer.hop
        self._take_over()
        if audio is hop.audio:  # a `Stream` gathers its hops right there
            self.renderer.step()
        else:
            hop.audio[:] = audio
            self.renderer.step()
            stems[:], active[:] = hop.stems, hop.active
        self._follow_hops()

    def attend(self) -> None:
        """All that `step` does beside the hop. Being late with it delays the learning, and nothing else."""
        self._take_over()
        self._follow_hops()

    def work_seconds(self) -> float:
        """How long a hop takes on this computer, at its quickest and with every stem in use."""
        return quickest_hop(self._new_renderer(1), self._stft.grid.bands, self._stems)

    def relearn(self) -> None:
        self._relearn = True

    def profile(self) -> Profile:
        return self._profile

    def warm_up(self) -> None:
        """Stream some made-up sound, as that needs every kernel: two sources by turns, and then at once."""
        rate, rng = limits.MIN_RATE, np.random.default_rng(0)
        ticks = np.arange(8 * rate)[:, None] * 10 // rate
        bursts = rng.standard_normal((len(ticks), 2), np.float32) * (ticks % 4 == [0, 2])
        bursts[:rate, 0] = 0
        audio = np.stack([np.roll(bursts[:, 0], 3 * n) + np.roll(bursts[:, 1], -3 * n) for n in range(3)], axis=1)
        audio += 0.01 * rng.standard_normal(audio.shape, np.float32)
        engine = type(self)(EngineSettings(replace(self._method, sample_rate=rate, sources=None), 3, 2, 64))
        stems, active = engine.renderer.hop[1:]
        for hop in audio.reshape(-1, engine.hop, 3):
            engine.step(hop, stems, active)
        engine.close()

    def close(self) -> None:
        self._hand_over.close()

    def _take_over(self) -> None:
        if self._relearn:
            self._relearn, self._first_hop = False, self._hops
            self._hand_over.forget()
            self._adopt(self._new_learner(None))
        if learner := self._hand_over.collect(self._hops):
            self._adopt(learner)

    def _follow_hops(self) -> None:
        before, self._hops = self._hops, self.renderer.hops
        if self.frozen:
            self._first_hop = self._hops
        elif self._lesson_is_due(self._hops - before):
            self._submitted_at = self._hops
            hops = range(self._first_hop, self._hops)
            learner = None if self._hand_over.failed else self._learner
            self._hand_over.start(self._hops, partial(self._learn, learner, self._profile, hops, self.renderer.strange))

    def _lesson_is_due(self, new_hops: int) -> bool:
        """Only if one of the `new_hops` has ended a period."""
        waited = self._hops - max(self._submitted_at, self._first_hop)
        if not self._hand_over.ready or waited < self._period or waited % self._period >= new_hops:
            return False
        if self._hand_over.failed:
            return waited >= RETRY_PERIODS * self._period
        now = self._hops * self.hop / self._stft.sample_rate
        return self._learner.has_work(now, self.renderer.strange)

    def _learn(self, learner: Learner | None, profile: Profile, hops: range, strange: Strange) -> Learner:
        """With no `learner`, a new one goes on from `profile`."""
        hop_seconds = self.hop / self._stft.sample_rate

        def recent(seconds: float) -> np.ndarray:
            wanted = hops[-max(round(min(seconds, WINDOW_SECONDS) / hop_seconds), 1) :]
            heard = self.renderer.heard
            return heard.take(np.arange(wanted.start, wanted.stop) % len(heard), axis=0).reshape(-1, self._channels)

        learner = learner or self._new_learner(profile)
        learner.learn(recent, hops.stop * hop_seconds, strange)
        return learner

    def _adopt(self, learner: Learner) -> None:
        self._learner, self._profile = learner, learner.profile
        self.renderer.adopt(learner.parameters)

    def _new_learner(self, profile: Profile | None) -> Learner:
        return Learner(self._stft, self._method, self._stems, profile or Profile.blank(self._channels))

    def _new_renderer(self, kept_hops: int) -> Renderer:
        mode = MASK if self._method.binary else WIENER
        return Renderer(self._stft, self.hop, self._channels, self._stems, mode, kept_hops)
