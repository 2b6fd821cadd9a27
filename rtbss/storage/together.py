"""The tracks of one take as one recording."""

from collections.abc import Sequence

from rtbss.storage.lineup import Lineup, surveying
from rtbss.storage.retimed import Timing, on_one_timeline
from rtbss.storage.track import Track


def aligned(tracks: Sequence[Track]) -> tuple[list[Track], list[str]]:
    """The tracks on one clock, and what to say of that. One recorder's tracks stay as they are."""
    with surveying(tracks) as survey:
        lineup = Lineup(survey, [list(range(track.channels)) for track in tracks])
        lineup.check_one_take()
    leaders = [lineup.leader(group) for group in lineup.groups]
    clocks = {number: clock for leader in leaders for number, clock in lineup.clocks(leader).items()}
    reference = tracks[leaders[0]].name
    timings = {number: Timing.of(clock, survey.seconds(number)) for number, clock in sorted(clocks.items())}
    notices = [f"{tracks[k].name}: {text}" for k, each in timings.items() if (text := each.describe(reference))]
    rates = {track.sample_rate for track in tracks}
    if not notices and len(rates) == 1:
        # A crash leaves a take's files uneven, and so may a camera its tracks. They end with the shortest.
        crashed = any(track.faults for track in tracks) or len({track.path for track in tracks}) == 1
        if crashed or len(set(survey.frames)) == 1:
            return list(tracks), []
    placed = on_one_timeline(survey, clocks)
    notices.append(
        f"the tracks were laid on the clock of {reference} at {max(rates)} Hz, from the earliest start to the "
        "latest end; each is silent where it did not run"
    )
    return [placed[number] for number in range(len(tracks))], notices
