"""What was decided about each track, and how much was taken from it."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

if TYPE_CHECKING:
    from rtbss.storage.retimed import Timing

CELL_SECONDS = 0.1
CUTS_DB = np.arange(-20, 80.01, 0.25)


@dataclass(frozen=True)
class CleanedChannel:
    """One channel of a track.

    Attributes:
        role: A ``"microphone"`` is cleaned, and a ``"copy"`` of one in its own track likewise. The others come back as
            they were: a ``"mix"`` of other channels, a ``"repeat"`` of a video's earlier track, a ``"silent"`` one,
            and an ``"unrelated"`` one, which shares no sound with any.
        owners: The people whose voices it keeps, numbered from 0. None at a spare microphone.
        guests: Those of them who have no microphone, and are kept at the nearest so as not to be lost.
        bleed_db: The level of what was taken out, against the whole channel's. None if that is nothing.
        cut_db: By how much the channel fell where the bleed was: the median, weighted by the bleed's energy.
    """

    role: Literal["microphone", "copy", "repeat", "mix", "silent", "unrelated"]
    owners: tuple[int, ...] = ()
    guests: tuple[int, ...] = ()
    bleed_db: float | None = None
    cut_db: float | None = None


@dataclass(frozen=True)
class CleanedTrack:
    """One file, or one audio track of a video.

    Attributes:
        name: The file's, with the track's number and title.
        output: None for a video's track that holds no microphone, unless it was chosen.
        reference, timing: The name of the track whose clock counted, and how this one lies against it.
    """

    name: str
    input: Path
    output: Path | None
    channels: tuple[CleanedChannel, ...]
    reference: str | None = None
    timing: "Timing | None" = None


@dataclass(frozen=True)
class Cleaned:
    """What `debleed_files` did."""

    tracks: tuple[CleanedTrack, ...]
    people: int
    notices: tuple[str, ...]


class BleedMeter:
    """Measures `CleanedChannel`'s levels, block by block."""

    def __init__(self, channels: int, sample_rate: int) -> None:
        self._cell = round(CELL_SECONDS * sample_rate)
        self._energies = np.zeros(channels)
        self._bleed_by_cut = np.zeros((channels, len(CUTS_DB) + 1))

    def add(self, heard: np.ndarray, bleed: np.ndarray) -> None:
        """Take in the next ``(frames, channels)`` of the input, and of what is taken from it."""
        starts = np.arange(0, len(heard), self._cell)
        before, taken, after = (np.add.reduceat(x * x, starts, dtype=float) for x in (heard, bleed, heard - bleed))
        cuts = np.searchsorted(CUTS_DB, 10 * np.log10((before + 1e-30) / (after + 1e-30)))
        np.add.at(self._bleed_by_cut, (np.arange(heard.shape[1]), cuts), taken)
        self._energies += before.sum(axis=0)

    def levels(self, channel: int) -> tuple[float | None, float | None]:
        """`bleed_db` and `cut_db`."""
        taken = np.cumsum(self._bleed_by_cut[channel])
        if not taken[-1] or not self._energies[channel]:
            return None, None
        median = min(int(np.searchsorted(taken, taken[-1] / 2)), len(CUTS_DB) - 1)
        return float(10 * np.log10(taken[-1] / self._energies[channel])), float(CUTS_DB[median])
