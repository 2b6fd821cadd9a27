"""What every method is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import ClassVar, NamedTuple

import numpy as np

from rtbss.models.gaussian.spatial import SpatialPosterior
from rtbss.signal.channels import Channels
from rtbss.sources.survey import ActiveSources, survey_clip, survey_pieces
from rtbss.transforms.stft import Stft


@dataclass(frozen=True)
class Frames:
    """A stretch of audio ``(frames, channels)`` as it was recorded, and who sounds in it.

    Attributes:
        stream: The transform of a stream's renderer, whose bins the posterior must have. None for a file.
        fresh: The part of the audio that the previous posterior has not seen.
    """

    audio: np.ndarray
    channels: Channels
    active: ActiveSources
    stream: Stft | None = None
    fresh: float = 1.0

    @cached_property
    def reduced(self) -> np.ndarray:
        """The live channels, at unit level."""
        return self.channels.reduce(self.audio)


class Survey(NamedTuple):
    """How many stems were found in a recording, and who sounds in each of its pieces."""

    found: int
    active: Iterable[ActiveSources]

    @classmethod
    def throughout(cls, count: int, channels: Channels) -> "Survey":
        """Every piece has `count` sources, whose directions are not known."""
        return cls(count, repeat(ActiveSources.undirected(count, len(channels.kept))))


class Estimate(NamedTuple):
    """The parts of a `rtbss.Separation` that a method makes."""

    stems: np.ndarray
    dry: np.ndarray | None = None
    notices: tuple[str, ...] = ()
    bound: np.ndarray | None = None


class Fit(ABC):
    """A model of some frames. Its `posterior` holds beyond them, and is None if there was nothing to learn."""

    posterior: SpatialPosterior | None = None

    @abstractmethod
    def estimate(self, stem_count: int) -> Estimate:
        """The stems of those frames. A stream's learner never asks for them."""


class Finished(Fit):
    """One with nothing to pass on, as where known filters are all there is to know."""

    def __init__(self, estimate: Estimate) -> None:
        self._estimate = estimate

    def estimate(self, stem_count: int) -> Estimate:
        return self._estimate


@dataclass(frozen=True)
class Method(ABC):
    """A method with its options, which `rtbss.separate` describes. Several threads may call `fit` at once.

    Attributes:
        needs_previous: Whether it can tell which stem is whose only from the previous posterior, so that the
            pieces of a recording must be fitted one after another.
    """

    sample_rate: int
    sources: int | None = None
    filters: np.ndarray | None = None
    seed: int = 0
    fixed_filters: bool = False
    needs_previous: ClassVar[bool] = False

    def survey(self, pieces: Iterable[tuple[np.ndarray, int]], channels: Channels, single: bool) -> Survey:
        """Look through the audio and first frame of each piece of a recording, which may be a `single` one."""
        if self.filters is not None:
            return Survey.throughout(len(self.filters), channels)
        if len(channels.kept) < 2:
            return Survey.throughout(0, channels)
        return self._find_sources(pieces, channels, single)

    @abstractmethod
    def fit(self, frames: Frames, previous: SpatialPosterior | None = None) -> Fit:
        """Fit frames in which somebody sounds. The posterior of the result takes in the `previous` one."""

    def _find_sources(self, pieces: Iterable[tuple[np.ndarray, int]], channels: Channels, single: bool) -> Survey:
        if single:
            active = [survey_clip(channels.reduce(audio), self.sample_rate, self.sources) for audio, _ in pieces]
        else:
            active = survey_pieces(pieces, self.sample_rate, channels, self.sources)
        return Survey(max((stem + 1 for each in active for stem in each.stems), default=0), active)
