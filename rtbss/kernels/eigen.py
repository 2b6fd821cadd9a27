"""Eigenvectors of every bin's covariances at once, by one-sided Jacobi rotations."""

import numpy as np

from rtbss.kernels import hermitian, tiles
from rtbss.kernels.cores import share_rows
from rtbss.kernels.hermitian import LOADING, TINY
from rtbss.kernels.jit import inline, kernel
from rtbss.kernels.lanes import View, if_greater, lanes, maximum, scratch, spread, sqrt

_WORKING_TRACE = 1e4  # keeps the fourth powers of both large and small values inside float32


def eigen(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Falling eigenvalues ``(bands, classes, D, WIDTH)`` and their vectors ``(bands, classes, D, D, 2, WIDTH)``."""
    values, vectors = tiles.empty(*covariance.shape[:3]), tiles.empty(*covariance.shape[:4], 2)
    size = covariance.shape[2]
    sweeps = 2 if size == 2 else 2 * size.bit_length()
    share_rows(len(covariance), _eigen, covariance, sweeps, values, vectors)
    return values, vectors


def compose(values: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """The covariances with these eigenvalues and vectors."""
    out = tiles.full(0, *vectors.shape[:4])
    _compose(tiles.copy(values), vectors, out)
    return out


@inline
def _rotate(p: View, q: View) -> None:
    """Make two columns orthogonal, and put the longer one first."""
    real, imag = spread(0), spread(0)
    for n in range(p.shape[0]):
        real += p[n, 0] * q[n, 0] + p[n, 1] * q[n, 1]
        imag += p[n, 0] * q[n, 1] - p[n, 1] * q[n, 0]
    gap, coupling = hermitian.energy(q) - hermitian.energy(p), real * real + imag * imag
    step = if_greater(gap, 0, 2, -2) / (maximum(gap, -gap) + sqrt(gap * gap + 4 * coupling) + TINY)
    cosine, real, imag = 1 / sqrt(1 + step * coupling * step), step * real, step * imag
    for n in range(p.shape[0]):
        first = p[n, 0] - real * q[n, 0] - imag * q[n, 1], p[n, 1] - real * q[n, 1] + imag * q[n, 0]
        second = q[n, 0] + real * p[n, 0] - imag * p[n, 1], q[n, 1] + real * p[n, 1] + imag * p[n, 0]
        for part in range(2):
            p[n, part] = cosine * if_greater(gap, 0, second[part], first[part])
            q[n, part] = cosine * if_greater(gap, 0, first[part], second[part])


@kernel
def _eigen(
    start: int, stop: int, matrices_: np.ndarray, sweeps: int, values_: np.ndarray, vectors_: np.ndarray
) -> None:
    matrices, values, vectors = lanes(matrices_), lanes(values_), lanes(vectors_)
    size = matrices.shape[2]
    for band in range(start, stop):
        for k in range(matrices.shape[1]):
            columns, unit = vectors[band, k], (hermitian.trace(matrices[band, k]) + TINY) / _WORKING_TRACE
            for i in range(size):
                hermitian.column(matrices[band, k], i, columns[i])
                hermitian.scale(1 / unit, columns[i], columns[i])
                columns[i, i, 0] += LOADING * _WORKING_TRACE  # a null vector needs some length to keep its direction
            for _ in range(sweeps):
                for i in range(size):
                    for j in range(i + 1, size):
                        _rotate(columns[i], columns[j])
            for i in range(size):
                length = sqrt(hermitian.energy(columns[i]) + TINY)
                hermitian.scale(1 / length, columns[i], columns[i])
                values[band, k, i] = maximum(length - LOADING * _WORKING_TRACE, 0) * unit


@kernel
def _compose(values_: np.ndarray, vectors_: np.ndarray, out_: np.ndarray) -> None:
    values, vectors, out = lanes(values_), lanes(vectors_), lanes(out_)
    term = scratch(out[0, 0].shape)
    for band in range(out.shape[0]):
        for k in range(out.shape[1]):
            for i in range(out.shape[2]):
                hermitian.outer(vectors[band, k, i], term)
                hermitian.add(values[band, k, i], term, out[band, k])
