"""Keeping audio that cannot be had again, in files that open whatever becomes of the run."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import soundfile

from rtbss.errors import InputError
from rtbss.signal.bad_samples import without_bad_samples
from rtbss.storage import writing
from rtbss.storage.growing_wav import FLOAT_BITS, GrowingWav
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


def check_format(format: str, inputs: int) -> None:
    """Refuse a format that cannot hold a take's input, which stays whole even beside mono stems."""
    writing.check_format(format)
    if writing.FORMATS[format].suffix == ".flac" and inputs > writing.MAX_FLAC_CHANNELS:
        raise InputError(f"FLAC holds up to {writing.MAX_FLAC_CHANNELS} channels, not {inputs} inputs; use wav24")


class Recorder:
    """Writes ``input.wav``, ``source_1.wav``, ... and ``background.wav`` into an empty `folder`.

    The input is kept as soon as it is given, and its separation follows. If only some `columns` of its
    `channels` are separated, ``all_inputs.wav`` keeps all of them. With `mono`, each stem and the background
    is kept at its strongest microphone only. A `format` of integers clips at full scale.
    """

    def __init__(
        self,
        folder: Path,
        sample_rate: int,
        channels: int,
        stems: int,
        columns: Sequence[int] | None = None,
        *,
        mono: bool = False,
        format: str = "wav",
    ) -> None:
        from rtbss.signal.microphones import StrongestMicrophones  # it brings numba, which is slow to import

        self.folder, self._columns = folder, slice(None) if columns is None else list(columns)
        width = channels if columns is None else len(columns)
        suffix, bits = writing.FORMATS[format]
        self._input_path, self._keeps_bad_samples = folder / (INPUT + suffix), bits == FLOAT_BITS
        self._strongest = StrongestMicrophones(sample_rate, stems + 1, width) if mono else None
        if self._strongest:  # or the first write would have to load the kernel
            self._strongest.process(np.zeros((stems + 1, 0, width)))
        with ExitStack() as stack:

            def start(name: str, channels: int) -> GrowingWav | writing.Flac:
                kind = GrowingWav if suffix == ".wav" else writing.Flac
                file = kind(folder / (name + suffix), sample_rate, channels, bits)
                stack.callback(file.close)
                return file

            self._input = start(INPUT, width)
            self._all_inputs = start(ALL_INPUTS, channels) if width < channels else None
            self._images = [start(name, 1 if mono else width) for name in stem_names(stems)]
            self._open_files = stack.pop_all()
        self._wavs = [file for file in self._images if isinstance(file, GrowingWav)]

    @property
    def frames(self) -> int:
        """Of input that is kept."""
        return self._input.frames

    def add_input(self, audio: np.ndarray) -> None:
        """Keep the next ``(frames, channels)``."""
        if not self._keeps_bad_samples:
            audio = without_bad_samples(audio)[0]
        with self._failing():
            self._input.write(audio[:, self._columns])
            if self._all_inputs:
                self._all_inputs.write(audio)

    def add_separated(self, stems: np.ndarray, background: np.ndarray) -> None:
        """Keep the next frames of the separation, which lines up with the input."""
        images = [*stems, background]
        if self._strongest:
            images = list(self._strongest.process(np.array(images)).T[..., None])
        with self._failing():
            for file, image in zip(self._images, images, strict=True):
                (file.append if isinstance(file, GrowingWav) else file.write)(image)
            for file in self._wavs:  # only now, so that a full disk leaves them all one length
                file.commit(file.frames + len(background))

    def close(self) -> None:
        """Close the files. Input that was never separated becomes background."""
        with self._failing(), self._open_files:
            separated = min(file.frames for file in self._images)  # Ctrl-C may have come between two commits
            for file in self._wavs:
                file.commit(separated)
            if separated == self.frames:
                return
            if isinstance(self._input, writing.Flac):
                self._input.close()  # only then can it be read
            with self._input_path.open("rb") as kept:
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
