"""What has been heard from one place. All of it is sums, so two places merge without loss."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from rtbss.kernels import hermitian, tiles
from rtbss.models.mixture.directions import Directions
from rtbss.sources import voices
from rtbss.sources.cells import Cells
from rtbss.sources.signatures import BAND_HZ, BANDS
from rtbss.transforms.grid import Grid

DESCRIBED_SECONDS = 0.08  # alone for each event, which is about a third of their length
CHANCE_SECONDS = 1.0  # that one of several may look alone for
EARLIER_SEAT = 0.1  # of the latest recording, that all before count for: more remembers a seat, and blurs a move
KNOWN_WEIGHT, KNOWN_EVENTS = 100.0, 20.0  # what a source is credited with if only its covariance is known


@dataclass(frozen=True)
class Place:
    """Times are in seconds of audio.

    Attributes:
        scatter, weight: Of its onsets, on the input's channels, in two halves: ``(2, BANDS, D, D)``, ``(2, BANDS)``.
        events: About how many syllables or notes came from here.
        faint_events: Those among them that were softer or shorter than words, at a time when someone was heard alone.
        stale_events: Those from before a channel last changed.
        alone: For how long it sounded alone.
        voice: The summed outer products of its cepstra.
        direction: On the input's channels, if a search has found one.
        name: Its number in a tracker.
        stem: The stem that it has been heard on.
        person: What the user calls whoever is there.
    """

    scatter: np.ndarray
    weight: np.ndarray
    events: float
    first_heard: float = np.inf
    last_heard: float = -np.inf
    faint_events: float = 0.0
    stale_events: float = 0.0
    alone: float = 0.0
    voice: np.ndarray = field(default_factory=lambda: np.zeros((voices.SIZE, voices.SIZE)))
    direction: Directions | None = None
    name: int = -1
    stem: int | None = None
    person: str | None = None

    @classmethod
    def of(cls, cells: Cells, span: slice, shares: np.ndarray, events: float) -> "Place":
        """From these `shares` of some cells."""
        deviation, weight = halves(cells, span, shares)
        return cls(cells.basis.scatter(deviation, weight), weight, events)

    @classmethod
    def solo(cls, cells: Cells, span: slice, events: float) -> "Place":
        """From cells in which it sounds alone."""
        deviation, weight = halves(cells, span, np.ones(span.stop - span.start))
        cepstra = cells.cepstra[span].reshape(-1, voices.SIZE)
        first, last = cells.start + cells.seconds * np.array([span.start, span.stop])
        return cls(
            cells.basis.scatter(deviation, weight),
            weight,
            events,
            first,
            last,
            alone=last - first,
            voice=cepstra.T @ cepstra,
        )

    @classmethod
    def known_by(cls, matrix: np.ndarray, grid: Grid, direction: Directions | None, stem: int) -> "Place":
        """From a spatial covariance ``(bands, 1, D, D, WIDTH)``, which is a signature blurred by the room."""
        members = (grid.frequencies[: grid.bins] // BAND_HZ == np.arange(BANDS)[:, None]).astype(np.float32)
        weight = KNOWN_WEIGHT * members.any(axis=1)
        summed = np.tensordot(members, hermitian.unpack(tiles.untile(matrix)[: grid.bins, 0]), 1)
        scatter = summed * (weight / np.maximum(members.sum(axis=1), 1))[:, None, None]
        both = np.stack([scatter] * 2).astype(np.complex64), np.stack([weight] * 2)
        return cls(*both, KNOWN_EVENTS, direction=direction, stem=stem)

    @property
    def panned(self) -> bool:
        return self.direction is not None and self.direction.panned

    @property
    def described(self) -> bool:
        """Whether so much of its sound was solo that the solos say more of it than its direction does."""
        return self.alone > DESCRIBED_SECONDS * self.events + CHANCE_SECONDS

    def timeless(self) -> "Place":
        """As another recording may know it."""
        return replace(self, first_heard=np.inf, last_heard=-np.inf, faint_events=0.0, stale_events=0.0)

    def followed_by(self, later: "Place") -> "Place":
        """The same person in a `later` recording, whose seat counts most, however short it is."""
        fading = np.float32(min(1, EARLIER_SEAT * later.weight.sum() / (self.weight.sum() + 1e-9)))
        return replace(self, scatter=fading * self.scatter, weight=fading * self.weight) + later

    def __add__(self, other: "Place") -> "Place":
        """It keeps this one's name and, where both have one, the later direction and the larger one's labels."""
        sums = ("scatter", "weight", "events", "faint_events", "stale_events", "alone", "voice")
        earlier, later = sorted((self, other), key=lambda place: place.last_heard)
        smaller, larger = sorted((self, other), key=lambda place: place.events)
        return replace(
            self,
            **{name: getattr(self, name) + getattr(other, name) for name in sums},
            first_heard=min(self.first_heard, other.first_heard),
            last_heard=later.last_heard,
            direction=later.direction or earlier.direction,
            stem=smaller.stem if larger.stem is None else larger.stem,
            person=larger.person or smaller.person,
        )


def halves(cells: Cells, span: slice, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The deviation and the weight of these `shares` of the even cells, and of the odd ones."""
    parts = (shares * (np.arange(len(shares)) % 2 == np.arange(2)[:, None])).astype(np.float32)
    deviation = cells.deviation[span]
    return (parts @ deviation.reshape(len(shares), math.prod(deviation.shape[1:]))).reshape(
        2, *deviation.shape[1:]
    ), parts @ cells.weight[span]
