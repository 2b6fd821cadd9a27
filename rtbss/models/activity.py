"""Who sounds in each frame, as all bins agree."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from rtbss.kernels.hermitian import TINY
from rtbss.kernels.jit import kernel
from rtbss.kernels.lanes import lanes, maximum, total
from rtbss.transforms.stft import Stft

VOTING_HZ = 4000.0  # speech has its energy below this
DOUBT = 0.1  # times the root of the runner-up's usual part of the votes: more mutes soft words under loud ones
LEAKAGE = 0.003, 0.03  # its least and its most
VOTE_SECONDS = 0.09  # the blur of the votes
ECHO_SECONDS = 0.36  # in which a source's activity may fall to 1/e, so that it keeps its echo


class Vote(NamedTuple):
    """`leakage` is the part of a frame's votes at which a source is as likely absent."""

    leakage: float
    stft: Stft

    @classmethod
    def after(cls, shares: np.ndarray, stft: Stft) -> "Vote":
        """Mostly one person speaks, so what the runner-up gets of these first `shares` shows how much is mistaken.

        That is next to nothing with a microphone each, where the softest word can then be kept, and much on a phone.
        """
        votes = np.sort(np.pad(_votes(shares, stft), ((0, 0), (1, 0))), axis=1)
        cast = votes.sum(axis=1) + TINY
        runner_up = np.quantile(votes[:, -2] / cast, 0.5, weights=cast, method="inverted_cdf")
        return cls(float(np.clip(DOUBT * np.sqrt(runner_up), *LEAKAGE)), stft)

    def activity(self, shares: np.ndarray) -> np.ndarray:
        """From 0 to 1, ``(frames, sources)``."""
        hop_seconds = self.stft.hop / self.stft.sample_rate
        votes = gaussian_filter1d(_votes(shares, self.stft), VOTE_SECONDS / hop_seconds, axis=0)
        likely = votes / (votes + self.leakage * votes.sum(axis=1, keepdims=True) + TINY)
        fall = np.arange(len(likely))[:, None] * hop_seconds / ECHO_SECONDS
        return np.exp(np.maximum.accumulate(np.log(likely + TINY) + fall) - fall).astype(np.float32)


def _votes(shares: np.ndarray, stft: Stft) -> np.ndarray:
    """`shares` are cubed, so that only points that one clearly wins count."""
    votes = np.zeros(shares.shape[1:3], np.float32)
    _add_cubes(shares[: stft.grid.below(VOTING_HZ).bands], votes)
    return votes


@kernel
def _add_cubes(shares_: np.ndarray, out: np.ndarray) -> None:
    shares = lanes(shares_)
    for band in range(shares.shape[0]):
        for frame in range(shares.shape[1]):
            for k in range(shares.shape[2]):
                share = maximum(shares[band, frame, k], 1e-9)  # whose cube is not a slow subnormal float
                out[frame, k] += total(share * share * share)
