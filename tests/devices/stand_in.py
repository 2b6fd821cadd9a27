"""A separator whose output is known to the sample. As a program, it is `rtbss` with that separator.

The environment stages what a JACK server cannot:
    STAND_IN_STALL=seconds, STAND_IN_FAIL=1: it hangs, or raises, after a second of audio.
    STAND_IN_COST=times: it takes so many times as long as its audio lasts.
    STAND_IN_GAPS=1: a clock that stands still counts as lost time. The rig's does so, and loses nothing, when busy.
    STAND_IN_RING=seconds: shorter rings.
    STAND_IN_TWO_CLOCKS=1: no two devices count as sharing a clock.
    STAND_IN_DEFAULT_OUTPUT=name: the system's default output, which would else be this machine's own.
"""

import os
import time

import numpy as np

import rtbss
from rtbss.result import Separation
from rtbss.streaming.handover import Learning

SHARE = 0.75  # of channel k goes to stem k; the rest is background


class StandIn:
    latency, hop, frozen = 256, 128, False

    def __init__(self, sample_rate, channels, sources=None, max_sources=4, **_):
        self.sample_rate, self.channels, self.stem_count = sample_rate, channels, sources or max_sources
        self.bad_samples = self.frames = self.relearned = 0
        self.learning = Learning()
        self._held = np.zeros((self.latency, channels), np.float32)
        self._owns = (SHARE * np.eye(self.stem_count, channels, dtype=np.float32))[:, None]

    def process(self, block):
        if self.frames < self.sample_rate <= self.frames + len(block):
            time.sleep(float(os.environ.get("STAND_IN_STALL", 0)))
            if os.environ.get("STAND_IN_FAIL"):
                raise ZeroDivisionError("the renderer broke")
        if cost := os.environ.get("STAND_IN_COST"):
            time.sleep(float(cost) * len(block) / self.sample_rate)
        self.frames += len(block)
        self.bad_samples += int(np.count_nonzero(~np.isfinite(block)))
        joined = np.concatenate([self._held, np.where(np.isfinite(block), block, 0)])
        out, self._held = joined[: len(block)], joined[len(block) :]
        stems = out * self._owns
        return Separation(stems, out - stems.sum(axis=0), self.sample_rate, stems.any(axis=(1, 2)))

    def flush(self):
        return self.process(np.zeros_like(self._held))

    def relearn(self):
        self.relearned += 1

    def profile(self):
        return rtbss.Profile.blank(self.channels)

    def warm_up(self):
        pass

    def close(self):
        pass


if __name__ == "__main__":
    from rtbss.cli import main
    from rtbss.devices.hosts import lookup, portaudio
    from rtbss.devices.path import gaps, playback

    rtbss.Separator = StandIn
    playback.RING_SECONDS = float(os.environ.get("STAND_IN_RING", playback.RING_SECONDS))
    if not os.environ.get("STAND_IN_GAPS"):
        gaps.LEAST_GAP_SECONDS = 60
    if os.environ.get("STAND_IN_TWO_CLOCKS"):
        portaudio.Device.shares_clock_with = lambda *_: False
    if name := os.environ.get("STAND_IN_DEFAULT_OUTPUT"):
        portaudio.load().default.device = None, lookup.find_device(name, "output").index
    main()
