"""The options that decide what a run writes."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

import rtbss
from rtbss.checks import (
    check_channels,
    check_learns_profile,
    check_most_sources,
    check_rate,
    check_settings,
    whole_number,
)
from rtbss.errors import InputError
from rtbss.files.inputs import AudioInput, Excerpt, Joined
from rtbss.files.notes import layout_of
from rtbss.files.summary import Summary, digest
from rtbss.limits import MAX_RATE, MIN_RATE
from rtbss.methods import METHODS, names_with
from rtbss.storage.choice import Numbers, as_numbers
from rtbss.storage.names import profile_file
from rtbss.storage.reading import PathLike, Recording, as_paths, check_distinct, check_selection
from rtbss.storage.writing import check_format


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The keyword options of `separate_file` and `separate_many`.

    Attributes:
        sources, max_sources, method, seed, fixed_filters: As for `rtbss.separate`.
        profile: A saved profile, or the folder of an earlier result, whose people keep their stems and names.
        filters: Known room responses, one multichannel file per source.
        channels, start, duration, track: What to read, as for `Recording`.
        join: The files are consecutive parts of one recording.
        output_rate: Of the stems, in hertz. By default the input's.
        format: ``"wav"`` (float, which cannot clip), ``"wav24"``, ``"wav16"``, ``"flac"`` or ``"flac16"``.
        mono: Write each stem at its strongest microphone only.
        dry: Also write each source without the room. Needs ``"mdct"`` or ``"leglaive2017"``.
        report: Also write ``report.html``.
        positions, ambix: For azimuths, as for `rtbss.Profile.azimuths`. `positions` may also be a text file.
    """

    sources: int | None = None
    method: str = "wiener"
    seed: int = 0
    filters: Sequence[PathLike] = ()
    fixed_filters: bool = False
    channels: Sequence[int] | None = None
    start: float = 0.0
    duration: float | None = None
    track: Numbers = None
    format: str = "wav"
    mono: bool = False
    dry: bool = False
    report: bool = False
    max_sources: int | None = None
    profile: PathLike | None = None
    join: bool = False
    output_rate: int | None = None
    positions: Any = None
    ambix: bool = False

    def __post_init__(self) -> None:
        # Absolute, since a cluster's workers have working folders of their own.
        object.__setattr__(self, "filters", [path.absolute() for path in as_paths(self.filters or ())])
        check_settings(self.sources, self.method, bool(self.filters), self.fixed_filters)
        self._check_count()
        if self.profile is not None:
            if not isinstance(self.profile, str | os.PathLike):
                raise InputError("profile must be the path of a saved profile, or of a result's folder")
            object.__setattr__(self, "profile", profile_file(self.profile).absolute())
            check_learns_profile(self.method, bool(self.filters), "a profile")
        if self.layout:
            check_learns_profile(self.method, bool(self.filters), "the microphones' layout")
        if self.output_rate is not None:
            rate = whole_number("the output rate in Hz", self.output_rate, MIN_RATE, MAX_RATE)
            object.__setattr__(self, "output_rate", rate)
        check_selection(self.channels, self.start, self.duration)
        check_format(self.format)
        if self.dry and not METHODS[self.method].gives_dry:
            raise InputError(f"only the {names_with('gives_dry')} method gives dry sources: add --method mdct")

    @cached_property
    def layout(self) -> Summary | None:
        """The microphones', as a summary holds it."""
        return layout_of(self.positions, self.ambix)

    def open(self, parts: Sequence[Sequence[PathLike]]) -> AudioInput:
        """What is chosen of a take, given the files of each of its consecutive parts."""
        if len(parts) == 1:
            return Recording(parts[0], self.channels, self.start, self.duration, self.track)
        check_distinct([path for paths in parts for path in as_paths(paths)], "parts of the recording")
        whole = Joined([Recording(paths, self.channels, track=self.track) for paths in parts])
        return Excerpt(whole, None, self.start, self.duration)

    def excerpt(self, pipe: AudioInput) -> AudioInput:
        """What is chosen of a pipe."""
        if self.track or self.join:
            raise InputError("a pipe has one track and one part, so it takes no --track or --join")
        return Excerpt(pipe, self.channels, self.start, self.duration)

    def check_input(self, audio: AudioInput) -> None:
        """Refuse at once what these settings cannot be used on."""
        check_channels(audio.channels)
        check_rate(audio.sample_rate)
        check_format(self.format, 1 if self.mono else audio.channels)
        if self.layout:
            layout_of(self.layout["positions"], self.ambix, audio.channels)

    def read_profile(self) -> "rtbss.Profile | None":
        """The one to start from, if there is one."""
        return rtbss.Profile.load(self.profile) if self.profile else None

    def read_filters(self, sample_rate: int, channels: int) -> np.ndarray | None:
        """The room responses, if there are any, as ``(sources, taps, channels)``."""
        if not self.filters:
            return None
        from rtbss.storage.filters import read_filters

        return read_filters(as_paths(self.filters), sample_rate, channels)

    def files(self) -> tuple[Path, ...]:
        """What a run reads besides the recording."""
        return as_paths(self.filters)

    def may_replace(self, profile: Path) -> bool:
        """Whether saving a profile there needs no `force`: a run may update the one that it started from."""
        return self.profile is not None and profile.exists() and profile.samefile(self.profile)

    def stored(self) -> dict[str, Any]:
        """Whatever changes the stems, as a summary holds it. Files count by their content."""
        stored = {"command": "separate", **asdict(self)}
        del stored["dry"], stored["report"], stored["positions"], stored["ambix"]
        stored |= {name: stored[name] or None for name in ("fixed_filters", "join")}  # as in summaries that lack them
        stored["profile"] = self.profile and digest(Path(self.profile))
        stored["channels"] = self.channels and list(self.channels)
        tracks = as_numbers(self.track)
        stored["track"] = tracks if tracks[1:] else next(iter(tracks), None)
        stored["filters"] = [digest(path) for path in as_paths(self.filters)]
        return {name: value.item() if isinstance(value, np.generic) else value for name, value in stored.items()}

    def _check_count(self) -> None:
        check_most_sources(self.max_sources, self.sources)
