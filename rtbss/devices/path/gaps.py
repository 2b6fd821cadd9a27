"""Noticing time for which an input gave no audio.

When the whole process is stopped, so is the callback, and no ring overflows. Only the clock shows the gap.
"""

from collections.abc import Callable

LEAST_GAP_SECONDS = 0.5  # shorter would take a sound server's hesitation for a loss
SETTLE_SECONDS = 0.15  # after a gap, in which a sound server may still deliver what it has buffered


class GapWatch:
    """Compares the frames that arrive with the clock. `burst` is the most that the driver delivers at once.

    Attributes:
        unbroken: The frames that are known to lie before any gap.
    """

    def __init__(self, clock: Callable[[], float], sample_rate: int, burst: int) -> None:
        self._clock, self._rate = clock, sample_rate
        self._least_gap = LEAST_GAP_SECONDS * sample_rate + burst
        self.accept(0)

    def accept(self, arrived: int) -> None:
        """Go on from here, with nothing missing."""
        self.unbroken, self._seen_at = arrived, self._clock()
        self._resumed_at: float | None = None

    def missing(self, arrived: int) -> int:
        """The frames that should have arrived besides these."""
        return max(round((self._clock() - self._seen_at) * self._rate) - (arrived - self.unbroken), 0)

    def poll(self, arrived: int) -> int:
        """The length of a gap after `unbroken`, once that is known, and else 0. Then call `accept`."""
        if arrived == self.unbroken:
            return 0
        if (missing := self.missing(arrived)) < self._least_gap:
            self.accept(arrived)
            return 0
        self._resumed_at = self._resumed_at or self._clock()
        return missing if self._clock() - self._resumed_at >= SETTLE_SECONDS else 0
