"""Who sounds in each frame, as all bins agree."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from rtbss.kernels.hermitian import TINY
from rtbss.transforms.grid import Grid

VOTING_HZ = 4000.0  # speech has its energy below this
LEAKAGE = 0.02  # of a frame's votes, at which a source is as likely absent: more mutes soft words under loud ones
VOTE_SECONDS = 0.09  # the blur of the votes
ECHO_SECONDS = 0.36  # in which a source's activity may fall to 1/e, so that it keeps its echo


def activity(shares: np.ndarray, grid: Grid, hop_seconds: float) -> np.ndarray:
    """From 0 to 1, ``(frames, sources)``. `shares` are cubed, so that only points that one clearly wins count."""
    shares = shares[: grid.below(VOTING_HZ).bands]
    votes = gaussian_filter1d(np.einsum("btkl,btkl->tk", shares * shares, shares), VOTE_SECONDS / hop_seconds, axis=0)
    likely, kept = (
        votes / (votes + LEAKAGE * votes.sum(axis=1, keepdims=True) + TINY),
        np.exp(-hop_seconds / ECHO_SECONDS),
    )
    for frame in range(1, len(likely)):
        likely[frame] = np.maximum(likely[frame], kept * likely[frame - 1])
    return likely
