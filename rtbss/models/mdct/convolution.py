"""Long filters, applied by overlap-save."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import scipy.fft

from rtbss.kernels.jit import kernel

BLOCK_TAPS = 3  # a block's length in filter lengths: more wastes less on overlap, but leaves the cache
LANES = 4  # scipy transforms this many rows at once, in less time than two alone


@dataclass(frozen=True)
class Blocks:
    """Transforms of this `length`, which overlap enough for filters of this many `taps`."""

    length: int
    taps: int

    @classmethod
    def of(cls, taps: int, samples: int) -> "Blocks":
        """For results of `samples`: one block, or a multiple of `LANES`."""
        count = samples / (BLOCK_TAPS * max(taps, 256))
        count = 1 if count <= 1 else LANES * max(round(count / LANES), 1)
        return cls(2 * scipy.fft.next_fast_len((-(-samples // count) + taps) // 2, real=True), taps)

    @property
    def step(self) -> int:
        return self.length - self.taps + 1

    def spectra(self, filters: np.ndarray) -> np.ndarray:
        return scipy.fft.rfft(filters.astype(np.float32, order="C", copy=False), self.length)

    def split(self, signals: np.ndarray, first: int, samples: int, blank: int = 0) -> np.ndarray:
        """Spectra ``(rows, blocks, bins)`` for `samples` results, from sample `first` on. Each block starts `blank`."""
        count = -(-samples // self.step)
        blocks = np.empty((_quick_rows(len(signals), count), count, self.length), np.float32)
        _gather(np.ascontiguousarray(signals), first, self.step, blank, blocks)
        return scipy.fft.rfft(blocks)[: len(signals)]

    def join(self, spectra: np.ndarray, first: int, out: np.ndarray) -> None:
        """Fill `out` with the blocks' samples from `first` on."""
        blocks = scipy.fft.irfft(spectra)
        for block, begin in enumerate(range(0, out.shape[1], self.step)):
            part = out[:, begin : begin + self.step]
            part[:] = blocks[: len(out), block, first : first + part.shape[1]]


@dataclass(frozen=True)
class Convolver:
    """Filters ``(inputs, outputs, taps)``, held as spectra."""

    spectra: np.ndarray
    blocks: Blocks

    @classmethod
    def of(cls, filters: np.ndarray, samples: int, spare_taps: int = 0) -> "Convolver":
        """Sized for outputs of `samples`, and for a `followed_by` that adds up to `spare_taps`."""
        blocks = Blocks.of(filters.shape[-1] + spare_taps, samples)
        return cls(blocks.spectra(filters), blocks)

    @property
    def taps(self) -> int:
        return self.blocks.taps

    def followed_by(self, equaliser: np.ndarray) -> "Convolver":
        """With one more short filter on every output."""
        return Convolver(self.spectra * self.blocks.spectra(equaliser), self.blocks)

    def apply(self, signals: np.ndarray, start: int = 0) -> np.ndarray:
        """The outputs from sample `start` to the end of `signals`."""
        out = np.empty((self.spectra.shape[1], signals.shape[1] - start), np.float32)
        self._filter(signals, start, out, self.taps - 1, lambda given: _mix(self.spectra, given, False))
        return out

    def apply_each(self, signals: np.ndarray, start: int = 0) -> np.ndarray:
        """The terms that `apply` adds up, ``(inputs, outputs, samples)``."""

        def terms(given: np.ndarray) -> np.ndarray:
            return (self.spectra[:, :, None] * given[:, None]).reshape(-1, *given.shape[1:])

        out = np.empty((*self.spectra.shape[:2], signals.shape[1] - start), np.float32)
        self._filter(signals, start, out.reshape(-1, out.shape[2]), self.taps - 1, terms)
        return out

    def adjoint(self, outputs: np.ndarray, start: int = 0) -> np.ndarray:
        """The transpose of `apply`."""
        out = np.empty((len(self.spectra), outputs.shape[1] + start), np.float32)
        self._filter(outputs, -start, out, 0, lambda given: _mix(self.spectra, given, True))
        return out

    def _filter(
        self, signals: np.ndarray, start: int, out: np.ndarray, past: int, mix: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        """A few blocks at a time, as fresh memory for them all would cost as much as their transforms."""
        blocks, stride = self.blocks, LANES * self.blocks.step
        for begin in range(0, out.shape[1], stride):
            part = out[:, begin : begin + stride]
            blocks.join(mix(blocks.split(signals, start + begin - past, part.shape[1])), past, part)


class Excitation:
    """One signal, heard from sample `start` on, as a linear map from its responses ``(channels, taps)``."""

    def __init__(self, signal: np.ndarray, taps: int, start: int = 0) -> None:
        self._samples = len(signal) - start
        self._blocks = Blocks.of(taps, self._samples)
        self._spectra = self._blocks.split(signal[None], start - taps + 1, self._samples)

    def apply(self, response: np.ndarray) -> np.ndarray:
        out = np.empty((len(response), self._samples), np.float32)
        self._blocks.join(self._blocks.spectra(response)[:, None] * self._spectra, self._blocks.taps - 1, out)
        return out

    def adjoint(self, outputs: np.ndarray) -> np.ndarray:
        taps = self._blocks.taps
        heard = self._blocks.split(outputs, 1 - taps, self._samples, blank=taps - 1)
        heard *= self._spectra.conj()
        return scipy.fft.irfft(heard.sum(axis=1))[:, :taps]


def images(sources: np.ndarray, filters: np.ndarray, start: int = 0) -> Iterator[np.ndarray]:
    """`Convolver.apply_each`, in the memory of one source."""
    for source, response in zip(sources, filters, strict=True):
        yield Excitation(source, filters.shape[2], start).apply(response)


def _quick_rows(rows: int, blocks: int) -> int:
    return rows + -rows % LANES if blocks == 1 else rows


def _mix(spectra: np.ndarray, given: np.ndarray, adjoint: bool) -> np.ndarray:
    _, count, bins = given.shape
    mixed = np.zeros((_quick_rows(spectra.shape[0 if adjoint else 1], count), count, bins), np.complex64)
    _add_products(spectra.view(np.float32), given.view(np.float32), adjoint, mixed.view(np.float32))
    return mixed


@kernel
def _gather(signals: np.ndarray, first: int, step: int, blank: int, blocks: np.ndarray) -> None:
    """Overlapping `blocks` of `signals`, and zeros wherever those do not reach."""
    rows, count, length = blocks.shape
    for row in range(rows):
        for index in range(count):
            block, begin = blocks[row, index], first + index * step
            low, high = max(blank, -begin), min(length, signals.shape[1] - begin)
            for n in range(length):
                block[n] = 0
            if row < len(signals) and low < high:
                kept, target = signals[row, begin + low :], block[low:high]
                for n in range(len(target)):
                    target[n] = kept[n]


@kernel
def _add_products(spectra: np.ndarray, blocks: np.ndarray, adjoint: bool, mixed: np.ndarray) -> None:
    """All are complex, with their parts interleaved."""
    sign = np.float32(-1 if adjoint else 1)
    for block in range(blocks.shape[1]):
        for j in range(spectra.shape[0]):
            for i in range(spectra.shape[1]):
                response, given = spectra[j, i], blocks[i if adjoint else j, block]
                total = mixed[j if adjoint else i, block]
                for k in range(len(total) // 2):
                    real, imaginary = response[2 * k], sign * response[2 * k + 1]
                    total[2 * k] += real * given[2 * k] - imaginary * given[2 * k + 1]
                    total[2 * k + 1] += real * given[2 * k + 1] + imaginary * given[2 * k]
