"""Tracks on one timeline, at one rate and of one length."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from rtbss.signal.alignment.clock import Clock
from rtbss.signal.alignment.retiming import Retimer
from rtbss.storage.lineup import Survey
from rtbss.storage.track import Track

RUN_UP_SECONDS = 0.1  # read before a start, for the filters to settle


@dataclass(frozen=True)
class Timing:
    """How a track lies against the one whose clock counts.

    Attributes:
        start: The second of that track at which this one begins.
        drift_ppm: By how much its clock runs fast, on average.
        skips: Each time in this track at which it holds more seconds than that one, or if negative fewer.
    """

    start: float
    drift_ppm: float
    skips: tuple[tuple[float, float], ...]

    @classmethod
    def of(cls, clock: Clock, seconds: float) -> "Timing":
        start, end = clock.inverse(np.array([0, seconds]))
        skips = tuple((float(clock(time)), float(leap)) for time, leap in clock.skips())
        return cls(float(start), 0.0 if clock.steady else 1e6 * clock.drift(float(start), float(end)), skips)

    def describe(self, reference: str) -> str | None:
        """None for a track that is in step."""
        parts = []
        if round(self.start, 3):
            parts.append(f"starts {abs(self.start):.3f} s {'after' if self.start > 0 else 'before'} {reference}")
        if abs(self.drift_ppm) >= 0.05:
            parts.append(f"its clock is {abs(self.drift_ppm):.1f} ppm {'fast' if self.drift_ppm > 0 else 'slow'}")
        for time, leap in self.skips[:3]:
            parts.append(f"near {time:.0f} s it {'gains' if leap > 0 else 'loses'} {abs(leap):.3f} s")
        if len(self.skips) > 3:
            parts.append(f"it skips {len(self.skips)} times in all")
        return "; ".join(parts) or None


@dataclass(kw_only=True)
class Retimed(Track):
    """`source`, which has `own_frames`, as `clock` reads it from the timeline's seconds."""

    source: Track
    own_frames: int
    clock: Clock

    @property
    def span(self) -> np.ndarray:
        """The timeline's frames at which the source begins and ends."""
        return self.clock.inverse(np.array([0, self.own_frames / self.source.sample_rate])) * self.sample_rate

    def blocks(self, start: int = 0) -> Iterator[np.ndarray]:
        own_rate, seconds = self.source.sample_rate, start / self.sample_rate
        skipped = max(0, math.floor(self.clock(seconds) - RUN_UP_SECONDS))  # whole seconds are whole frames
        clock = Clock.ahead_by(seconds).then(self.clock).then(Clock.ahead_by(-skipped))
        retimer = Retimer(clock, own_rate, self.sample_rate, self.channels, max(0, (self.frames or 0) - start))
        return retimer.all_of(self.source.blocks(skipped * own_rate))

    def way_back(self, channels: int) -> Retimer:
        """What carries audio from the timeline to the source's own clock, rate and length."""
        return Retimer(self.clock.inverse, self.sample_rate, self.source.sample_rate, channels, self.own_frames)


def _with_room_for_all(clocks: Mapping[int, Clock], rate: int) -> Mapping[int, Clock]:
    """From a timeline that also holds what only some tracks recorded, while the leading one was paused."""
    for number in clocks:
        for time, leap in clocks[number].skips()[::-1]:
            if (room := round(leap * rate) / rate) > 0:
                pause = Clock.skipping(np.array([time + room / 2]), np.array([0, -room]))
                clocks = {each: pause.then(clock) for each, clock in clocks.items()}
    return clocks


def on_one_timeline(survey: Survey, clocks: Mapping[int, Clock]) -> dict[int, Retimed]:
    """From the earliest start to the latest end, at the highest rate. `clocks` lead from one clock to each track."""
    rate = max(survey.tracks[number].sample_rate for number in clocks)
    clocks = _with_room_for_all(clocks, rate)
    spans = {number: clock.inverse(np.array([0, survey.seconds(number)])) * rate for number, clock in clocks.items()}
    first, last = round(min(span[0] for span in spans.values())), round(max(span[1] for span in spans.values()))
    placed = {}
    for number, clock in clocks.items():
        track, start = survey.tracks[number], spans[number][0]
        if clock.steady:
            clock = Clock.ahead_by(-round(start) / rate)  # whole frames need no interpolation
        clock = Clock.ahead_by(first / rate).then(clock)
        stated = track.time_code
        if stated is not None:
            stated = max(0, stated * rate // track.sample_rate + round(float(clock(0.0)) * rate))
        plain = track.plain and clock.steady and track.sample_rate == rate
        shape = track.path, rate, track.channels, last - first, plain, track.faults, stated
        placed[number] = Retimed(*shape, source=track, own_frames=survey.frames[number], clock=clock)
    return placed
