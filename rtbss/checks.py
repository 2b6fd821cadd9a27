"""Refuses bad arguments and badly shaped audio, before any heavy import."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from rtbss import limits
from rtbss.errors import InputError
from rtbss.methods import METHODS, names_with


def whole_number(name: str, value: Any, lowest: int, highest: float) -> int:
    whole = isinstance(value, Integral) or (isinstance(value, Real) and float(value).is_integer())
    if isinstance(value, bool) or not whole or not lowest <= value <= highest:
        span = f"from {lowest} to {highest}" if highest < np.inf else f"of at least {lowest}"
        raise InputError(f"{name} must be a whole number {span}, not {value!r}")
    return int(value)


def check_settings(
    sources: int | None, method: str, has_filters: bool, fixed_filters: bool = False, stream: bool = False
) -> None:
    if not isinstance(method, str) or method not in METHODS:
        raise InputError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    if stream and not METHODS[method].engine:
        raise InputError(f"{method} needs the whole recording; for a stream, use the {METHODS[method].instead} method")
    if sources is not None:
        whole_number("the number of sources", sources, 1, limits.MAX_SOURCES)
    if has_filters and not METHODS[method].takes_filters:
        raise InputError(f"filters are used only by the {names_with('takes_filters')} method, not by {method}")
    if METHODS[method].needs_filters and not has_filters:
        raise InputError(
            f"{method} is not blind: give it the room's filters, or use the mdct method, which learns them"
        )
    if fixed_filters and not has_filters:
        raise InputError("there are no filters to keep fixed")


def check_most_sources(max_sources: int | None, sources: int | None) -> None:
    if max_sources is not None and whole_number("max_sources", max_sources, 1, limits.MAX_SOURCES) < (sources or 0):
        raise InputError(f"there are to be {sources} sources, but also at most {max_sources}")


def check_learns_profile(method: str, has_filters: bool, wanted: str) -> None:
    if has_filters or not METHODS[method].knows_people:
        cause = "known filters" if has_filters else method
        raise InputError(f"{wanted} cannot be used with {cause}, which would learn nothing of where people are")


def check_rate(sample_rate: int) -> int:
    return whole_number("the sample rate in Hz", sample_rate, limits.MIN_RATE, limits.MAX_RATE)


def check_channels(channels: int) -> int:
    if channels == 1:
        raise InputError("the audio is mono, with one channel; separation needs at least two microphones")
    return whole_number("the number of channels", channels, limits.MIN_CHANNELS, limits.MAX_CHANNELS)


def check_audio(audio: Any, channels: int | None = None) -> np.ndarray:
    """`audio` as floats ``(frames, channels)``. Float64 stays so; everything else becomes float32.

    Integers are PCM, and their full scale becomes 1, as in soundfile.
    """
    audio = np.asarray(audio)
    if audio.dtype.kind not in "fiu":
        raise InputError(f"audio must be an array of real numbers, not of {audio.dtype}")
    if audio.ndim == 1:
        check_channels(1)
    if audio.ndim != 2:
        raise InputError(f"audio must have the shape (frames, channels), not {audio.shape}")
    frames, found = audio.shape
    if found != channels:
        if frames == channels or (channels is None and 0 < frames <= limits.MAX_CHANNELS < found):
            raise InputError(f"audio of shape {audio.shape} looks transposed: pass (frames, channels), as in audio.T")
        if channels is not None:
            raise InputError(
                f"audio must have the shape (frames, {channels}) for {channels} channels, not {audio.shape}"
            )
        check_channels(found)
    if audio.dtype.kind != "f":
        if audio.itemsize > 4:
            raise InputError(f"audio of {audio.dtype} has no known full scale: pass floats, int16 or int32")
        return _from_pcm(audio)
    return audio if audio.dtype == np.float64 else audio.astype(np.float32, copy=False)


def check_filters(filters: Any, sources: int | None, channels: int) -> np.ndarray:
    """`filters` as float32 ``(sources, taps, channels)``."""
    filters = np.asarray(filters)
    if filters.dtype.kind not in "fiu" or filters.ndim != 3 or not filters.size:
        raise InputError(f"filters must be real numbers of shape (sources, taps, channels), not {filters.shape}")
    if filters.shape[2] != channels:
        raise InputError(
            f"filters of shape {filters.shape} have {filters.shape[2]} channels but the audio has {channels}: "
            "pass (sources, taps, channels)"
        )
    whole_number("the number of filters", len(filters), 1, limits.MAX_SOURCES)
    if sources not in (None, len(filters)):
        raise InputError(f"{sources} sources were asked for, but there are filters for {len(filters)}")
    if filters.dtype.kind != "f" and filters.itemsize <= 4:
        filters = _from_pcm(filters)
    if not np.isfinite(filters).all() or not filters.any(axis=(1, 2)).all():
        raise InputError("a filter is silent, or holds NaN or infinite samples")
    return filters.astype(np.float32)


def _from_pcm(samples: np.ndarray) -> np.ndarray:
    """Unsigned samples rest at half of their range, as in 8-bit WAV files."""
    full_scale = 2.0 ** (8 * samples.itemsize - 1)
    return (samples / full_scale - (samples.dtype.kind == "u")).astype(np.float32)


def check_threads(threads: int | None) -> int | None:
    return None if threads is None else whole_number("threads", threads, 1, np.inf)


def check_latency(latency_ms: float | None) -> float | None:
    """Its range is the engine's to check."""
    if latency_ms is not None and not isinstance(latency_ms, Real):
        raise InputError(f"latency_ms must be a number, not {latency_ms!r}")
    return latency_ms


def check_reduction(reduction_db: float | None) -> float:
    """The part of the bleed that is taken out, if it may be cut by no more than that."""
    if reduction_db is None:
        return 1.0
    if isinstance(reduction_db, bool) or not isinstance(reduction_db, Real) or not float(reduction_db) >= 0:
        raise InputError(f"the reduction must be a number of dB, 0 or more, not {reduction_db!r}")
    return 1 - 10 ** (-float(reduction_db) / 20)
