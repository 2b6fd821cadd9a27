"""Spatial covariances of every bin at once: packed Hermitian ``(bands, classes, D, D, WIDTH)``."""

import numpy as np

from rtbss.kernels import hermitian, tiles
from rtbss.kernels.cores import share_rows
from rtbss.kernels.hermitian import TINY
from rtbss.kernels.jit import inline, kernel
from rtbss.kernels.lanes import View, lanes, scratch, spread

ROUNDING = 1e-5


def identity(size: int) -> np.ndarray:
    """An identity matrix that broadcasts against covariances."""
    return np.eye(size, dtype=np.float32)[:, :, None]


def trace(covariance: np.ndarray) -> np.ndarray:
    """``(bands, classes, WIDTH)``."""
    return np.einsum("bkiil->bkl", covariance)


def normalised(covariance: np.ndarray, loading: float) -> np.ndarray:
    """Scaled to unit trace, with `loading` of it spread evenly. A zero matrix becomes a multiple of the identity."""
    out = tiles.copy(covariance)
    _normalise(out, float(loading))
    return out


def past_rounding(covariance: np.ndarray) -> np.ndarray:
    """With enough added to the diagonal that a whitening cannot magnify its rounding into something indefinite."""
    return covariance * (1 + ROUNDING * identity(covariance.shape[2]))


def invert(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inverses, and the log2 of the determinants ``(bands, classes, WIDTH)``."""
    inverse, log_determinant = tiles.copy(covariance), tiles.empty(*covariance.shape[:2])
    _invert(inverse, log_determinant)
    return inverse, log_determinant


def congruence(matrix: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """``matrix covariance matrixᴴ``, for complex `matrix` ``(bands, rows, D, 2, WIDTH)``."""
    out = tiles.empty(*covariance.shape[:2], matrix.shape[1], matrix.shape[1])
    _congruence(matrix, covariance, out)
    return out


def scatter(spectra: np.ndarray, weights: np.ndarray, squared: bool = False) -> np.ndarray:
    """``Σ weight y yᴴ / ‖y‖²`` over the frames, for `weights` ``(bands, frames, classes, WIDTH)``.

    Weights that are `squared` first leave out the points that several classes share.
    """
    out = tiles.full(0, len(spectra), weights.shape[2], spectra.shape[2], spectra.shape[2])
    share_rows(len(spectra), _scatter, spectra, weights, squared, out)
    return out


def power(spectra: np.ndarray) -> np.ndarray:
    """``‖y‖²``, as ``(bands, frames, 1, WIDTH)``."""
    out = tiles.empty(*spectra.shape[:2], 1)
    share_rows(len(spectra), _power, spectra, out)
    return out


def shares(spectra: np.ndarray) -> np.ndarray:
    """Each channel's part of the power, ``(bands, frames, channels, WIDTH)``."""
    parts = power(spectra.reshape(len(spectra), -1, 1, 2, tiles.WIDTH)).reshape(*spectra.shape[:3], tiles.WIDTH)
    parts += 1e-12
    parts /= parts.sum(axis=2, keepdims=True)
    return parts


def channel_powers(matrices: np.ndarray) -> np.ndarray:
    """``(D,)``: the diagonal, summed over all bins and classes."""
    return np.einsum("bkiil->i", matrices)


def completed(matrices: np.ndarray, channel: int, mixture: np.ndarray) -> np.ndarray:
    """Complex `matrices` ``(..., D, D)`` with all that they say of a channel replaced by what the `mixture` says.

    The channel is then its prediction from the others, and a rest of the size that the mixture leaves.
    """
    size = mixture.shape[-1]
    others = np.delete(np.arange(size), channel)
    inverse = np.linalg.pinv(mixture[..., others[:, None], others], 1e-6, hermitian=True)
    prediction = np.broadcast_to(np.eye(size, dtype=complex), mixture.shape).copy()
    prediction[..., channel, channel] = 0
    prediction[..., channel, others] = np.einsum("...j,...jk->...k", mixture[..., channel, others], inverse)
    rest = (mixture - prediction @ mixture @ prediction.conj().mT)[..., channel, channel].real
    level = np.einsum("...ij,...ji", inverse, matrices[..., others[:, None], others]).real / len(others)
    out = prediction @ matrices @ prediction.conj().mT
    out[..., channel, channel] += np.maximum(rest * level, 0)
    return out.astype(matrices.dtype)


@inline
def sandwich(rows: View, matrix: View, spare: View, out: View) -> None:
    """``out[i, j] = rows[i]ᴴ matrix rows[j]``. `spare` is a vector."""
    for j in range(rows.shape[0]):
        hermitian.apply(matrix, rows[j], spare)
        for i in range(j, rows.shape[0]):
            real, imag = spread(0), spread(0)
            for n in range(rows.shape[1]):
                real += rows[i, n, 0] * spare[n, 0] + rows[i, n, 1] * spare[n, 1]
                imag += rows[i, n, 0] * spare[n, 1] - rows[i, n, 1] * spare[n, 0]
            out[j, i] = imag
            out[i, j] = real


@kernel
def _congruence(matrix_: np.ndarray, covariance_: np.ndarray, out_: np.ndarray) -> None:
    matrix, covariance, out = lanes(matrix_), lanes(covariance_), lanes(out_)
    conjugate, spare = scratch(matrix[0].shape), scratch((matrix.shape[2], 2))
    for band in range(out.shape[0]):
        for i in range(matrix.shape[1]):
            for j in range(matrix.shape[2]):
                conjugate[i, j, 0], conjugate[i, j, 1] = matrix[band, i, j, 0], -matrix[band, i, j, 1]
        for k in range(out.shape[1]):
            sandwich(conjugate, covariance[band, k], spare, out[band, k])


@kernel
def _normalise(matrices_: np.ndarray, loading: float) -> None:
    matrices, size = lanes(matrices_), matrices_.shape[2]
    for band in range(matrices.shape[0]):
        for k in range(matrices.shape[1]):
            matrix = matrices[band, k]
            total = hermitian.trace(matrix)
            for i in range(size):
                matrix[i, i] += (loading * total + TINY) / size
            hermitian.scale(1 / ((1 + loading) * total + TINY), matrix, matrix)


@kernel
def _invert(matrices_: np.ndarray, log_determinant_: np.ndarray) -> None:
    matrices, log_determinant = lanes(matrices_), lanes(log_determinant_)
    spare = scratch((matrices.shape[2], 2))
    for band in range(matrices.shape[0]):
        for k in range(matrices.shape[1]):
            log_determinant[band, k] = hermitian.invert(matrices[band, k], spare)


@kernel
def _scatter(
    start: int, stop: int, spectra_: np.ndarray, weights_: np.ndarray, squared: bool, out_: np.ndarray
) -> None:
    spectra, weights, out = lanes(spectra_), lanes(weights_), lanes(out_)
    point = scratch((spectra.shape[2], spectra.shape[2]))
    for band in range(start, stop):
        for frame in range(spectra.shape[1]):
            hermitian.outer(spectra[band, frame], point)
            to_unit = 1 / (hermitian.trace(point) + TINY)
            for k in range(out.shape[1]):
                weight = weights[band, frame, k]
                hermitian.add((weight * weight if squared else weight) * to_unit, point, out[band, k])


@kernel
def _power(start: int, stop: int, spectra_: np.ndarray, out_: np.ndarray) -> None:
    spectra, out = lanes(spectra_), lanes(out_)
    for band in range(start, stop):
        for frame in range(spectra.shape[1]):
            out[band, frame, 0] = hermitian.energy(spectra[band, frame])
