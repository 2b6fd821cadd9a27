"""The fast half of a stream: one compiled hop, which separates with the newest filter parameters.

Python calls it, and so does a sound server's thread. It allocates nothing, takes no lock and needs no GIL.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rtbss.kernels import tiles
from rtbss.kernels.blur import gaussian
from rtbss.kernels.jit import audio_kernel, audio_step
from rtbss.kernels.lanes import lanes, maximum
from rtbss.kernels.native import Mailbox, Pinned, Slot, address_of, contents, observe, publish, shared_number, take
from rtbss.models.gaussian.recursive import FilterParameters, Tuning, render, step_amplitudes
from rtbss.sources.seating import WAITING_PLACES
from rtbss.streaming.engine import CompiledHop, Hop
from rtbss.streaming.gate import Gate, fade, measure
from rtbss.transforms.low_latency import SlidingTransform, analyse, slide, synthesise
from rtbss.transforms.stft import Stft

WIENER, MASK = range(2)  # the modes

STEP_SECONDS = 0.008  # the rates below are per step; a longer hop takes several steps
MOST_STEPS = 3
RENEWAL = 0.04  # of a point's power, offered to each source anew; more follows onsets, and leaks
FADING = 0.3  # of its last variance, lost by a source that is absent elsewhere in the band
LEAST_PRESENCE = 0.1  # lets an absent source start again
GARBAGE_BIAS = 0.3  # against the class for whoever has not been found; lower lets them into the stems
LEAKAGE = 0.15  # of the leader's votes, at which a source is turned down by half; more mutes words under others
STRANGE = 0.15  # the garbage class's presence at which the learner looks for a newcomer; less costs time
OFFSET_SECONDS = 0.5  # over which a DC offset is averaged; shorter turns the phase of the bass
BLUR_BINS = 2.2  # of the amplitudes; less follows harmonics closer, and chance too
VOTING_HZ = 4000.0  # presence is judged below this, where speech has its energy


class Filter(NamedTuple):
    """Parameters, each class's row in `_Classes`, memory for the whitened frame, and how many classes have stems."""

    parameters: FilterParameters
    rows: np.ndarray
    whitened: np.ndarray
    stem_count: int


class _Classes(NamedTuple):
    """A row for each stem and waiting place, and last the garbage class's. `owned` is as in the last filter."""

    amplitude: np.ndarray
    presence: np.ndarray
    owned: np.ndarray
    noise_gain: np.ndarray


class State(NamedTuple):
    hop: Hop
    mode: int
    steps: int
    tuning: Tuning
    filters: Slot
    transform: SlidingTransform
    classes: _Classes
    images: np.ndarray
    gate: Gate
    heard: np.ndarray
    hops: np.ndarray
    resting: np.ndarray


class Renderer:
    """`adopt` may be called at any time, by one thread. Without parameters, the stems are silent.

    Attributes:
        hop: What `step` reads and fills.
        heard: A ring of the last `kept_hops` of input, in which hop n is at ``n % kept_hops``.
    """

    def __init__(
        self, stft: Stft, hop: int, channels: int, stems: int, mode: int, kept_hops: int, outputs: int | None = None
    ) -> None:
        """There are as many `outputs` as stems, unless a subclass makes something else of those."""
        outputs, self._stems = outputs or stems, stems
        bands, seconds = stft.grid.bands, hop / stft.sample_rate
        pace = min(seconds / STEP_SECONDS, 1)
        rates = RENEWAL * pace, FADING * pace, LEAST_PRESENCE, GARBAGE_BIAS, LEAKAGE
        places = stems + WAITING_PLACES + 1
        amplitude, presence = tiles.full(0, places, bands + 2), np.ones(places, np.float32)
        self._classes = _Classes(amplitude, presence, np.zeros(places, bool), np.ones(1, np.float32))
        self.hop = Hop.of(hop, channels, outputs)
        self.heard = np.full((kept_hops, hop, channels), 0, np.float32)  # unlike np.zeros, leaves no page faults
        self._parameters: FilterParameters | None = None
        self._filters = Mailbox(self._filter(FilterParameters.nobody()))
        self._state = State(
            self.hop,
            mode,
            int(np.clip(round(seconds / STEP_SECONDS), 1, MOST_STEPS)),
            Tuning(gaussian(BLUR_BINS * pace**0.5), stft.grid.below(VOTING_HZ).bands, *map(float, rates)),
            self._filters.slot,
            SlidingTransform.of(stft.size, hop, channels, outputs, 1 / (OFFSET_SECONDS * stft.sample_rate)),
            self._classes,
            tiles.full(0, bands, stems, channels, 2),
            Gate.of(outputs, stft.sample_rate),
            self.heard,
            hops=shared_number(),
            resting=shared_number(),
        )
        self._pinned: Pinned[Any] = Pinned(self._state)
        self._kernel: Callable[[Pinned[Any]], int] = _render_hop

    def adopt(self, parameters: FilterParameters | None) -> None:
        """From the next hop on."""
        if parameters is not self._parameters:
            self._parameters = parameters
            self._filters.post(self._filter(parameters or FilterParameters.nobody()))

    @property
    def hops(self) -> int:
        """So far."""
        return observe(self._state.hops)

    @property
    def hears_stranger(self) -> bool:
        """Whether a class that is nobody's has a part of the sound, or nobody is known."""
        return self._parameters is None or self._classes.presence[[-1, self._parameters.vacant]].max() > STRANGE

    def step(self) -> None:
        self._kernel(self._pinned)

    def compiled(self) -> CompiledHop:
        """`step`, for a kernel to call while this object lives."""
        return CompiledHop(address_of(self._kernel, self._pinned), self._pinned.address, self._state.resting)

    def _filter(self, parameters: FilterParameters) -> Filter:
        rows = np.append(parameters.owners, len(self._classes.presence) - 1)
        count = int(np.count_nonzero(parameters.owners < self._stems))
        return Filter(parameters, rows, tiles.full(0, *parameters.forward.shape[:2], 2), count)


@audio_step
def _welcome(classes: _Classes, owners: np.ndarray, vacant: int) -> None:
    """Start a new filter. A newcomer is known because it is sounding, so it starts as loud as anyone."""
    amplitude, presence, owned = lanes(classes.amplitude), classes.presence, classes.owned
    for owner in owners:
        if not owned[owner] and owner != vacant:
            presence[owner] = 1
            for row in range(len(presence)):
                for band in range(amplitude.shape[1]):
                    amplitude[owner, band] = maximum(amplitude[owner, band], amplitude[row, band])
    for row in range(len(owned)):
        owned[row] = False
    for owner in owners:
        owned[owner] = True
    classes.noise_gain[0] = 1


@audio_step
def _silence(classes: _Classes) -> None:
    amplitude = lanes(classes.amplitude)
    for row in range(len(classes.presence)):
        classes.presence[row] = 0
        for band in range(amplitude.shape[1]):
            amplitude[row, band] = 0


@audio_step
def begin_hop(state: State) -> Filter:
    """Keep the hop's audio, move the window on, and take the newest filter."""
    audio, hops = state.hop.audio, state.hops[0]
    newest, is_new = take(state.filters)
    if is_new:
        _welcome(state.classes, newest.parameters.owners, newest.parameters.vacant)
    kept = state.heard[hops % len(state.heard)]
    for frame in range(len(audio)):
        for channel in range(audio.shape[1]):
            kept[frame, channel] = audio[frame, channel]
    slide(state.transform, audio, hops + 1)
    return newest


@audio_step
def separate_frame(state: State, newest: Filter) -> None:
    """Fill the `images` of the classes that have stems, from the analysed frame."""
    spectrum, tuning, images, binary = state.transform.spectrum, state.tuning, state.images, state.mode == MASK
    (amplitude, presence, _, noise_gain), (parameters, rows, whitened, count) = state.classes, newest
    for _ in range(state.steps):
        step_amplitudes(spectrum, parameters, tuning, amplitude, presence, noise_gain, rows, whitened)
    render(spectrum, parameters, binary, tuning, presence, noise_gain, amplitude, rows, whitened, count, images)


@audio_step
def end_hop(state: State, images: np.ndarray, outputs: np.ndarray) -> None:
    """Fill the hop's stems from the first `images`, which are for these `outputs`."""
    synthesise(state.transform, images, outputs, state.hop.stems)
    if not measure(state.gate, state.hop.stems):
        _silence(state.classes)
    publish(state.hops, state.hops[0] + 1)


@audio_kernel
def _render_hop(pinned: Pinned[State]) -> int:
    state = contents(pinned)
    newest, count = begin_hop(state), 0
    if len(newest.parameters.owners) and not state.resting[0]:
        analyse(state.transform)
        separate_frame(state, newest)
        count = newest.stem_count
    end_hop(state, state.images, newest.parameters.owners[:count])
    fade(state.gate, state.hop.stems, state.classes.presence, newest.parameters.vacant, state.hop.active)
    return 0
