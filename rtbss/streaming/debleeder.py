"""The public face of a stream that is de-bled."""

import numpy as np

from rtbss import checks
from rtbss.methods.wiener import Wiener
from rtbss.profile import Profile, check_profile
from rtbss.streaming.bleed_engine import BleedEngine
from rtbss.streaming.engine import EngineSettings
from rtbss.streaming.stream import Stream


class Debleeder(Stream):
    """`debleed` on a stream, causally and in fixed memory.

    Args:
        sample_rate: In hertz.
        channels: The number of microphones, from 2 to 16.
        latency_ms: From 4 to 128, and 16 if None. No more than 64 is used.
        reduction_db: The most by which the bleed is cut. None is as much as can be.
        realtime, profile, frozen: As in `Separator`. They bear on who owns each channel; the paths between the
            microphones are always followed.

    It has the attributes of `Separator` too, and `relearn`, `profile`, `warm_up` and `close`.

    Example:
        >>> import rtbss
        >>> with rtbss.Debleeder(16000, channels=2) as debleeder:
        ...     tracks = debleeder.process(np.zeros((160, 2)))
        >>> tracks.shape, debleeder.latency
        ((160, 2), 256)
    """

    _engine: BleedEngine

    def __init__(
        self,
        sample_rate: int,
        channels: int,
        latency_ms: float | None = None,
        reduction_db: float | None = None,
        realtime: bool = False,
        *,
        profile: Profile | None = None,
        frozen: bool = False,
    ) -> None:
        sample_rate, channels = checks.check_rate(sample_rate), checks.check_channels(channels)
        if profile is not None:
            check_profile(profile, channels)
        settings = EngineSettings(Wiener(sample_rate), channels, 1, checks.check_latency(latency_ms), realtime, profile)
        super().__init__(BleedEngine(settings, checks.check_reduction(reduction_db)), settings, frozen)

    def process(self, block: np.ndarray) -> np.ndarray:
        """The next ``len(block)`` frames of the clean tracks, `latency` frames behind `block`."""
        return self._separate(block).background

    def flush(self) -> np.ndarray:
        """The last `latency` frames. The stream may go on after that much silence."""
        return self._flush().background

    @property
    def owners(self) -> tuple[tuple[int, ...], ...]:
        """For each channel, the people found so far whose voices it keeps, numbered from 0."""
        return self._engine.owners.by_channel()
