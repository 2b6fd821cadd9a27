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
    for source, response in enumerate(filters):
        energy = np.cumsum(np.square(response, dtype=np.float64).sum(axis=1))
        onset, end = np.searchsorted(energy, np.array([BEFORE_ONSET, 1 - AFTER_END]) * energy[-1])
        gains[source] = np.sqrt(energy[-1] / response.shape[1]) or 1
        kept.append(response[max(0, onset - LEAD_MS * sample_rate // 1000) : end + 1].T)
    room = np.zeros((len(filters), filters.shape[2], max(each.shape[1] for each in kept)), np.float32)
    for padded, each, gain in zip(room, kept, gains, strict=True):
        padded[:, : each.shape[1]] = each / gain
    return room, gains
