"""How well a conversation was separated. Each person is scored at the microphone that hears them best."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import maximum_filter1d
from scipy.optimize import linear_sum_assignment

import rtbss
from tools.conversations import TICKS, Conversation

COLLAR_SECONDS = 0.25  # to either side of a turn's edges, which are not scored


@dataclass(frozen=True)
class Score:
    """The arrays have one entry for each person. SDRs are in dB, with no gain or filter allowed."""

    stems: int  # that hold any sound
    owned: np.ndarray  # whose stem is which
    sdr: np.ndarray
    raw: np.ndarray  # the untouched microphone's
    gate: np.ndarray  # the same behind a gate that knows who speaks when
    turn_error: float  # missed, false and confused speech, as a share of all speech


def streamed(audio: np.ndarray, separator: rtbss.Separator) -> rtbss.Separation:
    """The whole stream, in step with `audio`."""
    with separator:
        out = separator.process(np.pad(audio, [(0, separator.latency), (0, 0)]))
    return replace(out, stems=out.stems[:, separator.latency :], background=out.background[separator.latency :])


def score(talk: Conversation, result: rtbss.Separation, start: float = 0) -> Score:
    """From second `start` on, under one matching of people and stems. The stems are counted throughout."""
    people, first, count = len(talk.images), round(start * talk.rate), int(result.stems.any(axis=(1, 2)).sum())
    found = np.zeros((max(people, len(result.stems)), talk.speaks.shape[1]), bool)
    for row, turns in zip(found, result.activity, strict=False):
        for begin, end in turns:
            row[round(begin * TICKS) : round(end * TICKS)] = True
    talk = talk.during(start)
    best = np.sum(talk.images**2, axis=1).argmax(axis=1)
    truth, raw = talk.images[np.arange(people), :, best], talk.mix.T[best]
    table = np.zeros((people, len(found)))
    for column, stem in enumerate(result.stems):
        table[:, column] = _sdr(truth, stem[first:].T[best])
    rows, owned = linear_sum_assignment(table, maximize=True)
    held = maximum_filter1d(talk.speaks, TICKS // 5, axis=1)  # lets the room ring out
    gated = raw * np.repeat(held, talk.rate // TICKS, axis=1)
    error = _turn_error(talk.speaks, found[:, round(start * TICKS) :], owned)
    return Score(count, owned, table[rows, owned], _sdr(truth, raw), _sdr(truth, gated), error)


def _sdr(truth: np.ndarray, estimate: np.ndarray) -> np.ndarray:
    return 10 * np.log10(np.sum(truth**2, axis=1, dtype=float) / np.sum((truth - estimate) ** 2, axis=1, dtype=float))


def _turn_error(speaks: np.ndarray, found: np.ndarray, owned: np.ndarray) -> float:
    edges = np.diff(speaks, axis=1, prepend=False).any(axis=0)
    scored = ~maximum_filter1d(edges, round(2 * COLLAR_SECONDS * TICKS))
    wrong = np.maximum(speaks.sum(axis=0), found.sum(axis=0)) - (speaks & found[owned]).sum(axis=0)
    return float(wrong[scored].sum() / speaks[:, scored].sum())
