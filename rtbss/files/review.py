"""What a result's turns and profile say: who spoke how much, and which stems may need an edit."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rtbss.files.summary import Summary, stem_of

if TYPE_CHECKING:
    from rtbss.profile import Profile

# Each of these trades a missed fault against a needless hint.
ALIKE = -1.0  # nats for two stems to be one person
SHADOW = 0.8  # the part of each one's time that two stems share, if one voice is spread over both
WORD_SECONDS = 0.8  # that the longest turn of a knock or a cough lasts
FAINT = 0.2  # of the energy that its part of the talk time would bring, for a crowd
NOISE_ALONE, PERSON_ALONE = 0.03, 0.1  # of its time, that a crowd or a machine sounds alone; and someone in a talk


class Talk(NamedTuple):
    """Seconds: that each two sources sound `together`, that each is `overlapped`, and that `anyone` or `several` do."""

    together: np.ndarray
    overlapped: np.ndarray
    anyone: float
    several: float

    @property
    def own(self) -> np.ndarray:
        """Each one's talk time."""
        return self.together.diagonal()


class Hint(NamedTuple):
    """A doubt, and the `options` of ``rtbss edit`` that act on it."""

    text: str
    options: str


def label(source: Summary) -> str:
    return source.get("name") or f"Source {stem_of(source) + 1}"


def talk_of(sources: Sequence[Summary]) -> Talk:
    edges = [np.ravel(source["active"]) for source in sources]
    times = np.unique(np.concatenate([[0.0], *edges]))
    on = np.array([np.searchsorted(own, times[:-1], "right") % 2 for own in edges]).reshape(len(edges), len(times) - 1)
    seconds, count = np.diff(times), on.sum(axis=0)
    return Talk(on * seconds @ on.T, on @ (seconds * (count > 1)), seconds @ (count > 0), seconds @ (count > 1))


def hints(sources: Sequence[Summary], talk: Talk, profile: "Profile | None") -> Iterator[Hint]:
    """Whoever has a name has been listened to, so is no noise, and is nobody else who has one."""
    rows, odds = np.flatnonzero(talk.own).tolist(), _odds(sources, profile)
    alone = 1 - talk.overlapped / np.maximum(talk.own, 1e-9)
    talkers, paired = np.count_nonzero(alone[rows] > PERSON_ALONE), set()
    for one, other in combinations(rows, 2):
        if sources[one].get("name") and sources[other].get("name"):
            continue
        shared = talk.together[one, other] / talk.own[[one, other]]
        if odds[one, other] > ALIKE and talkers:
            cause = "their voices or their seats are alike"
        elif shared.min() > SHADOW and talk.together[one, other] < talk.anyone / 2:
            cause = "they start and stop together"
        else:
            continue
        paired |= {one, other}
        pair = sources[one], sources[other]
        numbers = ",".join(str(stem_of(source) + 1) for source in pair)
        yield Hint(f"{' and '.join(map(label, pair))} may be one person: {cause}.", f"--merge {numbers}")
    for row in (row for row in rows if not sources[row].get("name") and rows[1:]):
        if max(end - start for start, end in sources[row]["active"]) <= WORD_SECONDS:
            cause = "it never sounds for longer than a word"
        elif sources[row]["share"] < FAINT * talk.own[row] / talk.own.sum() and talk.own[row] > talk.anyone / 2:
            cause = "it is faint, and sounds most of the time"
        elif talkers > 1 and alone[row] < NOISE_ALONE and row not in paired:
            cause = "it is hardly ever heard alone"
        else:
            continue
        yield Hint(f"{label(sources[row])} may be noise: {cause}.", f"--drop {stem_of(sources[row]) + 1}")


def _odds(sources: Sequence[Summary], profile: "Profile | None") -> np.ndarray:
    """That each two are one person. Nothing is known without a profile, or of a panned mix."""
    odds, places = np.full((len(sources), len(sources)), -np.inf), profile.sources if profile else {}
    known = {row: one for row, source in enumerate(sources) if (one := places.get(stem_of(source))) and not one.panned}
    if profile and len(known) > 1:
        from rtbss.sources.recognition import odds_of_one

        odds[np.ix_(list(known), list(known))] = odds_of_one(list(known.values()), profile.room)
    return odds
