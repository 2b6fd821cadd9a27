"""Checks a stream's known filters against a blind separation, and stands in for them while they do not fit."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import soxr

from rtbss.limits import MAX_LATENCY_MS
from rtbss.methods.mdct import CLEARLY_BETTER, MISFIT, blind_rival
from rtbss.methods.wiener import Wiener
from rtbss.models.mdct.refinement import SPEECH_RATE
from rtbss.profile import Profile
from rtbss.streaming.engine import Engine, EngineSettings
from rtbss.streaming.handover import HandOver
from rtbss.streaming.reblocking import Reblocked

FIRST_SECONDS = 3.5  # before the first check: about the least that a blind separation can be trusted on
PERIOD_SECONDS = 6  # between checks, and the length of each: shorter notices a move sooner, and less surely
PATIENCE_SECONDS = 0.25  # after which a verdict is waited for, unless the stream is real-time
FITS_AGAIN = CLEARLY_BETTER / 2  # the blind lead under which the filters come back: higher lets the two alternate


class Verdict(NamedTuple):
    """The blind separation's lead, what it learned, and which of its stems each filter's source is."""

    lead: float
    profile: Profile
    order: np.ndarray


class FilterCheck:
    """For an engine with this `hop` and `delay`. `blind` starts the engine that stands in."""

    def __init__(
        self, settings: EngineSettings, hop: int, delay: int, blind: Callable[[EngineSettings], Engine]
    ) -> None:
        rate = settings.sample_rate
        latency_ms = min(MAX_LATENCY_MS, 1000 * delay / rate)
        self._settings = replace(settings, method=Wiener(rate, settings.stems), latency_ms=latency_ms)
        self._hop, self._delay, self._blind = hop, delay, blind
        self._first, self._period, patience = (
            -(-round(seconds * rate) // hop)
            for seconds in (FIRST_SECONDS + delay / rate, PERIOD_SECONDS, PATIENCE_SECONDS)
        )
        self._rate = min(rate, SPEECH_RATE)
        self._resamplers = [soxr.ResampleStream(rate, self._rate, settings.channels) for _ in range(1 + settings.stems)]
        self._history: deque[np.ndarray] = deque(maxlen=self._period)
        self._hand_over = HandOver[Verdict | None]("check", settings.learning, None if settings.realtime else patience)
        self._stand_in: Reblocked | None = None
        self._order = np.arange(settings.stems)
        self._hops = self._stood_in = 0
        self._misfit, self._share = False, 0.0
        self.notices: tuple[str, ...] = ()

    def step(self, audio: np.ndarray, stems: np.ndarray, active: np.ndarray) -> None:
        """Take in a hop and what the filters made of it, which is changed in place if they do not fit."""
        heard = zip(self._resamplers, (audio, *stems), strict=True)
        self._history.append(np.stack([resampler.resample_chunk(signal) for resampler, signal in heard]))
        self._hops += 1
        if verdict := self._hand_over.collect(self._hops):
            self._take(verdict)
        if (self._hops - self._first) % self._period == 0 and self._hand_over.ready:
            self._hand_over.start(self._hops, partial(self._judge, list(self._history)))
        if self._stand_in:
            self._fade(self._stand_in, audio, stems, active)

    def warm_up(self) -> None:
        engine = self._blind(self._settings)
        engine.warm_up()
        engine.close()
        noise = np.random.default_rng(0).standard_normal((2, 4 * 8000, 2), np.float32)
        blind_rival(noise.sum(axis=0), 8000, noise)

    def close(self) -> None:
        self._hand_over.close()
        if self._stand_in:
            self._stand_in.engine.close()

    def _judge(self, history: list[np.ndarray]) -> Verdict | None:
        heard, delay = np.concatenate(history, axis=1), round(self._delay * self._rate / self._settings.sample_rate)
        rival = blind_rival(heard[0, :-delay], self._rate, heard[1:, delay:])
        return Verdict(rival.lead, Profile.of(rival.survey, rival.posterior), rival.order) if rival else None

    def _take(self, verdict: Verdict) -> None:
        self._misfit = verdict.lead >= (FITS_AGAIN if self._misfit else CLEARLY_BETTER)
        if self._misfit and not self._stand_in:
            engine = self._blind(replace(self._settings, profile=verdict.profile))
            self._stand_in = Reblocked(engine, self._settings, self._delay - engine.delay)
            self._order, self._stood_in, self.notices = verdict.order, 0, (MISFIT,)

    def _fade(self, stand_in: Reblocked, audio: np.ndarray, stems: np.ndarray, active: np.ndarray) -> None:
        """Change over within one hop, once the stand-in has caught up."""
        blind, sounding = (each[self._order] for each in stand_in.process(audio))
        share = float(self._misfit and self._stood_in > self._delay + self._hop)
        stems += np.linspace(self._share, share, self._hop, dtype=np.float32)[:, None] * (blind.mT - stems)
        if share:
            active[:] = sounding.any(axis=1)
        self._share, self._stood_in = share, self._stood_in + self._hop
        if not self._misfit:
            stand_in.engine.close()
            self._stand_in = None
