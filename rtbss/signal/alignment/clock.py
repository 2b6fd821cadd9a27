"""How the time of one recorder reads on another."""

from dataclasses import dataclass

import numpy as np

FAR_SECONDS = 1e6  # a clock runs on at its last rate for this long, past the end of any recording
INSTANT_SECONDS = 1e-6  # what a skip takes on the side that missed it, so that every clock has an inverse


@dataclass(frozen=True, eq=False)
class Clock:
    """A rising line through knots: second `given[k]` of one timeline is second `shown[k]` of the other."""

    given: np.ndarray
    shown: np.ndarray

    @classmethod
    def ahead_by(cls, seconds: float) -> "Clock":
        """One that keeps the same rate."""
        ends = np.array([-FAR_SECONDS, FAR_SECONDS])
        return cls(ends, ends + seconds)

    @classmethod
    def through(cls, given: np.ndarray, shown: np.ndarray) -> "Clock":
        """One that goes on beyond two or more knots."""
        first, last = np.diff(shown)[[0, -1]] / np.diff(given)[[0, -1]]
        return cls(
            np.r_[given[0] - FAR_SECONDS, given, given[-1] + FAR_SECONDS],
            np.r_[shown[0] - FAR_SECONDS * first, shown, shown[-1] + FAR_SECONDS * last],
        )

    @classmethod
    def skipping(cls, times: np.ndarray, leads: np.ndarray) -> "Clock":
        """One that is ahead by `leads[0]`, and from each of the `times` on by the next."""
        given, shown = [-FAR_SECONDS], [leads[0] - FAR_SECONDS]
        for time, before, after in zip(times, leads[:-1], leads[1:], strict=True):
            start = max(time - max(0, before - after) / 2, given[-1] + INSTANT_SECONDS)
            end = start + max(0, before - after) + INSTANT_SECONDS
            given, shown = [*given, start, end], [*shown, start + before, end + after]
        return cls(np.r_[given, FAR_SECONDS], np.r_[shown, FAR_SECONDS + leads[-1]])

    def __call__(self, seconds: np.ndarray | float) -> np.ndarray:
        return np.interp(seconds, self.given, self.shown)

    @property
    def steady(self) -> bool:
        """Whether it neither drifts nor skips."""
        return len(self.given) == 2

    @property
    def inverse(self) -> "Clock":
        return Clock(self.shown, self.given)

    def then(self, other: "Clock") -> "Clock":
        """What `other` shows at the time that this one shows."""
        if self.steady and other.steady:
            return Clock.ahead_by(float(other(self(0.0))))
        inner = np.union1d(self.given[1:-1], self.inverse(other.given[1:-1]))
        given = np.r_[-FAR_SECONDS / 2, inner, FAR_SECONDS / 2]
        given = np.clip(given, self.inverse(other.given[0]), self.inverse(other.given[-1]))
        return Clock(given, other(self(given)))

    def skips(self) -> np.ndarray:
        """``(skips, 2)``: the given second of each, and by how much the shown time leaps ahead or falls behind."""
        given, shown = np.diff(self.given), np.diff(self.shown)
        leaps = np.maximum(given, shown) > 2 * np.minimum(given, shown)
        firsts, ends = np.flatnonzero(np.diff(leaps, prepend=False, append=False)).reshape(-1, 2).T
        leads = self.shown - self.given
        return np.column_stack([self.given[firsts], leads[ends] - leads[firsts]])

    def drift(self, start: float, end: float) -> float:
        """By what part it runs fast between two given seconds, on average and without its skips."""
        leaps = [leap for time, leap in self.skips() if start <= time < end]
        gained = self(end) - self(start) - (end - start) - sum(leaps)
        return float(gained / (end - start + sum(leap for leap in leaps if leap < 0)))
