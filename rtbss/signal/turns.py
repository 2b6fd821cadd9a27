"""Who speaks when: a recording's turns in order, and a stream's starts and stops as they come."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from rtbss.signal.activity import CELL_SECONDS, SHORTEST_SOUND_SECONDS, Intervals
from rtbss.signal.levels import SHORTEST_PAUSE_SECONDS, sounds

if TYPE_CHECKING:
    from rtbss.result import Separation

REMEMBERED_SECONDS = 10  # of a stem's own sound, for its usual level: longer is steadier, and forgets a bang later


class Turn(NamedTuple):
    """A stretch in which a stem sounds, in seconds. Stems count from 0."""

    start: float
    end: float
    stem: int


class TurnEvent(NamedTuple):
    """The start or the stop of a turn, at a `time` in seconds of the stream's input. Stems count from 0."""

    time: float
    kind: Literal["start", "stop"]
    stem: int


def in_order(activity: Iterable[Intervals]) -> list[Turn]:
    """Each stem's intervals, as one list by their starts."""
    return sorted(Turn(start, end, stem) for stem, intervals in enumerate(activity) for start, end in intervals)


class TurnFollower:
    """Tells who starts and stops in a stream, in fixed memory and whatever the size of the blocks.

    An event comes once it is sure, and is dated back: a start after 0.15 s of sound, and a stop after 0.5 s without.

    Args:
        latency: The frames by which the pieces lag the input: `Separator.latency`, or 0 after `stream_blocks`.

    Example:
        >>> import rtbss
        >>> from rtbss.files.demo import demo_images
        >>> images, rate = demo_images()
        >>> with rtbss.Separator(rate, 2) as separator:
        ...     follower = rtbss.TurnFollower(separator.latency)
        ...     events = follower.add(separator.process(images.sum(axis=0)[: 4 * rate]))
        >>> [(event.kind, event.stem) for event in events + follower.finish()]
        [('start', 0), ('stop', 0)]
    """

    def __init__(self, latency: int = 0) -> None:
        self._frames = -latency
        self._rate = self._cell = 0
        self._energy = self._weights = self._log_levels = np.zeros(0)
        self._heard: dict[int, range] = {}  # the frames of each stem's present turn, so far
        self._started: set[int] = set()

    def add(self, piece: "Separation") -> list[TurnEvent]:
        """Take in the next piece, and return the events that have become sure."""
        if not self._rate:
            self._rate, self._cell = piece.sample_rate, round(CELL_SECONDS * piece.sample_rate)
            self._energy, self._weights, self._log_levels = np.zeros((3, len(piece.stems)))
        early = min(max(-self._frames, 0), len(piece.background))
        stems, events = piece.stems[:, early:], []
        self._frames += early
        while stems.shape[1]:
            cell, stems = np.split(stems, [self._cell - self._frames % self._cell], axis=1)
            self._energy += np.square(cell, dtype=np.float64).sum(axis=(1, 2))
            self._frames += cell.shape[1]
            if not self._frames % self._cell:
                events += self._judge_cell()
        return events

    def finish(self) -> list[TurnEvent]:
        """Stop the turns that are still going on."""
        return sorted(event for stem in list(self._heard) for event in self._stop(stem))

    def _judge_cell(self) -> list[TurnEvent]:
        usual = np.exp(self._log_levels / np.maximum(self._weights, np.finfo(float).tiny)) * (self._weights > 0)
        events = []
        for stem, sounding in enumerate(sounds(self._energy, usual, settled=False)):
            if sounding:
                events += self._extend(stem)
            elif stem in self._heard and self._frames - self._heard[stem].stop >= SHORTEST_PAUSE_SECONDS * self._rate:
                events += self._stop(stem)
        self._energy[:] = 0
        return events

    def _extend(self, stem: int) -> list[TurnEvent]:
        # Weighted by amplitude, the mean follows speech and not the pauses, and a bang does not run away with it.
        kept, amplitude = 1 - CELL_SECONDS / REMEMBERED_SECONDS, self._energy[stem] ** 0.5
        self._weights[stem] = kept * self._weights[stem] + amplitude
        self._log_levels[stem] = kept * self._log_levels[stem] + amplitude * np.log(self._energy[stem])
        first = self._heard[stem].start if stem in self._heard else self._frames - self._cell
        self._heard[stem] = range(first, self._frames)
        if stem in self._started or len(self._heard[stem]) < round(SHORTEST_SOUND_SECONDS / CELL_SECONDS) * self._cell:
            return []
        self._started.add(stem)
        return [TurnEvent(first / self._rate, "start", stem)]

    def _stop(self, stem: int) -> list[TurnEvent]:
        heard, started = self._heard.pop(stem), stem in self._started
        self._started.discard(stem)
        return [TurnEvent(heard.stop / self._rate, "stop", stem)] if started else []
