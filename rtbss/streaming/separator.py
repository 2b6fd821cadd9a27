"""The public face of a stream: any block size in, the same number of frames out."""

import numpy as np

from rtbss import checks, limits, methods
from rtbss.errors import InputError
from rtbss.profile import Profile, check_profile
from rtbss.result import Separation
from rtbss.streaming.engine import Engine, EngineSettings
from rtbss.streaming.stft_engine import StftEngine
from rtbss.streaming.stream import Stream


class Separator(Stream):
    """Separates a stream, causally and in fixed memory.

    Args:
        sample_rate: In hertz.
        channels: The number of microphones, from 2 to 16.
        sources: Their number, or None to count them as they come.
        max_sources: The number of stems when `sources` is None. A stem that no source owns is silent.
        latency_ms: From 4 to 128, and 16 if None. ``"mdct"`` has its own range and default.
        method: ``"wiener"``, ``"mask"`` or ``"mdct"``.
        filters: Known room responses ``(sources, taps, channels)``, for ``"mdct"``.
        realtime: Never wait for the learner. Without it, the output is repeatable and free of the block size.
        seed: For the random start of ``"mdct"``. The other methods have none.
        profile: A room profile to start from.
        frozen: Learn nothing, until `frozen` is set to False.

    Attributes:
        latency: In frames: output frame ``t + latency`` belongs to input frame t.
        hop: Work is done once in this many frames.
        stem_count: The number of stems in every result.
        bad_samples: How many samples were not finite, and were taken as zero.
        learning: Counts the learner's `failures`, which do not end the stream, and lets it be `paused`.

    Example:
        >>> import rtbss
        >>> with rtbss.Separator(16000, channels=2) as separator:
        ...     out = separator.process(np.zeros((160, 2)))
        >>> out.stems.shape, separator.latency
        ((4, 160, 2), 256)
    """

    def __init__(
        self,
        sample_rate: int,
        channels: int,
        sources: int | None = None,
        max_sources: int = 4,
        latency_ms: float | None = None,
        method: str = "wiener",
        filters: np.ndarray | None = None,
        realtime: bool = False,
        seed: int = 0,
        *,
        profile: Profile | None = None,
        frozen: bool = False,
    ) -> None:
        checks.check_settings(sources, method, filters is not None, stream=True)
        self.sample_rate, self.channels = checks.check_rate(sample_rate), checks.check_channels(channels)
        seed = checks.whole_number("the seed", seed, 0, np.inf)
        latency_ms = checks.check_latency(latency_ms)
        if filters is not None:
            filters = checks.check_filters(filters, sources, self.channels)
            sources = len(filters)
        self.stem_count = int(sources or checks.whole_number("max_sources", max_sources, 1, limits.MAX_SOURCES))
        if profile is not None:
            self._check_profile(profile, filters)
        chosen = methods.load(method)(self.sample_rate, None if sources is None else int(sources), filters, seed)
        settings = EngineSettings(chosen, self.channels, self.stem_count, latency_ms, realtime, profile)
        super().__init__(_start_engine(methods.METHODS[method].engine, settings), settings, frozen)

    def process(self, block: np.ndarray) -> Separation:
        """The next ``len(block)`` frames of the stems and the background, `latency` frames behind `block`."""
        return self._separate(block)

    def flush(self) -> Separation:
        """The last `latency` frames. The stream may go on after that much silence."""
        return self._flush()

    def _check_profile(self, profile: Profile, filters: np.ndarray | None) -> None:
        check_profile(profile, self.channels)
        if filters is not None:
            raise InputError("a profile cannot be used with known filters, which already describe the room")
        needed = max(profile.sources, default=-1) + 1
        if needed > self.stem_count:
            raise InputError(
                f"the profile has {needed} sources, but there are only {self.stem_count} stems; allow more sources"
            )


def _start_engine(kind: str | None, settings: EngineSettings) -> Engine:
    if kind == "stft":
        return StftEngine(settings)
    from rtbss.streaming.mdct import MdctEngine  # its kernels are not needed otherwise

    return MdctEngine(settings)
