"""The hop of a stream that is de-bled. Its one stem is the bleed, so that the background is the clean tracks."""

from typing import NamedTuple

import numpy as np

from rtbss.kernels import hermitian, tiles
from rtbss.kernels.jit import audio_kernel
from rtbss.kernels.lanes import lanes
from rtbss.kernels.native import Mailbox, Pinned, Slot, contents, take
from rtbss.limits import MAX_SOURCES
from rtbss.models.bleed.state import BleedModel
from rtbss.models.bleed.step import step_bleed
from rtbss.sources.owners import Owners
from rtbss.streaming.renderer import WIENER, Renderer, State, begin_hop, end_hop, separate_frame
from rtbss.transforms.low_latency import analyse
from rtbss.transforms.stft import Stft


class _Routes(NamedTuple):
    """What `Owners` says, with `guests` and `keeps` by stem."""

    coupling: np.ndarray
    guests: np.ndarray
    keeps: np.ndarray
    in_the_room: np.ndarray


class _State(NamedTuple):
    """`parts` are the frame without its guests, and the bleed."""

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
    guests, keeps = np.zeros(MAX_SOURCES, bool), np.zeros((MAX_SOURCES, owners.keeps.shape[1]), bool)
    guests[stems], keeps[stems] = owners.guests, owners.keeps
    return _Routes(owners.coupling(), guests, keeps, owners.in_the_room)


@audio_kernel
def _debleed_hop(pinned: Pinned[_State]) -> int:
    state, model, routes, parts, outputs, share = contents(pinned)
    newest, ((coupling, guests, keeps, in_the_room), _) = begin_hop(state), take(routes)
    state.hop.active[0] = not state.resting[0]
    if state.resting[0]:
        end_hop(state, parts[1], outputs[:0])
        return 0
    analyse(state.transform)
    spectrum, images, (rest, bleed) = (
        lanes(state.transform.spectrum),
        lanes(state.images),
        (lanes(parts[0]), lanes(parts[1])),
    )
    stems = newest.parameters.owners[: newest.stem_count]
    for channel in range(len(coupling)):
        if in_the_room[channel] and not model.sounded[channel]:
            stems = stems[:0]
    if len(stems):
        separate_frame(state, newest)
    for band in range(spectrum.shape[0]):
        hermitian.scale(1, spectrum[band, 0], rest[band, 0])
        for index, stem in enumerate(stems):
            if guests[stem]:
                hermitian.add(-1, images[band, index], rest[band, 0])
    step_bleed(model, coupling, rest, 0, bleed)
    for band in range(spectrum.shape[0]):
        for index, stem in enumerate(stems):
            for channel in range(len(coupling)):
                if guests[stem] and not keeps[stem, channel]:
                    bleed[band, 0, channel, 0] += images[band, index, channel, 0]
                    bleed[band, 0, channel, 1] += images[band, index, channel, 1]
        hermitian.scale(share, bleed[band, 0], bleed[band, 0])
    end_hop(state, parts[1], outputs)
    return 0
