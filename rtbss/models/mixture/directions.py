"""What a source keeps across all frequencies: its delay and level at each microphone."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.fft

from rtbss.kernels import hermitian, tiles
from rtbss.kernels.cores import share_rows
from rtbss.kernels.hermitian import TINY
from rtbss.kernels.jit import kernel
from rtbss.kernels.lanes import lanes, scratch, sqrt
from rtbss.models.mixture.e_step import Classes
from rtbss.transforms.grid import Grid

LAG_STEPS = 8  # per period of the highest frequency, when a delay is read off a correlation
LEAST_SPREAD = 1e-5  # keeps a direction invertible on a channel that it has never been heard on
_PROBE_HZ = np.linspace(300, 6000, 48) + 40 * np.sin(np.arange(48) ** 2)  # uneven, so that no delay aliases


@dataclass(frozen=True)
class Directions:
    """One direction per source, without any geometry.

    Attributes:
        delays: ``(sources, channels)``, in seconds.
        coherence: Complex ``(sources, channels, channels)``, the covariance once the delays are undone.
        panned: The sources were mixed by gains alone, so this is exactly their covariance in every bin.
    """

    delays: np.ndarray
    coherence: np.ndarray
    panned: bool = False

    def __len__(self) -> int:
        return len(self.delays)

    def __getitem__(self, chosen: Sequence[int] | np.ndarray | slice) -> "Directions":
        index = chosen if isinstance(chosen, slice) else np.asarray(chosen, int)
        return Directions(self.delays[index], self.coherence[index], self.panned)

    def __add__(self, other: "Directions") -> "Directions":
        delays, coherence = (
            np.concatenate([self.delays, other.delays]),
            np.concatenate([self.coherence, other.coherence]),
        )
        return Directions(delays, coherence, self.panned or other.panned)

    @classmethod
    def none(cls, channels: int) -> "Directions":
        return cls(np.zeros((0, channels)), np.zeros((0, channels, channels), np.complex64))

    @classmethod
    def diffuse(cls, channels: int) -> "Directions":
        """One, for sound from everywhere."""
        return cls(np.zeros((1, channels)), np.eye(channels, dtype=np.complex64)[None] / channels)

    @classmethod
    def along(cls, delays: np.ndarray, gains: np.ndarray, spread: float, panned: bool = False) -> "Directions":
        """Sources with these unit vectors of real `gains`, and `spread` of their power in all directions."""
        coherence = gains[:, :, None] * gains[:, None, :] + spread * np.eye(gains.shape[1]) / gains.shape[1]
        return cls(delays, (coherence / (1 + spread)).astype(np.complex64), panned)

    @classmethod
    def fit(cls, scatter: np.ndarray, grid: Grid, spread: float) -> "Directions":
        """The directions that best explain each class's `scatter` in all bins."""
        sources, channels = scatter.shape[1:3]
        loudest = np.einsum("bkiil->ki", scatter).argmax(axis=1)[:, None]
        source, channel = np.arange(sources)[:, None], np.arange(channels)
        lower, upper = np.maximum(channel, loudest), np.minimum(channel, loudest)
        imaginary = scatter[:, source, upper, lower] * np.sign(channel - loudest).astype(np.float32)[..., None]
        cross_spectra = (scatter[:, source, lower, upper] + 1j * imaginary).transpose(1, 2, 0, 3)
        delays, _ = strongest_lags(cross_spectra.reshape(sources, channels, -1), grid)
        undone = tiles.copy(scatter)
        _delay(undone, _tiled_phases(-delays, grid))
        coherence = hermitian.unpack(undone.sum(axis=0).sum(axis=-1))
        even = np.eye(channels, dtype=np.float32) / channels
        coherence = (coherence + even) / (1 + np.einsum("kii->k", coherence).real)[:, None, None]
        return cls(delays, (coherence + spread * even) / (1 + spread))

    def covariance(self, grid: Grid) -> np.ndarray:
        """The spatial covariance that each direction predicts in every bin."""
        return self._steered(self.coherence, grid)

    def forms(self, grid: Grid) -> np.ndarray:
        """The inverses of those, scaled to a determinant of 1. A unit vector's density is ``1 / (xᴴ form x)``."""
        size = np.exp(np.linalg.slogdet(self.coherence)[1] / self.delays.shape[1])
        return self._steered(np.linalg.inv(self.coherence) * size[:, None, None], grid)

    def classes(self, grid: Grid) -> Classes:
        return Classes(self.forms(grid), tiles.full(0, grid.bands, len(self)), slope=1, angular=True)

    def likeness(self, other: "Directions") -> np.ndarray:
        """``(len(self), len(other))``: 1 for the same direction, and about 0 for unrelated ones."""
        return _likeness(self._steering, other._steering)

    def likeness_to(self, index: int) -> np.ndarray:
        """The likeness of each to one of them."""
        return _likeness(self._steering, self._steering[:, [index]])[:, 0]

    def mixed(self, matrix: np.ndarray) -> "Directions":
        """As heard on other channels, each of which is one of these times a gain in its row of `matrix`."""
        coherence = matrix @ self.coherence @ matrix.T
        coherence /= np.einsum("kii->k", coherence).real[:, None, None] + 1e-30
        lacking = np.maximum(LEAST_SPREAD - np.linalg.eigvalsh(coherence)[:, :1, None], 0)
        coherence += lacking * np.eye(len(matrix))
        return Directions(self.delays[:, np.abs(matrix).argmax(axis=1)], coherence.astype(np.complex64), self.panned)

    def order(self) -> np.ndarray:
        """Sources from the first microphone's side to the last's."""
        place = np.einsum("kii,i->k", self.coherence.real, np.arange(self.delays.shape[1]))
        return np.lexsort([place, self.delays[:, 0] - self.delays[:, -1], self.delays.argmin(axis=1)])

    @cached_property
    def _steering(self) -> np.ndarray:
        angle = (-2 * np.pi * _PROBE_HZ[:, None, None] * self.delays).astype(np.float32)
        return (np.cos(angle) + 1j * np.sin(angle)) * np.linalg.eigh(self.coherence)[1][:, :, -1]

    def _steered(self, matrices: np.ndarray, grid: Grid) -> np.ndarray:
        steered = tiles.full(hermitian.pack(matrices)[..., None], grid.bands, *matrices.shape)
        _delay(steered, _tiled_phases(self.delays, grid))
        return steered


def soften_levels(spectra: np.ndarray) -> np.ndarray:
    """The spectra that directions describe, in which the level differences between microphones are halved in dB.

    Otherwise all sources on the shadowed side of a head, or near one microphone, would look alike.
    """
    out = tiles.empty(*spectra.shape[:-1])
    share_rows(len(spectra), _soften, spectra, out)
    return out


@kernel
def _soften(start: int, stop: int, spectra_: np.ndarray, out_: np.ndarray) -> None:
    spectra, out = lanes(spectra_), lanes(out_)
    for band in range(start, stop):
        for frame in range(spectra.shape[1]):
            for channel in range(spectra.shape[2]):
                real, imag = spectra[band, frame, channel, 0], spectra[band, frame, channel, 1]
                gain = 1 / sqrt(sqrt(real * real + imag * imag + TINY))
                out[band, frame, channel, 0], out[band, frame, channel, 1] = gain * real, gain * imag


def strongest_lags(cross_spectra: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The delay in seconds at which each correlation peaks, and the signed peak. Bins are the last axis."""
    size = LAG_STEPS * cross_spectra.shape[-1]
    correlation = scipy.fft.irfft(cross_spectra, size, norm="forward")
    lag = np.abs(correlation).argmax(axis=-1)  # of either sign, as a microphone may be wired inverted
    peak = np.take_along_axis(correlation, lag[..., None], axis=-1)[..., 0] / 2
    return ((lag + size // 2) % size - size // 2) / (size * grid.bin_hz), peak


def _likeness(steering: np.ndarray, other: np.ndarray) -> np.ndarray:
    overlap, channels = np.abs(steering @ other.conj().mT) ** 2, steering.shape[2]
    return (channels * overlap.mean(axis=0) - 1) / (channels - 1)


def _tiled_phases(delays: np.ndarray, grid: Grid) -> np.ndarray:
    """``(bands, sources, channels, 2, WIDTH)``."""
    frequencies = grid.frequencies.astype(np.float32).reshape(grid.bands, 1, 1, tiles.WIDTH)
    angle, phases = (
        frequencies * (-2 * np.pi * delays[..., None]).astype(np.float32),
        tiles.empty(grid.bands, *delays.shape, 2),
    )
    phases[:, :, :, 0], phases[:, :, :, 1] = np.cos(angle), np.sin(angle)
    return phases


@kernel
def _delay(matrices_: np.ndarray, phases_: np.ndarray) -> None:
    """Multiply entry (i, j) of each matrix by phase i and the conjugate of phase j."""
    matrices, phases = lanes(matrices_), lanes(phases_)
    turn = scratch((matrices.shape[2], matrices.shape[2]))
    for band in range(matrices.shape[0]):
        for k in range(matrices.shape[1]):
            matrix = matrices[band, k]
            hermitian.outer(phases[band, k], turn)
            for i in range(matrix.shape[0]):
                for j in range(i):
                    real, imag = matrix[i, j], matrix[j, i]
                    matrix[i, j] = real * turn[i, j] - imag * turn[j, i]
                    matrix[j, i] = real * turn[j, i] + imag * turn[i, j]
