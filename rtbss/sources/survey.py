"""Decides which stems a recording has, and where each one's source is in each piece."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from rtbss.limits import MAX_SOURCES
from rtbss.models.mixture.directions import Directions
from rtbss.models.mixture.labelling import first_guess
from rtbss.signal.channels import Channels
from rtbss.sources import voices
from rtbss.sources.counting import find_sources
from rtbss.sources.independence import DOUBTFUL, count_sources, independent
from rtbss.sources.onsets import Onsets
from rtbss.sources.panning import find_panned
from rtbss.sources.tracker import ESTABLISHED, LEAST_SPEECH, Talker, Tracker

PLACES = 2 * MAX_SOURCES  # directions that are followed, as one talker may use several
BEYOND_DOUBT = 3.0  # standing that needs no second opinion, even among the many pieces of a long recording
ENOUGH_VOTES = 3  # for or against a doubtful source, one from each piece
VOICE_KNOWN = 10 * ESTABLISHED  # support after which a voice print gains little from more speech


@dataclass(frozen=True)
class ActiveSources:
    """The stems that sound in one piece, and their directions."""

    stems: list[int]
    directions: Directions

    @classmethod
    def undirected(cls, count: int, channels: int) -> "ActiveSources":
        """The first `count` stems, for a method that needs no directions."""
        return cls(list(range(count)), Directions.none(channels))


def survey_clip(audio: np.ndarray, sample_rate: int, sources: int | None) -> ActiveSources:
    """For a recording that is one piece. Its stems are in order of direction."""
    onsets = Onsets.of(audio, sample_rate)
    directions = find_panned(onsets.plain, onsets.grid, sources)
    if directions is None:
        directions = find_sources(onsets, sources).directions if sources else count_sources(audio, sample_rate, onsets)
    return ActiveSources(list(range(len(directions))), directions[directions.order()])


def survey_pieces(
    pieces: Iterable[tuple[np.ndarray, int]], sample_rate: int, channels: Channels, sources: int | None
) -> list[ActiveSources]:
    """For a longer one, as each piece's audio and first frame. Its stems are in order of first appearance."""
    tracker, sightings, votes = Tracker(PLACES, counted=True, least_standing=DOUBTFUL[0]), [], Counter[int]()

    def confirmed(talker: Talker) -> bool:
        return votes[talker.name] > 0 and talker.support >= LEAST_SPEECH

    for recorded, first_frame in pieces:
        audio, start = channels.reduce(recorded), first_frame / sample_rate
        tracker.observe(Onsets.of(audio, sample_rate), start, start)
        tracker.drop_copies()
        _examine(tracker, votes, audio, sample_rate)
        present = tracker.present()
        sightings.append([tracker.talkers[stem] for stem in present])
        tracker.talkers = {stem: one for stem, one in tracker.talkers.items() if stem in present or confirmed(one)}
    ranked = sorted(tracker.talkers.items(), key=lambda item: (not confirmed(item[1]), -item[1].support))
    tracker.talkers = dict(ranked[: max(sum(map(confirmed, tracker.talkers.values())), sources or 0)])
    stem_of = _stems_by_name(tracker, sources)
    active = []
    for heard in sightings:
        heard = [talker for talker in heard if talker.name in stem_of]
        directions = sum((talker.direction for talker in heard), Directions.none(len(channels.kept)))
        active.append(ActiveSources([stem_of[talker.name] for talker in heard], directions))
    return active


def _examine(tracker: Tracker, votes: Counter[int], audio: np.ndarray, sample_rate: int) -> None:
    """Separate a piece roughly, if someone in it is still in doubt or has too short a voice print."""
    present = tracker.present()
    heard = [tracker.talkers[stem] for stem in present]
    for talker in heard:
        if talker.standing > BEYOND_DOUBT:
            votes[talker.name] = ENOUGH_VOTES
    doubtful = [abs(votes[talker.name]) < ENOUGH_VOTES for talker in heard]
    if any(doubtful) or any(votes[one.name] > 0 and one.support - one.recent < VOICE_KNOWN for one in heard):
        guess = first_guess(audio, sample_rate, tracker.directions(present, audio.shape[1]))
        tracker.listen(present, voices.describe(guess, sample_rate))
        verdicts = independent(audio, sample_rate, guess, np.array([talker.standing for talker in heard]))
        for talker, voting, real in zip(heard, doubtful, verdicts, strict=True):
            votes[talker.name] += voting * (1 if real else -1)


def _stems_by_name(tracker: Tracker, sources: int | None) -> dict[int, int]:
    """Decided at the end, when it is known who never came back to an earlier place, and so may have moved."""
    everyone = {talker.name: talker for talker in tracker.talkers.values()}
    moves = tracker.reunite(np.inf, -np.inf) if len(everyone) > (sources or 0) else {}
    people: dict[int, list[Talker]] = {}  # each one's places, under the name of the latest
    for name in sorted(everyone):
        people[name] = [*people.pop(moves.get(name, name), []), everyone[name]]
    ranked = sorted(people.values(), key=lambda places: -sum(place.support for place in places))
    owners = ranked[: sources or MAX_SOURCES]
    for surplus in ranked[len(owners) :] if sources else []:
        # With the count given, an extra place belongs to the nearest talker who was not heard meanwhile.
        if absent := [places for places in owners if all(_apart(a, b) for a in places for b in surplus)]:
            max(absent, key=lambda places: places[0].direction.likeness(surplus[0].direction)[0, 0]).extend(surplus)
    owners.sort(key=lambda places: min(place.name for place in places))
    return {place.name: stem for stem, places in enumerate(owners) for place in places}


def _apart(one: Talker, other: Talker) -> bool:
    return min(one.last_heard, other.last_heard) - max(one.first_heard, other.first_heard) < 1
