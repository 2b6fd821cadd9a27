"""What a `Stream` needs from an engine."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from rtbss.methods.interface import Method
from rtbss.profile import Profile
from rtbss.streaming.handover import Learning


@dataclass(frozen=True)
class EngineSettings:
    """What `Separator` was asked for, checked. The `method` holds the rate, any given count, filters and seed."""

    method: Method
    channels: int
    stems: int
    latency_ms: float | None = None
    realtime: bool = False
    profile: Profile | None = None
    learning: Learning = field(default_factory=Learning)

    @property
    def sample_rate(self) -> int:
        return self.method.sample_rate


class Hop(NamedTuple):
    """The arguments of `Engine.step`."""

    audio: np.ndarray
    stems: np.ndarray
    active: np.ndarray

    @classmethod
    def of(cls, frames: int, channels: int, stems: int) -> "Hop":
        audio = np.zeros((frames, channels), np.float32)
        return cls(audio, np.full((stems, frames, channels), 0, np.float32), np.zeros(stems, bool))


class CompiledHop(NamedTuple):
    """A C `function` of the address `state`, which does one hop. While `resting` is set, it is brief and silent."""

    function: int
    state: int
    resting: np.ndarray


class Engine(Protocol):
    """Turns one hop of input into one hop of stems, `delay` frames behind it.

    A `Stream` gathers the hops, so the latency that users see is ``delay + hop``.
    """

    hop: int
    delay: int
    frozen: bool

    @property
    def notices(self) -> tuple[str, ...]:
        """All so far."""

    def step(self, audio: np.ndarray, stems: np.ndarray, active: np.ndarray) -> None:
        """Read finite float32 ``(hop, channels)``; fill ``(stems, hop, channels)`` and ``(stems,)`` bool."""

    def relearn(self) -> None:
        """Forget what was learned."""

    def profile(self) -> Profile:
        """What has been learned so far."""

    def warm_up(self) -> None:
        """Load or compile every kernel, without changing the state."""

    def close(self) -> None:
        """Stop any worker."""
