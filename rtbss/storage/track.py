"""One audio track of a file, whichever library decodes it."""

import abc
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

BLOCK_FRAMES = 1 << 16  # trades calls against memory
DAY_SECONDS = 24 * 3600  # after which a time code starts again
CUT_OFF = "the file is cut off or damaged; the audio that is there was used"
UNDERSTATED = "the header declares less audio than the file holds, as after a crash; all of it was used"
JOINED = "several files were joined end to end in this one"
LEFT_OUT = "more follows the audio, but it could not be read with it, and was left out"


@dataclass
class Track(abc.ABC):
    """It keeps no file open.

    Attributes:
        frames: The declared length, if there is one.
        plain: Whether reading it costs no more than reading a copy would.
        faults: What is wrong with the file. Decoding may find more.
        time_code: The first frame's number since midnight, if the file states it.
        number, title: Which audio track of its file it is, from 1, if there are several; and what the file calls it.
    """

    path: Path
    sample_rate: int
    channels: int
    frames: int | None
    plain: bool
    faults: set[str] = field(default_factory=set)
    time_code: int | None = None
    number: int | None = None
    title: str = ""

    @property
    def name(self) -> str:
        """How a message names it."""
        return f"{self.path.name} track {self.number_and_title}" if self.number else self.path.name

    @property
    def number_and_title(self) -> str:
        return f'{self.number} "{self.title}"' if self.title else str(self.number)

    @abc.abstractmethod
    def blocks(self, start: int = 0) -> Iterator[np.ndarray]:
        """Float32 ``(frames, channels)`` from frame `start` to the end."""
