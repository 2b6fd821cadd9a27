"""The separator of a run, from the run's options."""

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeGuard, cast

import numpy as np

import rtbss
from rtbss.errors import InputError
from rtbss.storage.filters import read_filters
from rtbss.storage.reading import PathLike, Recording, as_paths

if TYPE_CHECKING:
    from rtbss.streaming.separator import Separator


def warm_separator(
    make: "Callable[..., Separator]", sample_rate: int, microphones: int, settings: dict[str, Any]
) -> "Separator":
    """One that never waits, for its learner or for the compiler. Its filters may be given as files."""
    if _are_paths(settings.get("filters")):
        settings = settings | {"filters": read_filters(settings["filters"], sample_rate, microphones)}
    separator = make(sample_rate, microphones, realtime=True, **settings)
    separator.warm_up()
    return separator


def track_separator(sample_rate: int, channels: int, **settings: Any) -> "Separator":
    """A `Debleeder`, made and run like a `Separator`."""
    from rtbss.streaming.tracks import TrackSeparator

    given = [settings.pop(name, None) is not None for name in ("sources", "filters")]
    if any(given) or settings.pop("method", "wiener") != "wiener":
        raise InputError("--debleed gives one track for each input, and takes no --sources, --method or --filters")
    for unused in "max_sources", "seed":
        settings.pop(unused, None)
    return cast("Separator", TrackSeparator(rtbss.Debleeder(sample_rate, channels, **settings)))


def _are_paths(filters: Any) -> TypeGuard[PathLike | Sequence[PathLike]]:
    first = filters[0] if isinstance(filters, list | tuple) and filters else filters
    return isinstance(first, str | os.PathLike)


def microphones_of(settings: dict[str, Any]) -> int | None:
    """The number of microphones that a profile or filters were made for."""
    filters, profile = settings.get("filters"), settings.get("profile")
    if _are_paths(filters):
        return Recording(as_paths(filters)[0]).channels
    if filters is not None and np.ndim(filters) == 3:
        return np.shape(filters)[2]
    return profile.channels if profile else None
