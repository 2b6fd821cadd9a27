"""Stems that are made from spectra only when they are read, and only where their sources sound."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rtbss.kernels.cores import share_rows
from rtbss.signal.channels import Channels
from rtbss.transforms.stft import Stft

_BATCH_SAMPLES, _LEAST_HOPS = 1 << 16, 6  # made at once: few enough to stay in cache, and each batch repeats a frame


class Images(NamedTuple):
    """``of(source, frames)`` gives its spectra at the microphones, which are zero unless it is `sounding` there."""

    of: Callable[[int, slice], np.ndarray]
    sounding: np.ndarray

    @classmethod
    def masked(cls, spectra: np.ndarray, shares: np.ndarray, audible: np.ndarray | bool = True) -> "Images":
        """Each `audible` point goes whole to the source with the largest of its `shares`."""
        likeliest, masks = shares.max(axis=2), []
        for source in range(shares.shape[2]):
            masks.append(audible & (shares[:, :, source] == likeliest))
            audible = audible & ~masks[-1]

        def image(source: int, frames: slice) -> np.ndarray:
            return spectra[:, frames] * masks[source][:, frames, None, None].astype(np.float32)

        return cls(image, np.column_stack([mask.any(axis=0).any(axis=1) for mask in masks]))


@dataclass(frozen=True)
class Synthesis:
    """`Signals` of this `shape`, to which each source adds on its stem. A talker who moves is two sources on one."""

    images: Images
    stems: list[int]
    stft: Stft
    channels: Channels
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, index: tuple[slice, slice]) -> np.ndarray:
        first, last, _ = index[1].indices(self.shape[1])
        out, hop = np.zeros((self.shape[0], last - first, self.shape[2]), self.dtype), self.stft.hop
        step = hop * max(_BATCH_SAMPLES // (hop * self.shape[2]), _LEAST_HOPS)

        def make(start: int, stop: int) -> None:
            for begin in range(first + start * step, first + stop * step, step):
                for source, stem in enumerate(self.stems):
                    self._add(source, begin, out[stem, begin - first : begin - first + step])

        share_rows(-(-(last - first) // step), make)
        return out[index[0]]

    def _add(self, source: int, start: int, out: np.ndarray) -> None:
        """Add the source from sample `start` on."""
        hop, reach = self.stft.hop, self.stft.size // 2
        frames = self.stft.frames_over(start, start + len(out))
        sounding = frames.start + np.flatnonzero(self.images.sounding[frames, source])
        if not len(sounding):
            return
        begin, end = max(sounding[0] * hop - reach, start), min(sounding[-1] * hop + reach, start + len(out))
        frames = self.stft.frames_over(begin, end)
        audio = self.stft.synthesise(self.images.of(source, frames), end - frames.start * hop)
        self.channels.add_expanded(audio[begin - frames.start * hop :], out[begin - start : end - start])
