"""Notices a voice from a new place within its first syllable."""

import numpy as np

from rtbss.signal.levels import OWN_MICROPHONE
from rtbss.sources.cells import CELL_FRAMES, Cells
from rtbss.sources.signatures import Signatures

# Each trial has its span of cells, the least lag at which its sound must last, and the evidence that it needs at the
# start of a stream and later, in standard deviations of chance. The shortest cannot tell a word from a knock.
TRIALS = (2, 1, 6.0, 60.0), (3, 2, 4.0, 12.0), (6, 2, 4.0, 12.0), (12, 2, 6.0, 15.0)
FAMILIAR = 0.3, 0.1  # how much of a known signature a newcomer may show, at the start and later
SETTLED_SECONDS = 20.0  # after the last arrival, when another has become rare
FULLEST = 50.0  # the most weight that a cell has, so that a knock in all bins cannot outvote the words around it
IN_BANDS = 0.5  # taken off what is familiar band by band, since among few dimensions much is so by chance
LASTS = 0.5  # of its peak power, which a voice keeps and a knock does not


def first_cell(cells: Cells, known: Signatures | None, since_arrival: float) -> int | None:
    """Where a newcomer began who sounds in the last of `cells`, if there is one."""
    doubt = min(since_arrival / SETTLED_SECONDS, 1)
    powers = np.sort(
        np.sum(cells.onsets.plain[:, CELL_FRAMES * (len(cells) - 1) :][:, :CELL_FRAMES] ** 2, (0, 1, 3, 4))
    )
    # So clear a place needs no time to prove itself.
    at_once = [(1, 0, 6.0, 6.0)] if powers[-1] > OWN_MICROPHONE * powers[-2] else []
    evened = np.minimum(FULLEST / (cells.weight.sum(axis=1, keepdims=True) + 1e-6), 1)
    for span, lag, *needed in (*at_once, *TRIALS):
        deviation, weight = cells.deviation[-span:] * evened[-span:, None], (cells.weight * evened)[-span:]
        if span > len(cells) or cells.power[-1] < LASTS * cells.power[-span:].max():
            continue
        if _evidence(deviation, weight, lag) * cells.basis.from_input.shape[1] / 2 < np.interp(doubt, (0, 1), needed):
            continue
        if not known or _familiarity(deviation, weight, known) < np.interp(doubt, (0, 1), FAMILIAR):
            return len(cells) - span
    return None


def _evidence(deviation: np.ndarray, weight: np.ndarray, lag: int) -> float:
    """That cells at least `lag` apart share a signature."""
    flat, pairs = deviation.reshape(len(weight), -1), np.abs(np.subtract.outer(*[np.arange(len(weight))] * 2)) >= lag
    return (flat @ flat.T)[pairs].sum() / np.sqrt((weight @ weight.T)[pairs].sum() + 1)


def own_shares(cells: Cells, span: slice, known: Signatures | None) -> np.ndarray:
    """How much of each of these cells is a newcomer's, and not somebody known talking on."""
    if not known:
        return np.ones(span.stop - span.start)
    return np.clip(1 - _familiar(cells.deviation[span], cells.weight[span], known, over_bands=True), 0.05, 1)


def _familiarity(deviation: np.ndarray, weight: np.ndarray, known: Signatures) -> float:
    """About 1 if each cell, or else each band, has the signature of somebody known, and 0 if none has."""
    cells = np.average(_familiar(deviation, weight, known, over_bands=True), weights=weight.sum(axis=1) + 1e-6)
    bands = np.average(_familiar(deviation, weight, known, over_bands=False), weights=weight.sum(axis=0) + 1e-6)
    return max(cells, bands - IN_BANDS)


def _familiar(deviation: np.ndarray, weight: np.ndarray, known: Signatures, over_bands: bool) -> np.ndarray:
    """How much each cell, or else each band, shows of the known signature that it shows most of."""
    shown = (deviation.swapaxes(0, 1) @ known.mean.transpose(1, 2, 0)) * known.trust.T[:, None]
    expected = weight.T[..., None] * (known.trust * np.maximum(known.energy, 0.02)).T[:, None]
    shown, expected = (each.sum(axis=0 if over_bands else 1) for each in (shown, expected))
    return np.max(shown / (expected + 0.1 * expected.mean(axis=0) + 1e-3), axis=1)
