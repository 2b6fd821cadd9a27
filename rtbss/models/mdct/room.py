"""Room responses as users bring them, made ready for the model."""

import numpy as np

LEAD_MS = 10  # of silence kept before a response: more only costs a stream its look-ahead
BEFORE_ONSET = 1e-5  # share of a response's energy that may be cut from its front
AFTER_END = 1e-5  # and from its tail


def trim_room(filters: np.ndarray, sample_rate: int) -> tuple[np.ndarray, np.ndarray]:
    """Filters ``(sources, taps, channels)`` without leading delay or silent tail, in the model's layout.

    They come back with unit energy per channel, and beside them the gain that each was divided by.
    """
    kept, gains = [], np.ones(len(filters))
    for source, response in enumerate(filters.astype(np.float64)):
        energy = np.cumsum(np.square(response).sum(axis=1))
        onset, end = np.searchsorted(energy, np.array([BEFORE_ONSET, 1 - AFTER_END]) * energy[-1])
        gains[source] = np.sqrt(energy[-1] / response.shape[1]) or 1
        kept.append(response[max(0, onset - LEAD_MS * sample_rate // 1000) : end + 1].T / gains[source])
    taps = max(each.shape[1] for each in kept)
    return np.array([np.pad(each, ((0, 0), (0, taps - each.shape[1]))) for each in kept], np.float32), gains
