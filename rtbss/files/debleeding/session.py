"""The files of one session, from reading them to putting their cleaned likenesses in place."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from rtbss import checks
from rtbss.errors import InputError
from rtbss.files.corpus import find_takes
from rtbss.files.debleeding.account import Cleaned, CleanedChannel, CleanedTrack
from rtbss.files.debleeding.group import Group, Member, microphones
from rtbss.files.debleeding.outputs import claim, output_names
from rtbss.files.passes import Progress
from rtbss.limits import MAX_CHANNELS
from rtbss.signal.alignment.roles import Role
from rtbss.storage.choice import Numbers, as_numbers, chosen, offering_tracks
from rtbss.storage.failures import label_of, naming
from rtbss.storage.likeness import likeness
from rtbss.storage.lineup import Lineup, surveying
from rtbss.storage.publishing import Stage
from rtbss.storage.reading import PathLike, as_paths, check_distinct, unchanged
from rtbss.storage.retimed import Timing, on_one_timeline
from rtbss.storage.subtracting import Subtractor
from rtbss.storage.track import Track
from rtbss.storage.tracks import find_tracks

ALIGNING = 0.1  # its part of the time
MOST_CHANNELS = 2 * MAX_CHANNELS  # before copies and mixes are known


def debleed_files(
    paths: PathLike | Sequence[PathLike],
    output: PathLike,
    *,
    reduction_db: float | None = None,
    track: Numbers = None,
    force: bool = False,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Cleaned:
    """Write each track, less the other people's voices, to ``output/<its own name>``.

    Args:
        paths: The audio or video files of one session, or a folder of them. They need not be in step.
        reduction_db: Cut the bleed by no more than this.
        track: Which audio tracks of a video to clean, from 1. By default, all that are microphones.
        force: Replace files in `output`. An input is never replaced.
        threads: Cores to use; all by default.
        progress: Called with the part that is done, from 0 to 1.

    Raises:
        InputError, OSError: The folder is then as it was before.
    """
    checks.check_reduction(reduction_db)
    checks.check_threads(threads)
    numbers, inputs = as_numbers(track), _files(as_paths(paths))
    tracks = [each for some in chosen([find_tracks(path) for path in inputs], numbers) for each in some]
    session = _Session(tracks, Path(output), bool(numbers), progress or (lambda _: None))
    with (
        claim(Path(output), session.names, inputs, force).replacing(goes=lambda _: False) as stage,
        unchanged(inputs),
        naming(label_of(inputs)),
        offering_tracks(inputs),
    ):
        return session.clean(stage, reduction_db, threads)


def _files(paths: Sequence[Path]) -> list[Path]:
    files: list[Path] = []
    for path in paths:
        [take] = find_takes((), [path])
        if take.problem:
            raise InputError(take.problem)
        files += take.paths
    if not files:
        raise InputError("no file was given")
    check_distinct(files)
    return files


class _Session:
    """With `every_track`, a video's tracks are written even if they hold no microphone."""

    def __init__(self, tracks: Sequence[Track], folder: Path, every_track: bool, progress: Progress) -> None:
        self._tracks, self._folder, self._every_track, self._progress = tracks, folder, every_track, progress
        for track in tracks:
            with naming(str(track.path)):
                checks.check_rate(track.sample_rate)
        self._likenesses = [likeness(track) for track in tracks]
        self.names = output_names(tracks, self._likenesses)
        self._roles: list[list[Role]] = []
        self._accounts: dict[int, CleanedTrack] = {}
        self._notices: list[str] = []
        self._people = 0

    def clean(self, stage: Stage, reduction_db: float | None, threads: int | None) -> Cleaned:
        lineup, groups = self._line_up(scratch := stage(self.names[0]).parent)
        for place, numbers in enumerate(groups):
            with self._group(stage, lineup, numbers) as group:
                group.clean(reduction_db, scratch, threads, partial(self._report, place, len(groups)))
        for number in range(len(self._tracks)):
            if number not in self._accounts:
                self._pass_on(stage, number)
        self._progress(1.0)
        faults = [f"{track.path.name}: {fault}" for track in self._tracks for fault in sorted(track.faults)]
        accounts = tuple(self._accounts[number] for number in range(len(self._tracks)))
        return Cleaned(accounts, self._people, tuple(dict.fromkeys(faults + self._notices)))

    def _line_up(self, scratch: Path) -> tuple[Lineup, list[list[int]]]:
        """Also the groups that have something to clean. Refuses tracks that are not one session's microphones."""

        def aligning(part: float) -> None:
            self._progress(ALIGNING * part)

        if (channels := sum(track.channels for track in self._tracks)) < 2:
            raise InputError("mono, with only one channel; give a file for each microphone")
        _check_most(channels, MOST_CHANNELS)
        with surveying(self._tracks, scratch, aligning) as survey:
            if survey.bad:
                raise InputError(f"{self._tracks[min(survey.bad)].path}: the audio has NaN or infinite samples")
            self._roles = survey.roles()
            columns = [microphones(roles) for roles in self._roles]
            if sum(map(len, columns)) < 2 and len({track.path for track in self._tracks}) == 1:
                raise InputError("mono in effect: the channels are identical or silent; give two or more microphones")
            lineup = Lineup(survey, columns, aligning)
            related = self._related(lineup, columns)
        if related[1:]:
            sets = "; ".join(" + ".join(self._tracks[number].name for number in group) for group in related)
            self._notices.append(f"these share no sound with each other, and were cleaned apart: {sets}")
        return lineup, related

    def _related(self, lineup: Lineup, columns: Sequence[list[int]]) -> list[list[int]]:
        linked = any(group[1:] for group in lineup.groups)
        related = []
        for group in lineup.groups:
            _check_most(size := sum(len(columns[number]) for number in group), MAX_CHANNELS)
            # Beside the session's microphones, a lone pair of channels is a guest or music in stereo.
            beside = linked or (self._tracks[group[0]].number and lineup.groups[1:])
            if group[1:] or size > (2 if beside else 1):
                related.append(group)
        # Linked tracks, or one polyphonic file, are a session whatever else lies beside them.
        if lineup.groups and not linked and len(related) != 1:
            lineup.check_one_take()
        return related

    @contextmanager
    def _group(self, stage: Stage, lineup: Lineup, numbers: list[int]) -> Iterator[Group]:
        """With its files open, to be cleaned. Its account is then kept."""
        leader = lineup.leader(numbers)
        clocks = lineup.clocks(leader)
        with ExitStack() as stack:
            members = {
                number: Member(track, self._roles[number], stack.enter_context(self._open(stage, number)))
                for number, track in on_one_timeline(lineup.survey, clocks).items()
            }
            yield (group := Group(members))
        for number, member in members.items():
            track, output = self._tracks[number], self._folder / self.names[number]
            timing = self._tracks[leader].name, Timing.of(clocks[number], lineup.survey.seconds(number))
            channels = group.channels(number, self._people)
            self._accounts[number] = CleanedTrack(track.name, track.path, output, channels, *timing)
            if clipped := member.output.clipped:
                self._notices.append(f"{track.name}: {clipped} samples passed full scale, and were held there")
        self._people += group.people
        self._notices += group.notices

    def _pass_on(self, stage: Stage, number: int) -> None:
        track, roles = self._tracks[number], self._roles[number]
        channels = tuple(CleanedChannel("unrelated" if role.is_cleaned else role.kind) for role in roles)
        if heard := microphones(roles):
            self._notices.append(f"{track.name} shares no sound with any other track, so it comes back as it was")
        output = None
        if heard or self._every_track or not track.number:
            with self._open(stage, number) as subtractor:
                subtractor.copy()
            output = self._folder / self.names[number]
        self._accounts[number] = CleanedTrack(track.name, track.path, output, channels)

    @contextmanager
    def _open(self, stage: Stage, number: int) -> Iterator[Subtractor]:
        with self._likenesses[number].create(stage(self.names[number])) as write:
            yield Subtractor(self._likenesses[number], write)

    def _report(self, group: int, groups: int, part: float) -> None:
        self._progress(min(1.0, ALIGNING + (1 - ALIGNING) * (group + part) / groups))


def _check_most(channels: int, most: int) -> None:
    if channels > most:
        raise InputError(f"there are {channels} channels, and up to {MAX_CHANNELS} microphones are cleaned at once")
