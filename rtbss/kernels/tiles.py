"""The memory layout of everything that has a frequency axis.

A tiled array is float32 ``(bands, ..., WIDTH)``: bin f is lane ``f % WIDTH`` of band ``f // WIDTH``. A band's
data is contiguous, so it stays in cache and splits between cores, and the lanes fill vector registers.
"""

import ctypes
import math
from collections.abc import Sequence

import numpy as np

WIDTH = 32
_CACHE_LINE = 64


def empty(*shape: int) -> np.ndarray:
    """An unset ``(*shape, WIDTH)`` array that starts on a cache line."""
    size = math.prod(shape) * WIDTH
    memory = np.empty(size + _CACHE_LINE // 4, np.float32)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(memory.data)) % _CACHE_LINE // 4  # quicker than `.ctypes`
    return memory[start : start + size].reshape(*shape, WIDTH)


def full(value: float | np.ndarray, *shape: int) -> np.ndarray:
    """A ``(*shape, WIDTH)`` array filled with `value`."""
    array = empty(*shape)
    array[...] = value
    return array


def copy(array: np.ndarray) -> np.ndarray:
    """An aligned, contiguous float32 copy, as kernels need."""
    return full(array, *array.shape[:-1])


def joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """The bands of all, one after another."""
    return np.concatenate(arrays, out=empty(sum(map(len, arrays)), *arrays[0].shape[1:-1]))


def bands(bins: int) -> int:
    """How many bands hold `bins` bins."""
    return -(-bins // WIDTH)


def tile(array: np.ndarray) -> np.ndarray:
    """From ``(bins, ...)``. The last band is filled up with the last bin."""
    padding = np.repeat(array[-1:], -len(array) % WIDTH, axis=0)
    whole = np.concatenate([array, padding]).reshape(bands(len(array)), WIDTH, *array.shape[1:])
    return copy(np.moveaxis(whole, 1, -1))


def untile(tiled: np.ndarray) -> np.ndarray:
    """To ``(bands * WIDTH, ...)``."""
    return np.moveaxis(tiled, -1, 1).reshape(len(tiled) * WIDTH, *tiled.shape[1:-1])
