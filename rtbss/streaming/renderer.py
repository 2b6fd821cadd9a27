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
from rtbss.kernels.native import (
    Mailbox,
    Pinned,
    Slot,
    address_of,
    contents,
    flat,
    observe,
    publish,
    shared_number,
    take,
)
from rtbss.models.gaussian.recursive import Classes, FilterParameters, Tuning, render, step_amplitudes
from rtbss.sources.seating import WAITING_PLACES
from rtbss.streaming.engine import CompiledHop, Hop
from rtbss.streaming.gate import Gate, fade, may_sound, measure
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
STRANGE = 0.15  # the presence of a class that is nobody's, under which it holds only the rest of a known source
OFFSET_SECONDS = 0.5  # over which a DC offset is averaged; shorter turns the phase of the bass
BLUR_BINS = 2.2  # of the amplitudes; less follows harmonics closer, and chance too
VOTING_HZ = 4000.0  # presence is judged below this, where speech has its energy


class Strange(NamedTuple):
    """The part of the bins that holds a sound which is nobody's `now`, and its sum over the `seconds` so far."""

    now: float
    seconds: float


class Filter(NamedTuple):
    """Parameters, each class's row in `Classes`, memory for the whitened frame, and how many classes have stems."""

    parameters: FilterParameters
    rows: np.ndarray
    whitened: np.ndarray
    stem_count: int


class State(NamedTuple):
    """`classes` has a row for each stem and waiting place, and last the garbage class's.

    Attributes:
        owned: The rows that the last filter had.
        sounding: Memory for the stems that a hop computes.
        strange: The fields of `Strange`.
    """

    hop: Hop
    mode: int
    steps: int
    tuning: Tuning
    filters: Slot
    transform: SlidingTransform
    classes: Classes
    owned: np.ndarray
    sounding: np.ndarray
    strange: np.ndarray
    images: np.ndarray
    gate: Gate
    heard: np.ndarray
    hops: np.ndarray
    resting: np.ndarray


class Renderer:
    """`adopt` may be called at any time, by one thread. Until then, the stems are silent.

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
        self._classes = Classes.of(places, bands)
        self.hop = Hop.of(hop, channels, outputs)
        self.heard = np.full((kept_hops, hop, channels), 0, np.float32)  # unlike np.zeros, leaves no page faults
        self._parameters = FilterParameters.nothing()
        self._filters = Mailbox(self._filter(self._parameters))
        self._state = State(
            self.hop,
            mode,
            int(np.clip(round(seconds / STEP_SECONDS), 1, MOST_STEPS)),
            Tuning(gaussian(BLUR_BINS * pace**0.5), stft.grid.below(VOTING_HZ).bands, *map(float, rates)),
            self._filters.slot,
            SlidingTransform.of(stft.size, hop, channels, outputs, 1 / (OFFSET_SECONDS * stft.sample_rate)),
            self._classes,
            np.zeros(places, bool),
            np.zeros(stems, int),
            np.zeros(2),
            tiles.full(0, bands, stems, channels, 2),
            Gate.of(outputs, stft.sample_rate),
            self.heard,
            hops=shared_number(),
            resting=shared_number(),
        )
        self._pinned: Pinned[Any] = Pinned(self._state)
        self._kernel: Callable[[Pinned[Any]], int] = _render_hop

    def adopt(self, parameters: FilterParameters) -> None:
        """From the next hop on."""
        if parameters is not self._parameters:
            self._parameters = parameters
            self._filters.post(self._filter(parameters))

    @property
    def hops(self) -> int:
        """So far."""
        return observe(self._state.hops)

    @property
    def strange(self) -> Strange:
        return Strange._make(self._state.strange.tolist())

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
def _welcome(classes: Classes, owned: np.ndarray, owners: np.ndarray, vacant: int) -> None:
    """Start a new filter. A newcomer is known because it is sounding, so it starts as loud as anyone."""
    amplitude, presence = lanes(classes.amplitude), classes.presence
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
def _silence(classes: Classes) -> None:
    amplitude = lanes(classes.amplitude)
    for row in range(len(classes.presence)):
        classes.presence[row] = classes.won[row] = 0
        for band in range(amplitude.shape[1]):
            amplitude[row, band] = 0


@audio_step
def begin_hop(state: State) -> Filter:
    """Keep the hop's audio, move the window on, and take the newest filter."""
    audio, hops = state.hop.audio, state.hops[0]
    newest, is_new = take(state.filters)
    if is_new:
        _welcome(state.classes, state.owned, newest.parameters.owners, newest.parameters.vacant)
    new, kept = flat(audio), flat(state.heard[hops % len(state.heard)])
    for i in range(len(new)):
        kept[i] = new[i]
    slide(state.transform, audio, hops + 1)
    return newest


@audio_step
def follow_frame(state: State, newest: Filter) -> None:
    """Step the classes on to the analysed frame."""
    parameters, rows, whitened, _ = newest
    for _ in range(state.steps):
        step_amplitudes(state.transform.spectrum, parameters, state.tuning, state.classes, rows, whitened)


@audio_step
def separate_frame(state: State, newest: Filter, stems: np.ndarray) -> None:
    """Then fill the first `images` with these `stems`."""
    spectrum, binary, (parameters, rows, whitened, _) = state.transform.spectrum, state.mode == MASK, newest
    render(spectrum, parameters, binary, state.tuning, state.classes, rows, whitened, stems, state.images)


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
    newest, count, presence = begin_hop(state), 0, state.classes.presence
    if len(newest.parameters.forward) and not state.resting[0]:
        analyse(state.transform)
        follow_frame(state, newest)
        vacant, won = newest.parameters.vacant, state.classes.won
        strange = max(won[-1], won[vacant])
        state.strange[0] = strange * (max(presence[-1], presence[vacant]) > STRANGE)
        state.strange[1] += strange * len(state.hop.audio) / state.gate.rate
        for stem in newest.parameters.owners[: newest.stem_count]:
            state.sounding[count] = stem
            count += may_sound(state.gate, stem, presence[stem])
    if count:
        separate_frame(state, newest, state.sounding[:count])
    end_hop(state, state.images, state.sounding[:count])
    fade(state.gate, state.hop.stems, presence, newest.parameters.vacant, state.hop.active)
    return 0
