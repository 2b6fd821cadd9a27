"""Which channels are microphones, and which a recorder made of those: its mix, or a mono signal on both sides."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy.optimize import nnls

from rtbss.signal.alignment.guide import Guide, stretches

COPY = 1e-4  # of a channel's power may be its own, for it to be a copy; a lossy codec adds about that
MIXED = 0.03  # likewise for a mix, which may also have been limited
UNITY = 0.1  # how close to 1 the gains are in a mix that holds more than the tracks, as a screen recorder's does


class Role(NamedTuple):
    """A copy is `gain` times channel `twin` of the same track. A repeat copies an earlier track of its file."""

    kind: Literal["microphone", "copy", "repeat", "mix", "silent"]
    twin: int = 0
    gain: float = 1.0

    @property
    def is_cleaned(self) -> bool:
        return self.kind in ("microphone", "copy")


def find_roles(guides: Sequence[Guide], files: Sequence[object]) -> list[list[Role]]:
    """For each channel of tracks that started together. `files` tells which tracks lie in one."""
    products = _products(guides)
    levels = np.sqrt(products.diagonal())
    likeness = products / np.maximum(np.outer(levels, levels), 1e-300)
    copies = 1 - likeness**2 < COPY
    tracks = np.repeat(np.arange(len(guides)), [guide.channels for guide in guides])
    distinct = (levels > 0) & ~np.tril(copies, -1).any(axis=1)

    def is_mix(channel: int) -> bool:
        # A stereo mix's other side stands in for the parts, so it is tried without its own track too.
        sets = distinct & ~copies[channel], distinct & (tracks != tracks[channel])
        return any(others.sum() > 1 and _is_mix(likeness, levels, channel, np.flatnonzero(others)) for others in sets)

    def role(channel: int) -> Role:
        if not levels[channel]:
            return Role("silent")
        track, same = tracks[channel], np.flatnonzero(copies[channel])
        if is_mix(same[0]):
            return Role("mix")
        if any(other < track and files[other] == files[track] for other in tracks[same]):
            return Role("repeat")
        twin = same[tracks[same] == track][0]
        gain = float(products[channel, twin] / products[twin, twin])
        return Role("microphone" if twin == channel else "copy", int(twin - np.argmax(tracks == track)), gain)

    return [[role(int(channel)) for channel in np.flatnonzero(tracks == track)] for track in range(len(guides))]


def _products(guides: Sequence[Guide]) -> np.ndarray:
    """Of the steps between samples, in which microphones that stand apart have little in common."""
    blocks = zip(*(stretches(guide, 1 << 16) for guide in guides), strict=False)
    return np.sum([(steps := np.diff(np.hstack(each, dtype=float), axis=0)).T @ steps for each in blocks], axis=0)


def _is_mix(likeness: np.ndarray, levels: np.ndarray, channel: int, others: np.ndarray) -> bool:
    """Each of a mix and its parts follows from the rest, but only the mix does so without a minus sign."""
    root = np.linalg.cholesky(likeness[np.ix_(others, others)] + 1e-9 * np.eye(len(others)))
    weights, _ = nnls(root.T, np.linalg.solve(root, likeness[others, channel]))
    left = max(1 - weights @ likeness[others, channel], 1e-6)
    at_unity = (np.abs(weights * levels[channel] / levels[others] - 1) < UNITY) & (weights**2 > 0.01 * left)
    return bool(at_unity.sum() > 1 or (left < MIXED and (weights**2 > left).sum() > 1))
