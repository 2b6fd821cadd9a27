"""What every method is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from rtbss.models.gaussian.spatial import SpatialPosterior
from rtbss.signal.blocks import Signals
from rtbss.signal.channels import Channels
from rtbss.signal.wiring import Change
from rtbss.sources.parts import ActiveSources
from rtbss.sources.places import Place
from rtbss.sources.survey import Survey, Surveyor
from rtbss.transforms.stft import Stft

WINDOW_MS = 256  # holds most of a room's response; longer blurs syllables together

# A pass over a recording: what a function makes of each piece's audio and first frame, in order but perhaps ahead.
Pieces = Callable[[Callable[[np.ndarray, int], Any]], Iterable[Any]]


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


class Estimate(NamedTuple):
    """The parts of a `rtbss.Separation` that a method makes."""

    stems: Signals
    dry: Signals | None = None
    notices: tuple[str, ...] = ()
    bound: np.ndarray | None = None


def summed_bound(one: np.ndarray | None, other: np.ndarray | None) -> np.ndarray | None:
    """The bound of two separate fits together. One that stopped sooner stays at its last value."""
    if one is None or other is None:
        return other if one is None else one
    longer, shorter = sorted((one, other), key=len, reverse=True)
    return longer + np.pad(shorter, (0, len(longer) - len(shorter)), "edge")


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
        known: By stem, the people of an earlier recording, who need say less to be found.
        by_microphone: Whether people have microphones of their own, as `Surveyor.finish` takes it.
    """

    sample_rate: int
    sources: int | None = None
    filters: np.ndarray | None = None
    seed: int = 0
    fixed_filters: bool = False
    known: Mapping[int, Place] | None = None
    by_microphone: bool = False
    needs_previous: ClassVar[bool] = False

    @property
    def stft(self) -> Stft:
        """The transform on whose bins it wants what a recording says of its sources."""
        return Stft(self.sample_rate, WINDOW_MS)

    def survey(self, pieces: Pieces, channels: Channels, changes: Sequence[Change] = ()) -> Survey:
        """Look through a recording, whose wiring has these `changes`."""
        if self.filters is not None:
            return Survey.throughout(len(self.filters), channels)
        if len(channels.kept) < 2:
            return Survey.throughout(0, channels)
        return self._find_sources(pieces, channels, changes)

    def survey_clip(self, audio: np.ndarray, channels: Channels) -> Survey:
        """Of a recording that is one piece."""
        return self.survey(lambda work: [work(audio, 0)], channels)

    @abstractmethod
    def fit(self, frames: Frames, previous: SpatialPosterior | None = None) -> Fit:
        """Fit frames in which somebody sounds. The `previous` posterior is the prior, and the result's takes it in."""

    def _find_sources(self, pieces: Pieces, channels: Channels, changes: Sequence[Change]) -> Survey:
        surveyor = Surveyor(self.stft, channels, self.sources, changes)
        for looks in pieces(surveyor.look):
            surveyor.hear(looks)
        return surveyor.finish(self.known, self.by_microphone)
