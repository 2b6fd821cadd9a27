"""Keeping audio that cannot be had again, in files that open whatever becomes of the run."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import soundfile

from rtbss.signal.bad_samples import without_bad_samples
from rtbss.storage.growing_wav import GrowingWav
from rtbss.storage.names import ALL_INPUTS, INPUT, stem_names

BATCH_FRAMES = 2**15  # bounds the memory and the time of one write


def new_folder(parent: Path, names: Iterable[str]) -> Path:
    """Make the first of these that is not there. Two runs at once never get the same."""
    parent.mkdir(parents=True, exist_ok=True)
    for name in names:
        try:
            (parent / name).mkdir()
        except FileExistsError:
            continue
        return parent / name
    raise FileExistsError(f"{parent}: every name is taken")


def new_take(parent: Path) -> Path:
    """Make ``take_001``, or the next after the highest there is."""
    taken = (re.fullmatch(r"take_(\d+)", entry.name) for entry in parent.glob("take_*"))
    highest = max((int(found[1]) for found in taken if found), default=0)
    return new_folder(parent, (f"take_{number:03}" for number in itertools.count(highest + 1)))


class Recorder:
    """Writes ``input.wav``, ``source_1.wav``, ... and ``background.wav`` into an empty `folder`.

    The input is kept as soon as it is given, and its separation follows. If only some `columns` of its
    `channels` are separated, ``all_inputs.wav`` keeps all of them.
    """

    def __init__(
        self, folder: Path, sample_rate: int, channels: int, stems: int, columns: Sequence[int] | None = None
    ) -> None:
        self.folder, self._columns = folder, slice(None) if columns is None else list(columns)
        width = channels if columns is None else len(columns)
        with ExitStack() as stack:

            def start(name: str, channels: int) -> GrowingWav:
                file = GrowingWav(folder / f"{name}.wav", sample_rate, channels)
                stack.callback(file.close)
                return file

            self._input = start(INPUT, width)
            self._all_inputs = start(ALL_INPUTS, channels) if width < channels else None
            self._images = [start(name, width) for name in stem_names(stems)]
            self._open_files = stack.pop_all()

    @property
    def frames(self) -> int:
        """Of input that is kept."""
        return self._input.frames

    def add_input(self, audio: np.ndarray) -> None:
        """Keep the next ``(frames, channels)``."""
        with self._failing():
            self._input.write(audio[:, self._columns])
            if self._all_inputs:
                self._all_inputs.write(audio)

    def add_separated(self, stems: np.ndarray, background: np.ndarray) -> None:
        """Keep the next frames of the separation, which lines up with the input."""
        with self._failing():
            for file, image in zip(self._images, [*stems, background], strict=True):
                file.append(image)
            for file in self._images:  # only now, so that a full disk leaves them all one length
                file.commit(file.frames + len(background))

    def close(self) -> None:
        """Close the files. Input that was never separated becomes background."""
        with self._failing(), self._open_files:
            separated = min(file.frames for file in self._images)  # Ctrl-C may have come between two commits
            for file in self._images:
                file.commit(separated)
            with (self.folder / f"{INPUT}.wav").open("rb") as kept:
                for rest in soundfile.blocks(kept, BATCH_FRAMES, start=separated, stop=self.frames, dtype="float32"):
                    silence = np.zeros((len(self._images) - 1, *rest.shape), np.float32)
                    self.add_separated(silence, without_bad_samples(rest)[0])

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not error.strerror:
                raise
            raise OSError(f"{self.folder}: recording stopped ({error.strerror}); what was written is kept") from error
