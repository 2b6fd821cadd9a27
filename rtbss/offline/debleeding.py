"""Takes the other voices out of each person's own microphone, in a whole recording."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from rtbss import checks
from rtbss.offline.recording import separate_blocks
from rtbss.result import Debleeding


def debleed(audio: np.ndarray, sample_rate: int, reduction_db: float | None = None) -> np.ndarray:
    """Each channel of ``(frames, channels)`` less everyone else's voice."""
    audio = checks.check_audio(audio)
    return np.concatenate([part.tracks for part in debleed_blocks(lambda: [audio], sample_rate, reduction_db)])


def debleed_blocks(
    read: Callable[[], Iterable[np.ndarray]],
    sample_rate: int,
    reduction_db: float | None = None,
    *,
    threads: int | None = None,
) -> Iterator[Debleeding]:
    """`debleed` in bounded memory. `read` is as in `separate_blocks`."""
    share, energy = checks.check_reduction(reduction_db), 0.0
    for part in separate_blocks(read, sample_rate, threads=threads):
        energy += np.square(part.stems).sum(axis=1)
        owns = np.argmax(energy, axis=1)[:, None] == np.arange(part.background.shape[1])
        bleed = share * (part.stems * ~owns[:, None]).sum(axis=0)
        owners = tuple(tuple(np.flatnonzero(column).tolist()) for column in owns.T)
        yield Debleeding(part.background + part.stems.sum(axis=0) - bleed, bleed, owners, len(owns), part.notices)
