"""A way around the separator, at its latency."""

from typing import TYPE_CHECKING

import numpy as np

from rtbss.result import Separation
from rtbss.signal.bad_samples import without_bad_samples

if TYPE_CHECKING:
    from rtbss.streaming.separator import Separator


class Detour:
    """Takes each block through the separator or around it. No frame is lost, doubled or moved by a change."""

    def __init__(self, separator: "Separator") -> None:
        self._separator = separator
        self._held: np.ndarray | None = None  # the last `latency` frames, while they go around
        self._last_stems = np.zeros((separator.stem_count, 0, separator.channels), np.float32)

    def separate(self, audio: np.ndarray) -> Separation:
        """As `Separator.process`."""
        if self._held is not None:
            self._separator.process(self._held)  # what comes out is the silence that flushed it
            self._held = None
        return self._separator.process(audio)

    def pass_through(self, audio: np.ndarray) -> Separation:
        """The same, but all of `audio` becomes background."""
        separator = self._separator
        if self._held is None:
            tail = separator.flush()
            self._held, self._last_stems = tail.stems.sum(axis=0) + tail.background, tail.stems
        audio, bad_samples = without_bad_samples(audio)
        separator.bad_samples += bad_samples
        background, self._held = np.split(np.concatenate([self._held, audio]), [len(audio)])
        due, self._last_stems = np.split(self._last_stems, [len(audio)], axis=1)
        stems = np.zeros((len(due), *audio.shape), np.float32)
        stems[:, : due.shape[1]] = due
        background[: due.shape[1]] -= due.sum(axis=0)
        return Separation(stems, background, separator.sample_rate, np.zeros(len(stems), bool))
