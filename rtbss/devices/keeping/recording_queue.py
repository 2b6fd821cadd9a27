"""Recording on a thread of its own, so that the audio path never waits for the disk."""

import threading
from collections import deque
from contextlib import closing

import numpy as np

from rtbss.storage.recorder import BATCH_FRAMES, Recorder

WRITE_SECONDS = 0.25  # between writes: what a kill can lose
MAX_WAITING_BYTES = 2**29  # how far a slow disk may fall behind before the run ends

Entry = tuple[np.ndarray, np.ndarray, np.ndarray]  # input, stems and background


class RecordingQueue:
    """Feeds `recorder`, and closes it."""

    def __init__(self, recorder: Recorder) -> None:
        self.folder, self._recorder = recorder.folder, recorder
        self._waiting: deque[Entry] = deque()
        self._bytes_added = self._bytes_written = 0  # each is changed by one thread only
        self._error: Exception | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="rtbss-recorder", daemon=True)
        self._thread.start()

    def add(self, audio: np.ndarray, stems: np.ndarray, background: np.ndarray) -> None:
        """Hand over the next input, and the next of its separation. They must not change later."""
        self._waiting.append(entry := (audio, stems, background))
        self._bytes_added += _bytes_held(entry)

    def check(self) -> None:
        """Raise what went wrong in writing."""
        if self._error:
            raise self._error
        if self._bytes_added - self._bytes_written > MAX_WAITING_BYTES:
            raise OSError(f"{self.folder}: recording stopped, as the disk is too slow; what was recorded is kept")

    def close(self) -> None:
        """Write the rest, and close the files."""
        self._closing.set()
        self._thread.join()
        self.check()

    def _run(self) -> None:
        try:
            with closing(self._recorder):
                while not self._closing.wait(WRITE_SECONDS):
                    self._write_waiting()
                self._write_waiting()
        except Exception as error:
            self._error = error

    def _write_waiting(self) -> None:
        while self._waiting:
            batch, frames = [], 0
            while self._waiting and frames < BATCH_FRAMES:
                entry = self._waiting.popleft()
                if len(entry[0]) > BATCH_FRAMES:
                    self._waiting.appendleft(_part(entry, slice(BATCH_FRAMES, None)))
                    entry = _part(entry, slice(BATCH_FRAMES))
                batch.append(entry)
                frames += len(entry[0])
            audio, stems, background = (np.concatenate(arrays, axis=-2) for arrays in zip(*batch, strict=True))
            self._recorder.add_input(audio)
            self._recorder.add_separated(stems, background)
            self._bytes_written += sum(map(_bytes_held, batch))


def silence(*shape: int) -> np.ndarray:
    """Zeros that take no memory."""
    return np.broadcast_to(np.float32(0), shape)


def _part(entry: Entry, frames: slice) -> Entry:
    audio, stems, background = entry
    return audio[frames], stems[:, frames], background[frames]


def _bytes_held(entry: Entry) -> int:
    return sum(array.nbytes for array in entry if array.strides[-1])
