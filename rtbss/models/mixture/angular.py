"""Passes over weighted points with the densities of directions. Few points are onsets, so most tiles are skipped.

In a room a direction is only a hint, so its density is the D-th root of an angular Gaussian's: 1 for diffuse sound.
"""

from typing import NamedTuple

import numpy as np

from rtbss.kernels import hermitian, tiles
from rtbss.kernels.cores import share_rows
from rtbss.kernels.hermitian import TINY
from rtbss.kernels.jit import inline, kernel
from rtbss.kernels.lanes import View, lanes, log2, maximum, scratch, spread, total

SLIGHT = 0.1  # a tile's total weight, under which it is skipped


class Points(NamedTuple):
    """`spectra`, and what each point says about a direction, ``(bands, frames, 1, WIDTH)``."""

    spectra: np.ndarray
    weights: np.ndarray


def bits(points: Points, forms: np.ndarray) -> np.ndarray:
    """``(frames, directions)``: the log2 odds for each of these `Directions.forms`, against diffuse sound."""
    out = np.zeros((points.spectra.shape[1], forms.shape[1]), np.float32)
    share_rows(len(out), _bits, points, forms, out)
    return out


def scatter(points: Points, forms: np.ndarray, odds: np.ndarray) -> np.ndarray:
    """Of each direction's share of the unit vectors, given its prior `odds` in each frame against diffuse sound."""
    out = tiles.full(0, *forms.shape[:-1])
    share_rows(len(out), _scatter, points, forms, np.ascontiguousarray(odds, np.float32), out)
    return out


def unexplained(points: Points, forms: np.ndarray) -> np.ndarray:
    """The weights, times the odds of diffuse sound against the average class."""
    out = tiles.empty(*points.weights.shape[:-1])
    share_rows(len(out), _unexplained, points, forms, out)
    return out


@inline
def _unit(vector: View, out: View) -> None:
    """``x xᴴ`` of the unit vector."""
    hermitian.outer(vector, out)
    hermitian.scale(1 / (hermitian.trace(out) + TINY), out, out)


@inline
def _density(form: View, unit: View) -> View:
    return 1 / maximum(hermitian.inner(form, unit), 1e-3)


@kernel
def _bits(start: int, stop: int, points: Points, forms_: np.ndarray, out: np.ndarray) -> None:
    spectra, weights, forms = lanes(points.spectra), lanes(points.weights), lanes(forms_)
    unit = scratch((spectra.shape[2], spectra.shape[2]))
    for band in range(spectra.shape[0]):
        for frame in range(start, stop):
            weight = weights[band, frame, 0]
            if total(weight) >= SLIGHT:
                _unit(spectra[band, frame], unit)
                for k in range(forms.shape[1]):  # half of the points may belong to someone else
                    out[frame, k] += total(weight * log2(0.5 + 0.5 * _density(forms[band, k], unit)))


@kernel
def _scatter(start: int, stop: int, points: Points, forms_: np.ndarray, odds: np.ndarray, out_: np.ndarray) -> None:
    spectra, weights, forms, out = lanes(points.spectra), lanes(points.weights), lanes(forms_), lanes(out_)
    unit, share = scratch((spectra.shape[2], spectra.shape[2])), scratch(forms.shape[1])
    for band in range(start, stop):
        for frame in range(spectra.shape[1]):
            weight, everyone = weights[band, frame, 0], spread(1)
            if total(weight) < SLIGHT:
                continue
            _unit(spectra[band, frame], unit)
            for k in range(forms.shape[1]):
                if odds[frame, k]:
                    share[k] = odds[frame, k] * _density(forms[band, k], unit)
                    everyone += share[k]
            weight /= everyone
            for k in range(forms.shape[1]):
                if odds[frame, k]:
                    hermitian.add(weight * share[k], unit, out[band, k])


@kernel
def _unexplained(start: int, stop: int, points: Points, forms_: np.ndarray, out_: np.ndarray) -> None:
    spectra, weights, forms, out = lanes(points.spectra), lanes(points.weights), lanes(forms_), lanes(out_)
    unit = scratch((spectra.shape[2], spectra.shape[2]))
    for band in range(start, stop):
        for frame in range(spectra.shape[1]):
            weight, everyone = weights[band, frame, 0], spread(1)
            out[band, frame, 0] = 0
            if total(weight) >= SLIGHT:
                _unit(spectra[band, frame], unit)
                for k in range(forms.shape[1]):
                    density = _density(forms[band, k], unit)
                    everyone += density * density
                out[band, frame, 0] = (forms.shape[1] + 1) * weight / everyone
