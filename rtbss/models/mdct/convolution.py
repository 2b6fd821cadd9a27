"""A matrix of long filters, applied by overlap-save."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.fft

from rtbss.kernels.jit import kernel

BLOCK_TAPS = 3  # a block's length in filter lengths: more wastes less on overlap, but leaves the cache
LANES = 4  # scipy transforms this many rows at once, in less time than two alone


@dataclass(frozen=True)
class Convolver:
    """Filters ``(inputs, outputs, taps)``, held as spectra."""

    spectra: np.ndarray
    taps: int

    @classmethod
    def of(cls, filters: np.ndarray, samples: int, spare_taps: int = 0) -> "Convolver":
        """Sized for outputs of `samples`, and for a `followed_by` that adds up to `spare_taps`."""
        taps = filters.shape[-1] + spare_taps
        blocks = -(-samples // (BLOCK_TAPS * max(taps, 256)))
        length = 2 * scipy.fft.next_fast_len((-(-samples // blocks) + taps) // 2, real=True)
        return cls(scipy.fft.rfft(filters.astype(np.float32, order="C"), length), taps)

    @property
    def length(self) -> int:
        return 2 * (self.spectra.shape[-1] - 1)

    def followed_by(self, equaliser: np.ndarray) -> "Convolver":
        """With one more short filter on every output."""
        return replace(self, spectra=self.spectra * scipy.fft.rfft(equaliser, self.length))

    def apply(self, signals: np.ndarray, start: int = 0) -> np.ndarray:
        """The outputs from sample `start` to the end of `signals`."""
        samples = signals.shape[1] - start
        blocks = self._transform(signals, start - self.taps + 1, samples)
        return self._join(self._mix(blocks, False), self.taps - 1, samples)[: self.spectra.shape[1]]

    def apply_each(self, signals: np.ndarray, start: int = 0) -> np.ndarray:
        """The terms that `apply` adds up, ``(inputs, outputs, samples)``."""
        samples = signals.shape[1] - start
        blocks = self._transform(signals, start - self.taps + 1, samples)
        terms = self.spectra[:, :, None] * blocks[: len(signals), None]
        return self._join(terms, self.taps - 1, samples)

    def adjoint(self, outputs: np.ndarray, start: int = 0) -> np.ndarray:
        """The transpose of `apply`."""
        samples = outputs.shape[1] + start
        blocks = self._transform(outputs, -start, samples)
        return self._join(self._mix(blocks, True), 0, samples)[: len(self.spectra)]

    def correlate(self, signals: np.ndarray, outputs: np.ndarray, start: int = 0) -> np.ndarray:
        """The transpose of `apply` as a map from the filters, of which it uses only the size."""
        first, samples = start - self.taps + 1, outputs.shape[1]
        given = self._transform(signals, first, samples)[: len(signals)]
        heard = self._transform(outputs, 1 - self.taps, samples, blank=self.taps - 1)[: len(outputs)]
        return scipy.fft.irfft((given.conj()[:, None] * heard).sum(axis=2))[..., : self.taps]

    def _mix(self, blocks: np.ndarray, adjoint: bool) -> np.ndarray:
        _, count, bins = blocks.shape
        mixed = np.zeros((_quick_rows(self.spectra.shape[0 if adjoint else 1], count), count, bins), np.complex64)
        _add_products(self.spectra, blocks, adjoint, mixed)
        return mixed

    def _transform(self, signals: np.ndarray, first: int, samples: int, blank: int = 0) -> np.ndarray:
        """Spectra of enough overlapping blocks for `samples` results, from sample `first` on."""
        step = self.length - self.taps + 1
        count = -(-samples // step)
        blocks = np.zeros((_quick_rows(len(signals), count), count, self.length), np.float32)
        for block, begin in enumerate(range(first, first + samples, step)):
            kept = signals[:, max(begin, 0) : max(begin + self.length, 0)]
            blocks[: len(signals), block, max(-begin, 0) :][:, : kept.shape[1]] = kept
        blocks[..., :blank] = 0
        return scipy.fft.rfft(blocks)

    def _join(self, blocks: np.ndarray, first: int, samples: int) -> np.ndarray:
        valid = scipy.fft.irfft(blocks, overwrite_x=True)[..., first : first + self.length - self.taps + 1]
        return valid.reshape(*valid.shape[:-2], -1)[..., :samples]


def _quick_rows(rows: int, blocks: int) -> int:
    return rows + -rows % LANES if blocks == 1 else rows


@kernel
def _add_products(spectra: np.ndarray, blocks: np.ndarray, adjoint: bool, mixed: np.ndarray) -> None:
    inputs, outputs, bins = spectra.shape
    for block in range(blocks.shape[1]):
        for j in range(inputs):
            for i in range(outputs):
                response = spectra[j, i].view(np.float32)
                given = blocks[i if adjoint else j, block].view(np.float32)
                total = mixed[j if adjoint else i, block].view(np.float32)
                sign = np.float32(-1 if adjoint else 1)
                for k in range(bins):
                    real, imaginary = response[2 * k], sign * response[2 * k + 1]
                    total[2 * k] += real * given[2 * k] - imaginary * given[2 * k + 1]
                    total[2 * k + 1] += real * given[2 * k + 1] + imaginary * given[2 * k]
