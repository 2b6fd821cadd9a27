"""Known room responses on disk: one file per source, one channel per microphone."""

import math
from collections.abc import Sequence

import numpy as np
import soxr

from rtbss.errors import InputError
from rtbss.storage.reading import PathLike, Recording, as_paths

MAX_SECONDS = 30  # longer than any room rings, so such a file is a recording given by mistake
RINGING = 256  # samples, at the lower rate, over which the resampler spreads an impulse to each side
NEGLIGIBLE = 1e-6  # share of a response's energy that may be lost in front of its first sample


def read_filters(paths: PathLike | Sequence[PathLike], sample_rate: int, channels: int) -> np.ndarray:
    """The responses as float32 ``(sources, taps, channels)`` at `sample_rate`, padded to the longest.

    Gains and the timing between microphones are kept. Leading delay stays too: the model skips it.
    """
    responses = [_read_response(path, sample_rate, channels) for path in as_paths(paths)]
    if not responses:
        raise InputError("no filter file was given")
    taps = max(map(len, responses))
    return np.stack([np.pad(each, ((0, taps - len(each)), (0, 0))) for each in responses])


def _read_response(path: PathLike, sample_rate: int, channels: int) -> np.ndarray:
    recording = Recording(path, duration=MAX_SECONDS + 1)
    if recording.channels != channels:
        raise InputError(
            f"{path}: a filter needs one channel for each of the {channels} microphones,"
            f" but this has {recording.channels}"
        )
    response = recording.read()
    if len(response) > MAX_SECONDS * recording.sample_rate:
        raise InputError(f"{path}: over {MAX_SECONDS} s long, so this is not a room response")
    if not np.isfinite(response).all():
        raise InputError(f"{path}: the filter has NaN or infinite samples")
    if not response.any():
        raise InputError(f"{path}: the filter is silent")
    if recording.sample_rate == sample_rate:
        return response
    return _resample(response, recording.sample_rate, sample_rate)


def _resample(response: np.ndarray, old_rate: int, new_rate: int) -> np.ndarray:
    """The same frequency response at another rate."""
    period = old_rate // math.gcd(old_rate, new_rate)  # a margin of these is whole samples at both rates
    margin = period * math.ceil(RINGING * max(1, old_rate / new_rate) / period)
    padded = np.pad(response, ((margin, margin), (0, 0)))
    resampled = soxr.resample(padded, old_rate, new_rate) * np.float32(old_rate / new_rate)
    # A response cut right at its peak rings before time zero. Delay it as far as it takes to keep that.
    energy = np.cumsum(np.square(resampled, dtype=np.float64).sum(axis=1))
    onset = int(np.searchsorted(energy, NEGLIGIBLE * energy[-1]))
    return resampled[min(onset, margin * new_rate // old_rate) :]
