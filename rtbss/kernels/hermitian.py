"""Hermitian D x D matrices as D x D real numbers, and their algebra inside kernels.

Entry (i, j) with i > j keeps its real part at [i, j] and its imaginary part at [j, i]. A vector is
``[channel, real or imaginary]``.
"""

from functools import cache

import numpy as np

from rtbss.kernels.jit import inline
from rtbss.kernels.lanes import View, log2, maximum, spread

# Added to a diagonal, relative to the trace: about the least that float32 can still invert.
LOADING = 1e-6
TINY = 1e-18  # of a signal scaled to unit power; its square is still a normal float32


def pack(matrices: np.ndarray) -> np.ndarray:
    """From complex ``(..., D, D)``."""
    return np.where(_above(matrices.shape[-1]), -matrices.imag, matrices.real)


def unpack(packed: np.ndarray) -> np.ndarray:
    """To complex ``(..., D, D)``."""
    above = _above(packed.shape[-1])
    imaginary = packed * above
    return np.where(above, packed.mT, packed) + 1j * (imaginary.mT - imaginary)


@cache
def _above(size: int) -> np.ndarray:
    return ~np.tri(size, dtype=bool)


@inline
def trace(matrix: View) -> View:
    result = matrix[0, 0]
    for i in range(1, matrix.shape[0]):
        result += matrix[i, i]
    return result


@inline
def outer(vector: View, out: View) -> None:
    """``out = vector vectorᴴ``."""
    for i in range(out.shape[0]):
        real, imag = vector[i, 0], vector[i, 1]
        out[i, i] = real * real + imag * imag
        for j in range(i):
            out[i, j] = real * vector[j, 0] + imag * vector[j, 1]
            out[j, i] = imag * vector[j, 0] - real * vector[j, 1]


@inline
def inner(a: View, b: View) -> View:
    """``tr(a b)``."""
    diagonal, rest = spread(0), spread(0)
    for i in range(a.shape[0]):
        diagonal += a[i, i] * b[i, i]
        for j in range(i):
            rest += a[i, j] * b[i, j] + a[j, i] * b[j, i]
    return diagonal + 2 * rest


@inline
def scale(weight: View, matrix: View, out: View) -> None:
    """``out = weight * matrix``, for any two axes."""
    for i in range(out.shape[0] * out.shape[1]):
        out[0, i] = weight * matrix[0, i]


@inline
def add(weight: View, matrix: View, out: View) -> None:
    """``out += weight * matrix``, for any two axes."""
    for i in range(out.shape[0] * out.shape[1]):
        out[0, i] += weight * matrix[0, i]


@inline
def apply(matrix: View, vector: View, out: View) -> None:
    """``out = matrix vector``."""
    size = matrix.shape[0]
    for i in range(size):
        real, imag = matrix[i, i] * vector[i, 0], matrix[i, i] * vector[i, 1]
        for j in range(i):
            real += matrix[i, j] * vector[j, 0] - matrix[j, i] * vector[j, 1]
            imag += matrix[i, j] * vector[j, 1] + matrix[j, i] * vector[j, 0]
        for j in range(i + 1, size):
            real += matrix[j, i] * vector[j, 0] + matrix[i, j] * vector[j, 1]
            imag += matrix[j, i] * vector[j, 1] - matrix[i, j] * vector[j, 0]
        out[i, 0], out[i, 1] = real, imag


@inline
def column(matrix: View, k: int, out: View) -> None:
    """The k-th column, as a vector."""
    for i in range(k):
        out[i, 0], out[i, 1] = matrix[k, i], -matrix[i, k]
    out[k, 0], out[k, 1] = matrix[k, k], 0
    for i in range(k + 1, matrix.shape[0]):
        out[i, 0], out[i, 1] = matrix[i, k], matrix[k, i]


@inline
def invert(matrix: View, spare: View) -> View:
    """Invert a positive matrix in place, and return the log2 of its determinant. `spare` is a vector.

    Each sweep's pivot is a Schur complement, as in Cholesky's method, so rounding cannot compound.
    """
    size, floor, log_determinant = matrix.shape[0], LOADING * trace(matrix) + TINY, spread(0)
    for k in range(size):
        pivot = maximum(matrix[k, k], 0) + floor
        log_determinant += log2(pivot)
        corner = 1 / pivot
        column(matrix, k, spare)
        for i in range(size):
            if i != k:
                real, imag = corner * spare[i, 0], corner * spare[i, 1]
                matrix[i, i] -= real * spare[i, 0] + imag * spare[i, 1]
                for j in range(i):
                    if j != k:
                        matrix[i, j] -= real * spare[j, 0] + imag * spare[j, 1]
                        matrix[j, i] -= imag * spare[j, 0] - real * spare[j, 1]
                matrix[max(i, k), min(i, k)], matrix[min(i, k), max(i, k)] = real, imag if i > k else -imag
        matrix[k, k] = -corner
    scale(-1, matrix, matrix)
    return log_determinant


@inline
def energy(vector: View) -> View:
    """``vectorᴴ vector``."""
    result = spread(0)
    for i in range(vector.shape[0]):
        result += vector[i, 0] * vector[i, 0] + vector[i, 1] * vector[i, 1]
    return result


@inline
def multiply(matrix: View, vector: View, out: View) -> None:
    """``out = matrix vector``, for any complex ``[row, column, real or imaginary]`` matrix."""
    for i in range(matrix.shape[0]):
        real, imag = spread(0), spread(0)
        for j in range(matrix.shape[1]):
            real += matrix[i, j, 0] * vector[j, 0] - matrix[i, j, 1] * vector[j, 1]
            imag += matrix[i, j, 0] * vector[j, 1] + matrix[i, j, 1] * vector[j, 0]
        out[i, 0], out[i, 1] = real, imag
