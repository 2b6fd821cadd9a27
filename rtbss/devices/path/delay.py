"""Holding the time from input to output at its target."""

import math
import statistics

from rtbss.devices.hosts.streams import Stream
from rtbss.devices.path.drift import DriftLoop
from rtbss.devices.path.inputs import Input
from rtbss.devices.path.playback import Playback

MARGIN_SECONDS = 0.012  # how late the worker may wake; adds to the round trip
WINDOW_SECONDS = 0.2  # of one measurement; the outputs stay silent during the first
WINDOW_PERIODS = 6  # at the least, for the average to mean anything


def default_buffer(work_seconds: float, stream_in: Stream | None, stream_out: Stream) -> int:
    """Output frames from a frame's arrival to its playing: one hop's work and a margin, in whole periods."""
    # A driver with a long buffer may deliver all of it in one burst.
    burst = stream_in.latencies[0] / stream_in.sample_rate if stream_in else 0.0
    seconds = work_seconds + max(MARGIN_SECONDS, burst, stream_out.period / stream_out.sample_rate)
    if stream_in and stream_in is not stream_out:
        seconds += burst  # at some moment, two clocks' periods line up in the worst way
    return math.ceil(seconds * stream_out.sample_rate / stream_out.period) * stream_out.period


class DelayKeeper:
    """Places `playback` so that a frame plays `target` output frames after it arrived, and keeps it there.

    Both ends advance a period at a time, so the delay is read at every poll and averaged.

    Attributes:
        settled: Whether the delay has been set since the last restart.
        loop: Present if the ends have separate clocks.
    """

    def __init__(
        self,
        incoming: Input,
        stream_in: Stream | None,
        playback: Playback,
        work_seconds: float,
        buffer_ms: float | None,
    ) -> None:
        stream = playback.stream
        self._incoming, self._playback = incoming, playback
        self._paced = stream_in is None  # a file arrives by the playback's own count: nothing to measure
        self.loop = DriftLoop() if stream_in not in (None, stream) else None
        self._stream_in, self._work_seconds = stream_in, work_seconds
        if buffer_ms is None:
            self.target = default_buffer(work_seconds, stream_in, stream)
        else:
            self.target = max(math.ceil(buffer_ms * stream.sample_rate / 1000), stream.period)
        self.restart()

    @property
    def seconds(self) -> float:
        """The target, with the resampler's delay."""
        playback = self._playback
        resampling = playback.resampler.delay * playback.ratio if playback.resampler else 0
        return (self.target + resampling) / playback.stream.sample_rate

    def follow_period(self) -> None:
        """JACK and PipeWire may lengthen their period while they run. No block could be on time then."""
        stream_in, stream = self._stream_in, self._playback.stream
        if max(stream.period, stream_in.period * self._playback.ratio if stream_in else 0) > self.target:
            longer = default_buffer(self._work_seconds, stream_in, stream)
            self._playback.position += longer - self.target
            self._playback.fade_in()
            self.target = longer

    def restart(self) -> None:
        """Call after restarting both ends."""
        self._playback.position = self.target
        self.settled = self._paced
        self._readings: list[float] = []
        self._window_start = 0

    def poll(self) -> bool:
        """Take a reading. Returns whether the output had to jump, as it must after a device lost frames."""
        if self.settled and not self.loop:
            return False
        incoming, playback = self._incoming, self._playback
        arrived, played = incoming.arrived, playback.played
        if not (arrived and played):
            return False
        self._readings.append(playback.position + (arrived - incoming.position) * playback.ratio - played)
        elapsed = played - self._window_start
        window = max(WINDOW_SECONDS * playback.stream.sample_rate, WINDOW_PERIODS * playback.stream.period)
        if elapsed < window or len(self._readings) < WINDOW_PERIODS:
            return False
        # On one clock every reading is exact, but for the few taken in mid-callback.
        excess = (statistics.fmean if self.loop else statistics.median_low)(self._readings) - self.target
        self._readings.clear()
        self._window_start = played
        if self.settled and self.loop and playback.resampler and abs(excess) < self.target / 2:
            rate = playback.stream.sample_rate
            playback.resampler.ratio = playback.ratio * self.loop.correction(excess / rate, elapsed / rate)
            return False
        playback.position -= round(excess)
        playback.fade_in()
        was_settled, self.settled = self.settled, True
        return was_settled
