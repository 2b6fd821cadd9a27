"""The hop of a stream that is de-bled. Its one stem is the bleed, so that the background is the clean tracks."""

from typing import NamedTuple

import numpy as np

from rtbss.kernels import hermitian, tiles
from rtbss.kernels.jit import audio_kernel, audio_step
from rtbss.kernels.lanes import View, lanes, spread
from rtbss.kernels.native import Mailbox, Pinned, Slot, contents, take
from rtbss.limits import MAX_SOURCES
from rtbss.models.bleed.state import BleedModel
from rtbss.models.bleed.step import step_bleed
from rtbss.sources.owners import Owners
from rtbss.streaming.renderer import WIENER, Filter, Renderer, State, begin_hop, end_hop, follow_frame, separate_frame
from rtbss.transforms.low_latency import analyse
from rtbss.transforms.stft import Stft


class _Routes(NamedTuple):
    """What `Owners` says, and for each stem the channels on which it is a guest's bleed."""

    coupling: np.ndarray
    foreign: np.ndarray
    in_the_room: np.ndarray


class _State(NamedTuple):
    """`parts` are the guests' bleed in one frame, and all of it."""

    separation: State
    model: BleedModel
    routes: Slot
    parts: np.ndarray
    outputs: np.ndarray
    share: float


class BleedRenderer(Renderer):
    """It needs filter parameters only while there are guests. `share` is the part of the bleed that is taken."""

    def __init__(self, stft: Stft, hop: int, channels: int, share: float, kept_hops: int) -> None:
        super().__init__(stft, hop, channels, MAX_SOURCES, WIENER, kept_hops, outputs=1)
        self._routes = Mailbox(_routes(Owners.nobody(channels), []))
        model, parts = BleedModel.of(stft.grid, hop, channels), tiles.full(0, 2, stft.grid.bands, 1, channels, 2)
        self._pinned = Pinned(_State(self._state, model, self._routes.slot, parts, np.zeros(1, int), share))
        self._kernel = _debleed_hop

    def seat(self, owners: Owners, stems: list[int]) -> None:
        """From the next hop on. These `stems` are the people's in the filter parameters."""
        self._routes.post(_routes(owners, stems))


def _routes(owners: Owners, stems: list[int]) -> _Routes:
    foreign = np.zeros((MAX_SOURCES, owners.keeps.shape[1]), bool)
    foreign[stems] = owners.guests[:, None] & ~owners.keeps
    return _Routes(owners.coupling(), foreign, owners.in_the_room)


@audio_step
def _separate_guests(state: State, newest: Filter, routes: _Routes, model: BleedModel, out: View) -> None:
    """Fill `out` with their bleed."""
    images, stems = lanes(state.images), newest.parameters.owners[: newest.stem_count]
    for channel in range(len(routes.coupling)):
        if routes.in_the_room[channel] and not model.sounded[channel]:
            stems = stems[:0]
    if len(stems):
        follow_frame(state, newest)
        separate_frame(state, newest, stems)
    for band in range(out.shape[0]):
        for channel in range(len(routes.coupling)):
            real, imag = spread(0), spread(0)
            for index, stem in enumerate(stems):
                if routes.foreign[stem, channel]:
                    real, imag = real + images[band, index, channel, 0], imag + images[band, index, channel, 1]
            out[band, 0, channel, 0], out[band, 0, channel, 1] = real, imag


@audio_kernel
def _debleed_hop(pinned: Pinned[_State]) -> int:
    state, model, slot, parts, outputs, share = contents(pinned)
    newest, (routes, _) = begin_hop(state), take(slot)
    state.hop.active[0] = working = not state.resting[0]
    if working:
        analyse(state.transform)
        spectrum, guests, bleed = lanes(state.transform.spectrum), lanes(parts[0]), lanes(parts[1])
        _separate_guests(state, newest, routes, model, guests)
        for band in range(spectrum.shape[0]):
            hermitian.add(-1, guests[band, 0], spectrum[band, 0])
        step_bleed(model, routes.coupling, spectrum, guests, 0, bleed)
        for band in range(spectrum.shape[0]):
            hermitian.add(1, guests[band, 0], bleed[band, 0])
            hermitian.scale(share, bleed[band, 0], bleed[band, 0])
    end_hop(state, parts[1], outputs[: int(working)])
    return 0
