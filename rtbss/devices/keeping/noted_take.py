"""A live take that ends with its turns and its profile beside it, as every result has them."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from rtbss.errors import InputError
from rtbss.signal.activity import ActivityMeter
from rtbss.storage.names import NOTE_FILE, PROFILE
from rtbss.storage.publishing import FileSet
from rtbss.storage.recorder import Recorder
from rtbss.storage.speakers import write_turns


class NotedRecorder(Recorder):
    """The `separator`'s profile and the `names`, which win over its own, are taken at the end.

    The rest is for `Recorder`.
    """

    def __init__(
        self,
        separator: Any,
        folder: Path,
        sample_rate: int,
        *shape: Any,
        names: Callable[[], Mapping[int, str]] = dict,
        **options: Any,
    ) -> None:
        super().__init__(folder, sample_rate, *shape, **options)
        self._separator, self._rate = separator, sample_rate
        self._names = names
        self._meter: ActivityMeter | None = None

    def add_separated(self, stems: np.ndarray, background: np.ndarray) -> None:
        super().add_separated(stems, background)
        self._meter = self._meter or ActivityMeter(len(stems), background.shape[1], self._rate)
        self._meter.add(stems, background)

    def close(self) -> None:
        super().close()
        with self._failing(), FileSet(self.folder, NOTE_FILE).replacing(goes=lambda _: False) as stage:
            profile = None
            with suppress(InputError):  # known filters leave no profile
                if hasattr(self._separator, "profile"):  # nor need a separator of the user's own
                    profile = self._separator.profile()
            known, given = profile.names if profile else {}, self._names()
            names = {stem: name for stem, name in known.items() if name not in given.values()} | {**given}
            if profile:  # an edit of the take finds the names there
                profile.named({stem: names.get(stem) for stem in profile.sources}).save(stage(PROFILE))
            write_turns(stage, self.folder.name, dict(enumerate(self._meter.intervals() if self._meter else ())), names)
