"""Random matrices, and points drawn from the models."""

import numpy as np

from rtbss.kernels import hermitian, tiles

BINS = 2 * tiles.WIDTH


def complex_normal(rng, *shape):
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / np.sqrt(2)


def covariances(rng, classes, size, spread=0.1):
    """``(BINS, classes, size, size)`` of unit trace, each near a line."""
    line = complex_normal(rng, BINS, classes, size, 1)
    line /= np.linalg.norm(line, axis=2, keepdims=True)
    return (line @ line.conj().mT + spread * np.eye(size) / size) / (1 + spread)


def mixture_points(rng, matrices, frames):
    """Points ``(BINS, frames, size)`` of random loudness, each from one class, and those classes."""
    labels = rng.integers(matrices.shape[1], size=(BINS, frames))
    roots = np.linalg.cholesky(matrices)[np.arange(BINS)[:, None], labels]
    points = (roots @ complex_normal(rng, BINS, frames, matrices.shape[2], 1))[..., 0]
    return points * rng.lognormal(size=(BINS, frames, 1)), labels


def tiled(values):
    return tiles.tile(np.stack([values.real, values.imag], axis=-1))


def untiled(values):
    return tiles.untile(values) @ np.array([1, 1j])


def from_matrices(matrices):
    return tiles.tile(hermitian.pack(matrices))


def to_matrices(packed):
    return hermitian.unpack(tiles.untile(packed))
