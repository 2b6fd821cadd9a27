"""The plain variational updates of a bin-wise mixture, under which its lower bound never falls."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from rtbss.kernels import tiles
from rtbss.models import covariance
from rtbss.models.mixture.cacgmm import Cacgmm
from rtbss.models.mixture.e_step import e_step, expected_log_weights, weight_divergence
from rtbss.models.mixture.watson import WatsonMixture

Mixture = Cacgmm | WatsonMixture
START_WEIGHT = 10  # points that a drawn centroid counts as; fewer start all classes nearly alike
CONVERGED = 1e-4  # nats for each point, gained in a round; less only empties classes that hardly count
MOST_ROUNDS = 300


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


def random_start(whitened: np.ndarray, classes: int, rng: np.random.Generator) -> np.ndarray:
    """Responsibilities around centroids that are drawn from each bin's own points."""
    bands, frames = whitened.shape[:2]
    drawn = np.arange(frames)[:, None, None] == rng.integers(frames, size=(bands, 1, classes, tiles.WIDTH))
    centroids = WatsonMixture.start(START_WEIGHT * covariance.scatter(whitened, tiles.copy(drawn)))
    return e_step(whitened, centroids.classes()).responsibility


def converge(iterations: Iterator[Iteration], bins: int) -> tuple[Iteration, np.ndarray]:
    """Iterate until the bound of the first `bins` stops rising. Gives the last iteration, and that bound after each."""
    bounds: list[float] = []
    for last in islice(iterations, MOST_ROUNDS):
        bounds.append(last.bound.ravel()[:bins].sum(dtype=np.float64))
        if len(bounds) > 1 and bounds[-1] - bounds[-2] < CONVERGED * bins * last.responsibility.shape[1]:
            break
    return last, np.array(bounds)
