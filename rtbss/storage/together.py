"""The tracks of one take as one recording."""

import math
from collections.abc import Sequence

from rtbss.storage.lineup import Lineup, surveying
from rtbss.storage.retimed import Timing, on_one_timeline
from rtbss.storage.track import Track

LATENCY_SECONDS = 0.1  # by which one recorder's own channel may lag, as a microphone array's processed one does
BEYOND_SECONDS = 120  # read past what is wanted, so that a track that starts at its very end shares enough sound


def _lined_up(tracks: Sequence[Track], columns: Sequence[list[int]], seconds: float) -> Lineup:
    """By the first `seconds` of each, if that links them all."""
    with surveying(tracks, seconds=seconds) as survey:
        lineup = Lineup(survey, columns)
        if not (lineup.groups[1:] and max(map(survey.seconds, range(len(tracks)))) > seconds):
            lineup.check_one_take()
            return lineup
    return _lined_up(tracks, columns, math.inf)


def aligned(tracks: Sequence[Track], columns: Sequence[list[int]], seconds: float) -> tuple[list[Track], list[str]]:
    """The tracks on one clock, and what to say of that. One recorder's tracks stay as they are.

    Only the given `columns` of each count, and only the first `seconds` are sure to be in step.
    """
    survey = (lineup := _lined_up(tracks, columns, seconds + BEYOND_SECONDS)).survey
    leaders = [lineup.leader(group) for group in lineup.groups]
    clocks = {number: clock for leader in leaders for number, clock in lineup.clocks(leader).items()}
    rates, reference = {track.sample_rate for track in tracks}, tracks[leaders[0]].name
    timings = {number: Timing.of(clocks[number], survey.seconds(number)) for number in sorted(clocks)}
    notices = [f"{tracks[k].name}: {text}" for k, timing in timings.items() if (text := timing.describe(reference))]

    if len(rates) == 1 and all(clock.steady for clock in clocks.values()):
        shift = max(abs(timing.start) for timing in timings.values())
        if len(set(survey.frames)) == 1 and shift < LATENCY_SECONDS:
            lag = f"some tracks lag others by {shift:.3f} s, but they look like one recorder's, and were left so"
            return list(tracks), [lag] if shift else []
        # A crash leaves a take's files uneven, and so may a camera its tracks. They end with the shortest.
        if not shift and (any(track.faults for track in tracks) or len({track.path for track in tracks}) == 1):
            return list(tracks), []
    placed = on_one_timeline(survey, clocks)
    notices.append(
        f"the tracks were laid on the clock of {reference} at {max(rates)} Hz, from the earliest start to the "
        "latest end; each is silent where it did not run"
    )
    return [placed[number] for number in range(len(tracks))], notices
