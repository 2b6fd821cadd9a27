"""The linear map from the sources' MDCT coefficients to the microphones."""

from dataclasses import dataclass

import numpy as np
import scipy.fft

from rtbss.models.mdct.convolution import Convolver
from rtbss.transforms.mdct import imdct, mdct, sine_window


def autocorrelation(signals: np.ndarray, lags: int) -> np.ndarray:
    length = scipy.fft.next_fast_len(signals.shape[-1] + lags, real=True)
    return scipy.fft.irfft(np.abs(scipy.fft.rfft(signals, length)) ** 2, length)[..., :lags]


def atom_energy(filters: np.ndarray, size: int) -> np.ndarray:
    """``‖g‖²`` of each frequency's atom after each filter, ``(..., size)``, averaged over its phase."""
    lagged = autocorrelation(filters, 2 * size) * autocorrelation(sine_window(size), 2 * size) / size
    lagged[..., 1:size] -= lagged[..., :size:-1]  # the cosines are odd about lag `size`
    return np.maximum(scipy.fft.dct(lagged[..., :size], 3), 0).astype(np.float32)


@dataclass(frozen=True)
class Mixing:
    """Sources through `room`, heard from sample `start` on. `energy` is the room's `atom_energy`."""

    room: Convolver
    energy: np.ndarray
    start: int

    @classmethod
    def of(cls, filters: np.ndarray, size: int, start: int, heard: int) -> "Mixing":
        return cls(Convolver.of(filters, start + heard), atom_energy(filters, size), start)

    def apply(self, coefficients: np.ndarray) -> np.ndarray:
        return self.room.apply(imdct(coefficients), self.start)

    def adjoint(self, microphones: np.ndarray) -> np.ndarray:
        return mdct(self.room.adjoint(microphones, self.start), self.energy.shape[-1])
