"""Signal handlers that raise, but not where that would do harm. This imports nothing slow, as it comes first."""

import re
import signal
import threading
from collections.abc import Callable
from types import FrameType

RETRY_SECONDS = 0.02
# An import may drop an exception or make another of it. The compiler may keep a lock, for which other threads wait.
# A pool may lose track of a new thread, for which the exit waits.
_FRAGILE = re.compile(
    r"importlib\._bootstrap|_frozen_importlib|llvmlite\.|numba\.core\.compiler_lock:(acquire|release|__)"
    r"|concurrent\.futures\.thread:submit"
)


def raising(error: BaseException) -> Callable[[int, FrameType | None], None]:
    """A handler that raises `error` as soon as the main thread can bear it. Signals count as one until then."""
    waiting = False

    def again(number: int) -> None:
        nonlocal waiting
        waiting = False
        signal.raise_signal(number)

    def handle(number: int, frame: FrameType | None) -> None:
        nonlocal waiting
        if waiting:
            return
        while frame and not _FRAGILE.match(f"{frame.f_globals.get('__name__')}:{frame.f_code.co_name}"):
            frame = frame.f_back
        if not frame:
            raise error
        waiting = True
        later(RETRY_SECONDS, lambda: again(number))

    return handle


def later(seconds: float, action: Callable[[], None]) -> None:
    """In a thread that does not keep the program from ending."""
    timer = threading.Timer(seconds, action)
    timer.daemon = True
    timer.start()
