"""The options that decide what a run writes."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rtbss.checks import check_settings
from rtbss.errors import InputError
from rtbss.files.summary import digest
from rtbss.methods import METHODS, names_with
from rtbss.storage.reading import PathLike, Recording, as_paths, check_selection
from rtbss.storage.writing import check_format


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The keyword options of `separate_file` and `separate_many`.

    Attributes:
        sources, method, seed, fixed_filters: As for `rtbss.separate`.
        filters: Known room responses, one multichannel file per source.
        channels, start, duration, track: What to read, as for `Recording`.
        format: ``"wav"`` (float, which cannot clip), ``"wav24"``, ``"wav16"``, ``"flac"`` or ``"flac16"``.
        mono: Write each stem at its strongest microphone only.
        dry: Also write each source without the room. Needs ``"mdct"`` or ``"leglaive2017"``.
        report: Also write ``report.html``.
    """

    sources: int | None = None
    method: str = "wiener"
    seed: int = 0
    filters: Sequence[PathLike] = ()
    fixed_filters: bool = False
    channels: Sequence[int] | None = None
    start: float = 0.0
    duration: float | None = None
    track: int | None = None
    format: str = "wav"
    mono: bool = False
    dry: bool = False
    report: bool = False

    def __post_init__(self) -> None:
        # Absolute, since a cluster's workers have working folders of their own.
        object.__setattr__(self, "filters", [path.absolute() for path in as_paths(self.filters or ())])
        check_settings(self.sources, self.method, bool(self.filters), self.fixed_filters)
        check_selection(self.channels, self.start, self.duration)
        check_format(self.format)
        if self.dry and not METHODS[self.method].gives_dry:
            raise InputError(f"only the {names_with('gives_dry')} method gives dry sources: add --method mdct")

    def open(self, paths: Sequence[PathLike]) -> Recording:
        """The chosen part of a take."""
        return Recording(paths, self.channels, self.start, self.duration, self.track)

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
        """Whether saving a profile there needs no `force`."""
        return False

    def stored(self) -> dict[str, Any]:
        """Whatever changes the stems, as a summary holds it. Files count by their content."""
        stored = {"command": "separate", **asdict(self)}
        del stored["dry"], stored["report"]
        stored["fixed_filters"] = self.fixed_filters or None  # as in the summaries that lack it
        stored["channels"] = self.channels and list(self.channels)
        stored["filters"] = [digest(path) for path in as_paths(self.filters)]
        return {name: value.item() if isinstance(value, np.generic) else value for name, value in stored.items()}
