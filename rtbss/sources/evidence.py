"""How well each direction explains each frame's onsets, and what it alone explains.

A real source has frames whose onsets it explains far better than any other direction does. An echo, or a second
copy of a source, has none.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rtbss.models.mixture import angular
from rtbss.models.mixture.directions import Directions
from rtbss.sources.onsets import Onsets

CHANCE_BITS = 1.0  # what a frame scores for a direction by luck
STEADY_QUANTILE, STEADY_MARGIN = 0.2, 2.5  # a higher quantile or margin also discounts unbroken music
MARGIN = 1.3  # by which a direction must beat the next best to be credited with a frame
LEAST_SHARE = 0.06  # of a typical source's score, with two microphones; lower admits echoes
LEAST_SUPPORT = 8.0  # whatever else sounds; lower admits noise
SOUNDING = 0.05  # of all scores, for a direction to count among the sources that share them
COPY = 0.9  # the cosine between two directions' scores, above which they may be one source
SILENT = 0.35  # standing under which a known source is taken not to sound


@dataclass(frozen=True)
class Evidence:
    """Directions and their scores ``(frames, directions)`` against diffuse sound."""

    directions: Directions
    scores: np.ndarray

    @classmethod
    def of(cls, onsets: Onsets, directions: Directions) -> "Evidence":
        bits = angular.bits(onsets.points, directions.forms(onsets.grid))
        # Steady noise has onsets by chance, but evenly in all frames, whereas a source has pauses.
        steady = np.sort(bits, axis=0)[int(STEADY_QUANTILE * len(bits))]
        bits -= STEADY_MARGIN * np.maximum(steady, 0)
        # The root keeps a few loud consonants from outvoting a quiet talker.
        return cls(directions, np.sqrt(np.maximum(bits - CHANCE_BITS, 0)))

    def __len__(self) -> int:
        return len(self.directions)

    def __getitem__(self, chosen: list[int] | np.ndarray) -> "Evidence":
        return Evidence(self.directions[chosen], self.scores[:, chosen])

    def without(self, index: int) -> "Evidence":
        return self[np.delete(np.arange(len(self)), index)]

    def muting_silent(self) -> "Evidence":
        """Without the scores of those that explain nothing alone, as they only take credit from a neighbour."""
        standing = np.where(self.scores.any(axis=0), self.standing, np.inf)
        if standing.min(initial=np.inf) >= SILENT:
            return self
        return Evidence(self.directions, self.scores * (np.arange(len(self)) != standing.argmin())).muting_silent()

    @cached_property
    def support(self) -> np.ndarray:
        """The part of each score that no other direction comes near."""
        runner_up = np.sort(np.column_stack([self.scores, np.zeros(len(self.scores))]), axis=1)[:, -2:-1]
        return np.maximum(self.scores - MARGIN * runner_up, 0)

    @cached_property
    def least_support(self) -> float:
        """What a source must have. Each one explains less alone among more sources, or on more microphones."""
        explained = self.scores.max(axis=1, initial=0).sum()
        sounding = max(np.count_nonzero(self.scores.sum(axis=0) > SOUNDING * explained), 1)
        channels = self.directions.delays.shape[1]
        return max(LEAST_SUPPORT, LEAST_SHARE * explained / sounding * np.sqrt(2 / channels))

    @property
    def copied(self) -> np.ndarray:
        """Whether each direction scores in the same frames as another."""
        unit = self.scores / (np.linalg.norm(self.scores, axis=0) + 1e-9)
        return np.max(unit.T @ unit - np.eye(len(self)), axis=1) > COPY

    @property
    def standing(self) -> np.ndarray:
        """Each direction's support, in units of the least that a source must have."""
        return self.support.sum(axis=0) / self.least_support
