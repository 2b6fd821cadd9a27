"""Learning beside a stream: one lesson at a time on a thread, whose result the stream takes over between hops."""

import warnings
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Generic, TypeVar

Lesson = TypeVar("Lesson")


@dataclass
class Learning:
    """How a stream's learners are doing. Any thread may use it.

    Attributes:
        paused: Start no lesson, to save time. Unlike in a frozen stream, the audio is still kept for the next.
        failures: How many lessons ended in an exception, so that the last filter was kept.
        fault: The last such exception, in words.
        failing: The learners whose latest lesson did.
    """

    paused: bool = False
    failures: int = 0
    fault: str | None = None
    failing: set[str] = field(default_factory=set)


class HandOver(Generic[Lesson]):
    """A lesson is taken over `patience` hops after its start or, if that is None, as soon as it is ready."""

    def __init__(self, name: str, learning: Learning, patience: int | None) -> None:
        self._name, self._learning, self._patience = name, learning, patience
        self._thread = ThreadPoolExecutor(1, f"rtbss-{name}")
        self._pending: Future[Lesson] | None = None
        self._started_at = 0

    @property
    def ready(self) -> bool:
        """Whether a lesson may start."""
        return not (self._pending or self._learning.paused)

    @property
    def failed(self) -> bool:
        """Whether the latest lesson ended in an exception, and so may have left its learner half changed."""
        return self._name in self._learning.failing

    def start(self, hop: int, learn: Callable[[], Lesson]) -> None:
        """Start a lesson at this hop of the stream."""
        self._pending, self._started_at = self._thread.submit(learn), hop

    def collect(self, hop: int) -> Lesson | None:
        """The lesson that is due at this hop, if there is one and it did not fail."""
        pending, learning = self._pending, self._learning
        if not pending or not (pending.done() if self._patience is None else hop >= self._started_at + self._patience):
            return None
        error = pending.exception()
        self._pending = None
        if error is None:
            learning.failing.discard(self._name)
            return pending.result()
        learning.fault = f"{type(error).__name__}: {error}"
        learning.failures += 1
        learning.failing.add(self._name)
        if self._patience is not None:  # printing could hold up a real-time stream
            warnings.warn(f"learning failed, so the last filter is kept: {learning.fault}", RuntimeWarning, 1)
        return None

    def forget(self) -> None:
        """Drop the lesson that is under way."""
        self._pending = None
        self._learning.failing.discard(self._name)

    def close(self, wait: bool = True) -> None:
        """End the thread, once the lesson that is under way is over."""
        self._thread.shutdown(wait, cancel_futures=True)
