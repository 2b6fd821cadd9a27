"""The thread that moves the audio, or looks after a callback that does."""

import gc
import math
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from rtbss.devices.hosts.streams import CHECK_SECONDS, Streams
from rtbss.devices.path.base import AudioPath

WAIT_SLICE_SECONDS = 0.1  # on Windows, Ctrl-C is seen only between waits on a lock
SWITCH_SECONDS = 0.0002  # how long another Python thread may keep the worker waiting, each time it pauses

_found_intervals: list[float] = []  # by each run that is going; the first is the program's own
_changing = threading.Lock()


@contextmanager
def prompt_interpreter() -> Iterator[None]:
    """Keep Python's own pauses short: the wait for the GIL, and garbage collection over all loaded code."""
    with _changing:
        if not _found_intervals:
            gc.collect()  # or what earlier runs left would be frozen too, again and again
            gc.freeze()
        _found_intervals.append(sys.getswitchinterval())
        sys.setswitchinterval(SWITCH_SECONDS)
    try:
        yield
    finally:
        with _changing:  # runs may end in any order
            sys.setswitchinterval(_found_intervals.pop())
            if not _found_intervals:
                gc.unfreeze()


class Worker:
    """Runs `path` until it is finished, stopped or broken, and then closes `resources`."""

    def __init__(self, path: AudioPath, interface: Streams, resources: ExitStack) -> None:
        self._path, self._interface, self._resources = path, interface, resources
        self._stopping = False
        self._error: Exception | None = None
        self._ended = threading.Event()
        threading.Thread(target=self._run, name="rtbss-audio", daemon=True).start()

    def stop(self) -> None:
        """Ask it to end. It takes no lock, so a signal handler may call it."""
        self._stopping = True

    def wait(self, timeout: float | None) -> bool:
        """Whether it ended in time. What broke it is raised, once."""
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        while not self._ended.wait(min(max(deadline - time.monotonic(), 0), WAIT_SLICE_SECONDS)):
            if time.monotonic() >= deadline:
                return False
        error, self._error = self._error, None
        if error:
            raise error
        return True

    def _run(self) -> None:
        try:
            with self._resources:
                self._move_audio()
        except Exception as error:
            self._error = error
        finally:
            self._ended.set()

    def _move_audio(self) -> None:
        path, check_at = self._path, 0.0
        try:
            while not (self._stopping or path.finished):
                if (now := time.monotonic()) >= check_at:
                    check_at = now + CHECK_SECONDS
                    self._interface.check()
                    path.maintain()
                    path.state_latency()
                elif not path.step():
                    time.sleep(path.poll_seconds)
        except OSError:  # a device or the disk failed, but the separator still has its last stems to give
            path.finish()
            raise
        path.finish()
        while path.sounding:
            self._interface.wait(CHECK_SECONDS / 5)
