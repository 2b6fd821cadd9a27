"""Between blocks of any size and an engine's hops."""

from typing import NamedTuple

import numpy as np

from rtbss.kernels.jit import audio_kernel, audio_step
from rtbss.signal.bad_samples import can_be_sound
from rtbss.streaming.engine import Hop

_can_be_sound = audio_step(can_be_sound)


class Blocks(NamedTuple):
    """The `hop` that is being gathered and given out, a ring that delays the input as much, and two counts.

    `as_tracks` gives out a stem for each channel, with what the hop's stems leave of it, and those as the background.
    """

    hop: Hop
    delayed: np.ndarray
    frames: np.ndarray
    bad_samples: np.ndarray
    as_tracks: int = 0

    @classmethod
    def of(cls, hop: Hop, latency: int) -> "Blocks":
        return cls(hop, np.full((latency, hop.audio.shape[1]), 0.0), np.zeros(1, int), np.zeros(1, int))


@audio_kernel
def exchange(
    blocks: Blocks, block: np.ndarray, start: int, stems: np.ndarray, background: np.ndarray, active: np.ndarray
) -> tuple[int, bool]:
    """Take in `block` from `start` on, and give out as much, until it ends or the hop is full.

    Returns where it stopped, and whether the engine must now step. The stems that sounded are added to `active`.
    """
    (gathered, ready, sounding), delayed = blocks.hop, blocks.delayed
    filled, oldest = blocks.frames[0] % len(gathered), blocks.frames[0] % len(delayed)
    count = min(len(gathered) - filled, len(block) - start)
    for frame in range(count):
        for channel in range(block.shape[1]):
            sample, late = block[start + frame, channel], delayed[oldest, channel]
            if not _can_be_sound(sample):
                sample = 0
                blocks.bad_samples[0] += 1
            gathered[filled + frame, channel] = delayed[oldest, channel] = sample
            taken = 0.0
            for stem in range(len(ready)):
                stems[stem, start + frame, channel] = ready[stem, filled + frame, channel]
                taken += ready[stem, filled + frame, channel]
            background[start + frame, channel] = taken if blocks.as_tracks else late - taken
            for stem in range(len(stems) if blocks.as_tracks else 0):
                stems[stem, start + frame, channel] = late - taken if stem == channel else 0
        oldest = oldest + 1 if oldest + 1 < len(delayed) else 0
    for stem in range(len(ready) if count else 0):
        active[stem] |= sounding[stem]
    blocks.frames[0] += count
    return start + count, filled + count == len(gathered)
