"""A first guess at a dry source from its stem, by weighted linear prediction (WPE)."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rtbss.signal.levels import rank_microphones
from rtbss.transforms.stft import Stft, from_tiles, to_tiles

WINDOW_MS = 64
PAST_FRAMES = 10  # that predict a frame's reverberation: more reach further, at the square of the cost
MOST_CHANNELS = 4  # more predict little better, at the square of the cost
PASSES = 2  # each weights the frames by what the last one left
STRIDE = 2  # between the frames that are learned from: neighbours overlap, and say much the same
QUIET = 1e-3  # of a bin's mean power: quieter frames get no more weight than this
RIDGE = 1e-4  # keeps the solve stable with silent or identical channels
BATCH_BINS = 32  # solved at once, which bounds the memory


def dereverberate(stem: np.ndarray, sample_rate: int) -> np.ndarray:
    """The early sound in a ``(channels, samples)`` stem, in phase with its strongest microphone."""
    strongest = rank_microphones(np.vecdot(stem, stem))[:MOST_CHANNELS]
    transform = Stft(sample_rate, WINDOW_MS, overlap=4, taper=1)
    tiled = transform.analyse(stem[strongest].T)
    bins = np.empty((tiled.shape[1], len(strongest), transform.size // 2 + 1), np.complex64)
    from_tiles(tiled, 0, bins)
    batches = np.split(bins.T, range(BATCH_BINS, bins.shape[2], BATCH_BINS))
    early = np.concatenate([_merge(_predict_away(np.ascontiguousarray(batch))) for batch in batches])
    tiled = np.empty_like(tiled[:, :, :1], order="C")
    to_tiles(np.ascontiguousarray(early.T), tiled, 0)
    return transform.synthesise(tiled, stem.shape[1])[:, 0]


def _predict_away(heard: np.ndarray) -> np.ndarray:
    """Spectra ``(bins, channels, frames)`` less what their past predicts."""
    bins, _, frames = heard.shape
    padded = np.pad(heard, ((0, 0), (0, 0), (PAST_FRAMES, 0)))
    past = sliding_window_view(padded, frames, axis=2)[:, :, :PAST_FRAMES].reshape(bins, -1, frames)
    some_past, some = (np.ascontiguousarray(each[..., ::STRIDE]) for each in (past, heard))
    conjugates, predictor = (
        (some_past.conj().mT, some.conj().mT),
        np.zeros((*heard.shape[:2], past.shape[1]), np.complex64),
    )
    for _ in range(PASSES):
        early = some - predictor @ some_past
        power = np.mean(early.real**2 + early.imag**2, axis=1, keepdims=True)
        weighted = some_past * (1 / (power + QUIET * power.mean(axis=2, keepdims=True) + 1e-12))
        gram = weighted @ conjugates[0]
        gram += RIDGE * (np.abs(gram) + some.shape[2]) * np.eye(past.shape[1], dtype=np.float32)
        predictor = np.linalg.solve(gram, weighted @ conjugates[1]).conj().mT
    return heard - predictor @ past


def _merge(early: np.ndarray) -> np.ndarray:
    """Each bin's principal component, in phase with the first channel."""
    direction = np.linalg.eigh(early @ early.conj().mT)[1][..., -1:]
    direction *= np.exp(-1j * np.angle(direction[:, :1]))
    return direction.conj().mT @ early / np.float32(np.sqrt(early.shape[1]))
