"""A stream whose room filters are learned from the stems of the default engine, its front end."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.fft

from rtbss.limits import MAX_LATENCY_MS
from rtbss.methods.wiener import Wiener
from rtbss.models.mdct.blending import blend
from rtbss.models.mdct.learning import filter_taps, first_dry, learn_filters, weight_size
from rtbss.models.mdct.refinement import SPEECH_RATE
from rtbss.models.mdct.smoothing import local_power
from rtbss.models.mdct.window import SHORTEST_MS, Layout, PreparedRoom, SlidingWindow, append
from rtbss.streaming.engine import Engine, EngineSettings
from rtbss.streaming.handover import HandOver
from rtbss.streaming.reblocking import Reblocked
from rtbss.transforms.mdct import mdct

TRUST = 0.6  # in the window's images: less than on files, as they are rougher
HISTORY_SECONDS = 10  # of stems to learn from: more gives better filters, but follows a move later
PERIOD_SECONDS = 4  # between lessons: sooner costs more
SETTLING_SECONDS = 3  # at the start, in which the front end's stems are too rough to learn from
LEAST_SPEECH_SECONDS = 4  # that a source must sound in the history for its filter to be learned again


class Lesson(NamedTuple):
    """Every stem's filters, the stems that have any, and those filters prepared."""

    filters: np.ndarray
    modelled: np.ndarray
    room: PreparedRoom | None


class LearnedRoom:
    """Runs the window behind the front end, and corrects the front end's stems by it, in the band of speech."""

    def __init__(
        self, settings: EngineSettings, latency_ms: float, front_end: Callable[[EngineSettings], Engine]
    ) -> None:
        sample_rate, shape = settings.sample_rate, (settings.stems, settings.channels)
        front_ms = min(MAX_LATENCY_MS, latency_ms / 2, latency_ms - SHORTEST_MS)
        default = Wiener(sample_rate, settings.method.sources)
        self.front_end = front_end(replace(settings, method=default, latency_ms=front_ms))
        self._shape, self._seed = shape, settings.method.seed
        left = int(latency_ms * sample_rate / 1000) - self.front_end.delay
        layout = Layout.of(sample_rate, left - self.front_end.hop, hops=2)
        # Where the two hops do not line up, this much of the front end's output waits in a queue.
        queued = self.front_end.hop - math.gcd(layout.hop, self.front_end.hop)
        self.layout = replace(layout, latency=left - queued)
        self._narrow = self.layout.resampled(min(sample_rate, SPEECH_RATE))
        self._reblocked = Reblocked(self.front_end, settings, queued)
        self._front_stems = np.zeros((*shape, self.layout.rendered), np.float32)
        self._active = np.zeros((shape[0], self.layout.latency), bool)
        self._period = PERIOD_SECONDS * sample_rate // self.layout.hop
        patience = None if settings.realtime else self._period // 4
        self._hand_over = HandOver[Lesson]("filters", settings.learning, patience)
        self.forget()

    def forget(self) -> None:
        hops = HISTORY_SECONDS * self.layout.sample_rate // self.layout.hop
        self._history: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=hops)
        filters = np.zeros((*self._shape, filter_taps(self._narrow.sample_rate)), np.float32)
        self._lesson = Lesson(filters, np.zeros(0, int), None)
        self._hand_over.forget()
        self._window: SlidingWindow | None = None
        self._hops = 0

    def advance(self, audio: np.ndarray, deadline: float) -> tuple[np.ndarray, np.ndarray]:
        """The newest stems ``(stems, channels, rendered)``, and which sound in the hop that is due."""
        layout = self._narrow
        newest, active = self._reblocked.process(audio.T)
        self._front_stems, self._active = append(self._front_stems, newest), append(self._active, active)
        stems, narrow = self._front_stems.copy(), _resample(self._front_stems, layout.rendered)
        if self._hops * layout.hop >= SETTLING_SECONDS * layout.sample_rate:
            self._history.append((narrow[..., -layout.hop :].copy(), active.max(axis=1)))
        self._follow_learner()
        if self._window is not None:
            rough = narrow[self._lesson.modelled]
            powers = local_power(np.linalg.norm(mdct(rough[..., -layout.hop - layout.size :], layout.size), axis=1))
            powers += np.finfo(np.float32).tiny
            images = self._window.advance(rough[..., -layout.hop :].sum(axis=0), deadline, powers / powers.sum(axis=0))
            stems[self._lesson.modelled] += _resample(blend(rough, images, layout.size, TRUST), stems.shape[2])
        return stems, self._active[:, : self.layout.hop].max(axis=1)

    def close(self) -> None:
        self._hand_over.close(wait=False)
        self.front_end.close()

    def _follow_learner(self) -> None:
        """Start a lesson each period. It takes over a quarter period later or, in real time, when ready."""
        self._hops += 1
        if lesson := self._hand_over.collect(self._hops):
            self._take(lesson)
        if self._hops % self._period == 0 and self._history and self._hand_over.ready and not self.front_end.frozen:
            self._hand_over.start(self._hops, partial(_learn, list(self._history), self._lesson, self._narrow))

    def _take(self, lesson: Lesson) -> None:
        if lesson.room is None:
            self._window = None
        elif self._window is not None and np.array_equal(lesson.modelled, self._lesson.modelled):
            self._window.room = lesson.room
        else:
            self._window = SlidingWindow(lesson.room, self._narrow, self._seed)
        self._lesson = lesson


def _resample(signals: np.ndarray, samples: int) -> np.ndarray:
    """The same time in this many `samples`. Cosines mirror the ends, so unlike a filter this adds no latency."""
    if samples == signals.shape[-1]:
        return signals
    return scipy.fft.idct(scipy.fft.dct(signals, norm="forward"), n=samples, norm="forward")


def _learn(history: list[tuple[np.ndarray, np.ndarray]], last: Lesson, layout: Layout) -> Lesson:
    """New filters for the stems that sounded long enough. The others keep theirs."""
    rate = layout.sample_rate
    heard = np.sum([active for _, active in history], axis=0) * layout.hop >= LEAST_SPEECH_SECONDS * rate
    stems = np.concatenate([hop for hop, _ in history], axis=2)
    stems = stems[heard, :, stems.shape[2] % weight_size(rate) :]
    if not stems.any():
        return last
    stems /= stems.std(dtype=np.float64)
    filters = last.filters.copy()
    filters[heard] = learn_filters(first_dry(stems, rate), stems, rate)
    modelled = np.flatnonzero(filters.any(axis=(1, 2)))
    return Lesson(filters, modelled, PreparedRoom.of(filters[modelled], layout) if len(modelled) > 1 else None)
