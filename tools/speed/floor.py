"""The transforms alone: one analysis, and one synthesis for each source."""

from collections.abc import Iterator

import numpy as np

from rtbss.kernels import tiles
from rtbss.kernels.jit import kernel
from rtbss.methods.interface import WINDOW_MS
from rtbss.streaming import stft_engine
from rtbss.transforms.low_latency import SlidingTransform, analyse, slide, synthesise
from rtbss.transforms.stft import Stft, window_size

PIECE_SECONDS = 20


def transform_file(mix: np.ndarray, rate: int, sources: int) -> Iterator[np.ndarray]:
    stft = Stft(rate, WINDOW_MS)
    for piece in np.array_split(mix, -(-len(mix) // (PIECE_SECONDS * rate))):
        spectra = stft.analyse(piece)
        yield from (stft.synthesise(spectra, len(piece)) for _ in range(sources))


def transform_stream(mix: np.ndarray, rate: int, sources: int) -> np.ndarray:
    size, hop = window_size(rate, stft_engine.WINDOW_MS), rate * stft_engine.DEFAULT_LATENCY_MS // 2000
    channels = mix.shape[1]
    hops, out = mix[: len(mix) // hop * hop].reshape(-1, hop, channels), np.empty((sources, hop, channels), np.float32)
    images = tiles.full(0, tiles.bands(size // 2 + 1), sources, channels, 2)
    _each_hop(SlidingTransform.of(size, hop, channels, sources), hops, images, np.arange(sources), out)
    return out


@kernel
def _each_hop(
    transform: SlidingTransform, hops: np.ndarray, images: np.ndarray, owners: np.ndarray, out: np.ndarray
) -> None:
    for index in range(len(hops)):
        slide(transform, hops[index], index + 1)
        analyse(transform)
        synthesise(transform, images, owners, out)
