"""A second opinion on a weakly supported source: does it come and go by itself, or with another one?"""

import numpy as np

from rtbss.models import covariance
from rtbss.models.mixture.directions import Directions
from rtbss.models.mixture.labelling import first_guess
from rtbss.sources import counting
from rtbss.sources.onsets import Onsets
from rtbss.transforms.stft import Stft

DOUBTFUL = 0.4, 1.5  # of the least support; a source below this range is dropped, and one above it is kept
FOLLOWS = 0.55  # correlation with another source's envelopes, above which it is that source's echo
WINDOW_MS, TOP_HZ = 128, 4000
_COMPRESSION = 0.3  # of the power, so that the loudest syllables do not decide alone


def count_sources(audio: np.ndarray, sample_rate: int, onsets: Onsets) -> Directions:
    """The directions of as many sources as the data supports."""
    evidence = counting.find_sources(onsets, None, DOUBTFUL[0])
    while len(evidence) > 1 and evidence.standing.min() < DOUBTFUL[1]:
        weakest = int(evidence.standing.argmin())
        guess = first_guess(audio, sample_rate, evidence.directions)
        if independent(audio, sample_rate, guess, evidence.standing)[weakest]:
            return evidence.directions
        evidence = counting.refine(onsets, evidence.without(weakest))
    # A lone source has nobody to follow, so its standing alone decides.
    return evidence.directions[np.flatnonzero(evidence.standing >= 1)]


def independent(audio: np.ndarray, sample_rate: int, guess: np.ndarray, standing: np.ndarray) -> np.ndarray:
    """For each column of a `first_guess`, whether its envelopes in narrow bands follow no stronger one's."""
    stft = Stft(sample_rate, WINDOW_MS)
    shares = covariance.shares(stft.analyse(guess, TOP_HZ))
    envelopes = np.sum(shares * covariance.power(stft.analyse(audio, TOP_HZ)), axis=-1) ** _COMPRESSION
    envelopes -= envelopes.mean(axis=1, keepdims=True)
    envelopes /= np.linalg.norm(envelopes, axis=1, keepdims=True) + 1e-12
    correlation = np.einsum("btk,btj->kj", envelopes, envelopes) / len(envelopes)
    return np.max(correlation * (standing > standing[:, None]), axis=1) < FOLLOWS
