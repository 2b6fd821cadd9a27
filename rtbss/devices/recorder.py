"""Keeping a take: the raw input, the stems and the background, aligned, written off the audio path."""

import re
import threading
from collections import deque
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from rtbss.storage.growing_wav import GrowingWav
from rtbss.storage.names import INPUT, stem_names

WRITE_SECONDS = 0.25  # between writes: what a kill can lose
MAX_WAITING_BYTES = 2**29  # how far a slow disk may fall behind before the run ends
BATCH_FRAMES = 2**15  # bounds the memory and the time of one write


def new_take(folder: Path) -> Path:
    """Make ``take_001``, or the next after the highest there is."""
    folder.mkdir(parents=True, exist_ok=True)
    taken = (re.fullmatch(r"take_(\d+)", entry.name) for entry in folder.iterdir())
    number = max((int(found[1]) for found in taken if found), default=0)
    while True:
        number += 1
        try:
            (take := folder / f"take_{number:03}").mkdir()
        except FileExistsError:  # another run was quicker
            continue
        return take


class Recorder:
    """Writes ``input.wav``, ``source_1.wav``, ... and ``background.wav`` into a new take under `folder`.

    The stems come `latency` frames behind the input, and are moved back. Silence may be given as a
    broadcast array, which takes no memory.
    """

    def __init__(self, folder: Path, sample_rate: int, channels: int, stems: int, latency: int) -> None:
        self.take = new_take(folder)
        names = [INPUT, *stem_names(stems)]
        with ExitStack() as stack:
            self._files = []
            for name in names:
                self._files.append(GrowingWav(self.take / f"{name}.wav", sample_rate, channels))
                stack.callback(self._files[-1].close)
            self._open_files = stack.pop_all()
        self._max_waiting = MAX_WAITING_BYTES // (4 * channels * (stems + 1))
        self._waiting: deque[tuple[np.ndarray, np.ndarray]] = deque()
        self._unmatched = np.zeros((0, channels), np.float32)  # input whose stems are still to come
        self._early = latency  # stem frames from before the take began
        self._added = 0
        self._error: Exception | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="rtbss-recorder", daemon=True)
        self._thread.start()

    def add(self, audio: np.ndarray, stems: np.ndarray) -> None:
        """Hand over ``(frames, channels)`` and ``(stems, frames, channels)``, which must not change later."""
        self._waiting.append((audio, stems))
        self._added += audio.shape[0] if audio.strides[0] else 0

    def check(self) -> None:
        """Raise what went wrong in writing."""
        if isinstance(self._error, OSError):
            cause = self._error.strerror or self._error
            raise OSError(f"{self.take}: recording stopped ({cause}); what was written is kept") from self._error
        if self._error:
            raise self._error
        if self._added - self._files[0].frames > self._max_waiting:
            raise OSError(f"{self.take}: recording stopped, as the disk is too slow; what was recorded is kept")

    def close(self) -> None:
        """Write the rest, and close the files."""
        self._closing.set()
        self._thread.join()
        self.check()

    def _run(self) -> None:
        try:
            with self._open_files:
                while not self._closing.wait(WRITE_SECONDS):
                    self._write_waiting()
                self._write_waiting()
                # Input that the separator never answered is kept all the same, as background.
                self._early = 0
                self._write([], [np.zeros((len(self._files) - 2, *self._unmatched.shape), np.float32)])
        except Exception as error:
            self._error = error

    def _write_waiting(self) -> None:
        while self._waiting:
            inputs, stems, frames = [], [], 0
            while self._waiting and frames < BATCH_FRAMES:
                audio, separated = self._waiting.popleft()
                if len(audio) > BATCH_FRAMES:
                    self._waiting.appendleft((audio[BATCH_FRAMES:], separated[:, BATCH_FRAMES:]))
                    audio, separated = audio[:BATCH_FRAMES], separated[:, :BATCH_FRAMES]
                inputs.append(audio)
                stems.append(separated)
                frames += len(audio)
            self._write(inputs, stems)

    def _write(self, inputs: list[np.ndarray], separated: list[np.ndarray]) -> None:
        stems = np.concatenate(separated, axis=1)
        stems, self._early = stems[:, self._early :], max(self._early - stems.shape[1], 0)
        audio, self._unmatched = np.split(np.concatenate([self._unmatched, *inputs]), [stems.shape[1]])
        background = np.where(np.isfinite(audio), audio, 0) - stems.sum(axis=0)
        for file, samples in zip(self._files, [audio, *stems, background], strict=True):
            file.append(samples)
        for file in self._files:  # only now, so that a full disk leaves them all one length
            file.commit(file.frames + len(audio))
