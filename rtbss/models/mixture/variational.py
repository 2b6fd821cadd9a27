"""The plain variational updates of a bin-wise mixture, under which its lower bound never falls."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rtbss.kernels import tiles
from rtbss.models import covariance
from rtbss.models.mixture.cacgmm import Cacgmm
from rtbss.models.mixture.e_step import e_step, expected_log_weights, weight_divergence
from rtbss.models.mixture.watson import WatsonMixture

Mixture = Cacgmm | WatsonMixture


@dataclass(frozen=True)
class Iteration:
    """The responsibilities after one E-step, their sums, and each bin's lower bound ``(bands, WIDTH)``."""

    responsibility: np.ndarray
    counts: np.ndarray
    bound: np.ndarray


def variational_em(kind: type[Mixture], whitened: np.ndarray, responsibility: np.ndarray) -> Iterator[Iteration]:
    """Endless iterations from `responsibility`. Each bin learns its own class weights, and may drop classes."""
    scatter = covariance.scatter(whitened, responsibility)
    posterior, counts = kind.start(scatter), covariance.trace(scatter)
    while True:
        classes = posterior.classes()
        offset = tiles.copy(classes.offset + expected_log_weights(counts) / np.log(2))
        found = e_step(whitened, classes._replace(offset=offset))
        bound = found.log_evidence - posterior.divergence() - weight_divergence(counts)
        yield Iteration(found.responsibility, found.counts, bound)
        posterior, counts = posterior.updated(found), found.counts
