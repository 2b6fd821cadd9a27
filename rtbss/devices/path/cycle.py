"""The whole way of a block as one `Processor`: from the inputs through the hop, the monitor and the limiter."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rtbss.devices.hosts.callback import CHUNK, Processor, Wiring, columns_of
from rtbss.devices.path.monitor import Mixer, mix_down
from rtbss.devices.path.playback import ring_memory, store_limited
from rtbss.kernels.jit import audio_kernel
from rtbss.kernels.native import (
    Mailbox,
    Pinned,
    Slot,
    address_of,
    call,
    contents,
    observe,
    publish,
    shared_number,
    take,
)
from rtbss.streaming.blocks import Blocks, exchange
from rtbss.streaming.engine import CompiledHop
from rtbss.streaming.stream import Compiled


class Trail(NamedTuple):
    """Rings that the callback writes and never waits for: frame n is at n modulo their length, if n < `frames`."""

    inputs: np.ndarray
    audio: np.ndarray
    stems: np.ndarray
    background: np.ndarray
    frames: np.ndarray


class _Ends(NamedTuple):
    """The callback's buffers. Its `inputs` are picked from `heard`, and the `microphones` from those."""

    heard: np.ndarray
    inputs: np.ndarray
    microphones: np.ndarray
    played: np.ndarray
    outputs: np.ndarray


class _State(NamedTuple):
    ends: _Ends
    trail: Trail
    blocks: Blocks
    hop: CompiledHop
    mixer: Mixer
    targets: Slot
    limiter: np.ndarray
    active: np.ndarray
    spare: np.ndarray
    mixed: np.ndarray


class Cycle:
    """`inputs` and `outputs` are channels of `wiring`, from 1, and `columns` are the microphones among the inputs.

    Attributes:
        processor: For the callback, which must keep this object.
        trail: What went through it.
    """

    def __init__(
        self,
        wiring: Wiring,
        inputs: Sequence[int],
        columns: Sequence[int],
        outputs: Sequence[int],
        stream: Compiled,
        mixer: Mixer,
    ) -> None:
        stems, audio = len(mixer.gains) - 2, ring_memory(mixer.rate, len(columns))
        self.trail = Trail(
            ring_memory(mixer.rate, len(inputs)), audio, np.stack([audio] * stems), audio.copy(), shared_number()
        )
        self._stream, self._targets, self._posted = stream, Mailbox(first := mixer.gains.copy()), first
        self._state = Pinned(
            _State(
                _Ends(wiring.inputs, columns_of(inputs), np.array(columns), wiring.outputs, columns_of(outputs)),
                self.trail,
                stream.blocks,
                stream.hop,
                mixer,
                self._targets.slot,
                limiter=np.zeros((wiring.outputs.shape[1], 2)),  # which fades the start in
                active=np.zeros(stems, bool),
                spare=np.zeros(CHUNK, np.float32),
                mixed=np.zeros((CHUNK, len(outputs)), np.float32),
            )
        )
        self.processor = Processor(address_of(_run, self._state, 0), self._state.address)

    @property
    def frames(self) -> int:
        """So far."""
        return observe(self.trail.frames)

    def fade_to(self, targets: np.ndarray) -> None:
        """Gains like those of `Desk`, which must not change afterwards."""
        if targets is not self._posted:
            self._posted = targets
            self._targets.post(targets)


@audio_kernel
def _run(pinned: Pinned[_State], frames: int) -> int:
    state = contents(pinned)
    ends, (inputs, audio, stems, background, count), mixed = state.ends, state.trail, state.mixed
    targets, _ = take(state.targets)
    done = 0
    while done < frames:  # twice where the trail wraps
        start = (count[0] + done) % len(audio)
        length = min(frames - done, len(audio) - start)
        for frame in range(length):
            for channel in range(len(ends.inputs)):
                inputs[start + frame, channel] = ends.heard[done + frame, ends.inputs[channel]]
            for channel in range(len(ends.microphones)):
                audio[start + frame, channel] = inputs[start + frame, ends.microphones[channel]]
        place = start
        while place < start + length:
            place, full = exchange(state.blocks, audio[: start + length], place, stems, background, state.active)
            if full:
                call(state.hop.function, (state.hop.state,))
        mix_down(state.mixer, targets, stems, background, start, state.spare[:length], mixed[done : done + length])
        done += length
    for frame in range(frames):
        for channel in range(len(ends.outputs)):
            ends.played[frame, ends.outputs[channel]] += mixed[frame, channel]
    store_limited(ends.played[:frames], ends.played, 0, state.limiter, state.mixer.rate)
    publish(count, count[0] + frames)
    return 0
