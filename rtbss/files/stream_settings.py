"""The options of the live engine on a file or a pipe."""

from dataclasses import dataclass
from typing import Any, cast

import rtbss
from rtbss.checks import check_reduction, check_settings
from rtbss.errors import InputError
from rtbss.files.settings import Settings


@dataclass(frozen=True, kw_only=True)
class StreamSettings(Settings):
    """The keyword options of `stream_file` and `stream_pipe`: those of `Settings`, and these.

    Attributes:
        max_sources, latency_ms, frozen: As for `rtbss.Separator`.
        debleed, reduction_db: Run `rtbss.Debleeder` instead. Stem k is then input k, cleaned, in mono.
    """

    max_sources: int = 4
    latency_ms: float | None = None
    frozen: bool = False
    debleed: bool = False
    reduction_db: float | None = None

    def __post_init__(self) -> None:
        check_settings(self.sources, self.method, bool(self.filters), stream=True)
        super().__post_init__()
        if self.frozen and not (self.profile or self.filters):
            raise InputError("a frozen stream learns nothing, so it needs a profile: add --profile")
        if self.debleed:
            if self.sources or self.method != Settings.method or self.layout:
                raise InputError(
                    "--debleed gives one track for each input, and takes no --sources, --method or azimuths"
                )
            check_reduction(self.reduction_db)
            object.__setattr__(self, "mono", True)
        elif self.reduction_db is not None:
            raise InputError("--reduction limits what --debleed cuts, so it needs that")

    def stored(self) -> dict[str, Any]:
        return {**super().stored(), "debleed": self.debleed or None, "command": "stream"}

    def separator(self, sample_rate: int, channels: int) -> "rtbss.Separator":
        """The engine with these settings."""
        if self.debleed:
            from rtbss.streaming.tracks import TrackSeparator

            options: Any = {"profile": self.read_profile(), "frozen": self.frozen}
            debleeder = rtbss.Debleeder(sample_rate, channels, self.latency_ms, self.reduction_db, **options)
            return cast("rtbss.Separator", TrackSeparator(debleeder))
        return rtbss.Separator(
            sample_rate,
            channels,
            self.sources,
            self.max_sources,
            self.latency_ms,
            self.method,
            self.read_filters(sample_rate, channels),
            seed=self.seed,
            profile=self.read_profile(),
            frozen=self.frozen,
        )

    def _check_count(self) -> None:
        """Here `sources` overrides `max_sources`, which has a default."""
