"""Doing less when the computer cannot keep up, and trying more again later."""

import math
from enum import IntEnum

FULL_LOAD = 0.9  # at this share of real time, a backlog is never made up
BUSY_LOAD = 0.5  # from here up, lateness comes from the work, and not from too short a buffer
STUMBLES, STUMBLE_MEMORY_SECONDS = 3, 5.0  # late windows at that load, over about this long, that pause learning
WINDOW_SECONDS = 0.2  # of one measurement
STRAIN_SECONDS = 0.5  # of work without a break, in several windows; less would take a hiccup for an overload
TRIAL_SECONDS = 1.0  # after work is taken up again, the first lateness ends it, so a failed trial is a brief dropout
RELAPSE_SECONDS = 30.0  # an overload this soon after a trial is the same one
FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 5.0, 120.0  # the wait doubles with each relapse


class Shed(IntEnum):
    """What is left undone. Each includes those before it."""

    NOTHING = 0
    LEARNING = 1
    SEPARATION = 2


class Shedder:
    """Decides `shed` from what each block costs. Its time is that of the audio."""

    def __init__(self, hop_seconds: float) -> None:
        self.shed = Shed.NOTHING
        self._hop_seconds = hop_seconds
        self._retry_after = FIRST_RETRY_SECONDS
        self._since_change, self._since_trial = 0.0, math.inf
        self._stumbles = 0.0
        self._strain: list[float] = []  # the busy time of each strained window in a row
        self._start_window()

    def add(self, seconds: float, busy_seconds: float, behind: bool) -> None:
        """A block of `seconds` took `busy_seconds`. `behind` says that it came late."""
        self._seconds += seconds
        self._busy_seconds += busy_seconds
        self._behind |= behind
        self._since_change += seconds
        self._since_trial += seconds
        if self._seconds < self._hop_seconds:  # the work comes once a hop
            return
        strained = self._behind and self._busy_seconds > FULL_LOAD * self._seconds
        if strained and self._since_trial < TRIAL_SECONDS:
            self._shed_more()
        elif max(self._seconds, self._busy_seconds) >= WINDOW_SECONDS:
            self._strain = [*self._strain, self._busy_seconds] if strained else []
            self._stumbles *= math.exp(-self._seconds / STUMBLE_MEMORY_SECONDS)
            self._stumbles += self._behind and self._busy_seconds > BUSY_LOAD * self._seconds
            self._start_window()
            overloaded = len(self._strain) > 1 and sum(self._strain) >= STRAIN_SECONDS
            if overloaded or (self._stumbles > STUMBLES and not self.shed):  # stems with gaps still beat none
                self._shed_more()
            elif self.shed and not strained and self._since_change >= self._retry_after:
                self._change_to(Shed(self.shed - 1))
                self._since_trial = 0.0

    def _shed_more(self) -> None:
        if self.shed == Shed.SEPARATION:
            self._strain.clear()
            return
        relapse = self._since_trial < RELAPSE_SECONDS
        self._retry_after = min(2 * self._retry_after, LAST_RETRY_SECONDS) if relapse else FIRST_RETRY_SECONDS
        self._since_trial = math.inf
        self._change_to(Shed(self.shed + 1))

    def _change_to(self, shed: Shed) -> None:
        self.shed, self._since_change, self._strain, self._stumbles = shed, 0.0, [], 0.0
        self._start_window()

    def _start_window(self) -> None:
        self._seconds, self._busy_seconds, self._behind = 0.0, 0.0, False
