"""Gives the people of a recording the stems that they had in an earlier one."""

from dataclasses import replace

import numpy as np

from rtbss.limits import MAX_SOURCES
from rtbss.profile import Profile
from rtbss.result import Separation
from rtbss.sources.survey import Survey


class Reseating:
    """Their covariances are learned anew all the same, so a profile that has gone stale cannot spoil the stems."""

    def __init__(self, known: Profile, survey: Survey, least_stems: int) -> None:
        self._known, self._stems = known, known.stems_for(survey)
        self._learned = self._both = known
        self._count = max(least_stems, *(stem + 1 for stem in (-1, *known.sources, *self._stems.values())))
        self._unseated = [stem for stem in range(survey.found) if stem not in self._stems]

        def called(stems: set[int]) -> str:
            return ", ".join(known.names.get(stem, f"source {stem + 1}") for stem in sorted(stems))

        here, notices = set(self._stems.values()), []
        if absent := known.sources.keys() - here:
            notices.append(f"in the profile but not found here, so silent: {called(absent)}")
        if new := here - known.sources.keys():
            notices.append(f"not in the profile: {called(new)}")
        if self._unseated:
            notices.append(f"all {MAX_SOURCES} stems are taken, so {len(self._unseated)} more stayed in the background")
        self._notices = tuple(notices)

    def apply(self, part: Separation) -> Separation:
        """The same part on those stems, with a profile of both recordings."""
        if part.profile and part.profile is not self._learned:  # the parts of a piece share one
            self._learned, self._both = part.profile, self._known.followed_by(part.profile.regrouped(self._stems))
        return replace(
            part,
            stems=self._moved(part.stems),
            background=part.background + part.stems[self._unseated].sum(axis=0),
            active=self._moved(part.active),
            dry=None if part.dry is None else self._moved(part.dry),
            profile=self._both,
            notices=part.notices + self._notices,
        )

    def _moved(self, rows: np.ndarray) -> np.ndarray:
        moved = np.zeros((self._count, *rows.shape[1:]), rows.dtype)
        for old, new in self._stems.items():
            moved[new] += rows[old]
        return moved
