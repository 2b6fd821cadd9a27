"""What every stream has: blocks of any size around an engine's hops, and the controls of its learner."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from rtbss import checks
from rtbss.errors import InputError
from rtbss.profile import Profile
from rtbss.result import Separation
from rtbss.streaming.blocks import Blocks, exchange
from rtbss.streaming.engine import CompiledHop, Engine, EngineSettings, Hop
from rtbss.streaming.stft_engine import StftEngine


class Compiled(NamedTuple):
    """For a callback that runs a stream in place of `process`: it does `exchange` on `blocks`, and calls `hop`.

    Meanwhile one thread of Python's calls `attend` every few milliseconds, which keeps the learner going, and may
    ask which stems are `sounding`, given its output since it last asked. A hop takes at least `seconds`.
    """

    blocks: Blocks
    hop: CompiledHop
    attend: Callable[[], None]
    sounding: Callable[[np.ndarray, np.ndarray], np.ndarray]
    seconds: float


class Stream:
    """The base of `Separator`, which describes the attributes."""

    def __init__(self, engine: Engine, settings: EngineSettings, frozen: bool = False) -> None:
        self._engine, self._settings = engine, settings
        self.sample_rate, self.channels, self.stem_count = settings.sample_rate, settings.channels, settings.stems
        self.frozen, self.learning = frozen, settings.learning
        self.hop, self.latency = engine.hop, engine.delay + engine.hop
        hop = engine.renderer.hop if isinstance(engine, StftEngine) else Hop.of(self.hop, self.channels, settings.stems)
        self._blocks = Blocks.of(hop, self.latency)
        self._kind = np.dtype(np.float32)  # of the last block
        self._closed = False

    def _separate(self, block: np.ndarray) -> Separation:
        if self._closed:
            raise InputError("the stream has been closed; process and flush its audio before that")
        block = checks.check_audio(block, self.channels)
        if not block.flags.carray:  # one layout to compile for
            block = block.copy()
        stems, background = np.empty((self.stem_count, *block.shape), block.dtype), np.empty(block.shape, block.dtype)
        active, done, full, self._kind = np.zeros(self.stem_count, bool), 0, True, block.dtype
        while full:
            done, full = exchange(self._blocks, block, done, stems, background, active)
            if full:
                self._engine.step(*self._blocks.hop)
                full = done < len(block)
        return Separation(stems, background, self.sample_rate, active, notices=self._engine.notices)

    def _flush(self) -> Separation:
        return self._separate(np.zeros((self.latency, self.channels), self._kind))

    def _sounding(self, stems: np.ndarray, background: np.ndarray) -> np.ndarray:
        return self._blocks.hop.active.copy()

    @property
    def bad_samples(self) -> int:
        return int(self._blocks.bad_samples[0])

    @bad_samples.setter
    def bad_samples(self, count: int) -> None:
        self._blocks.bad_samples[0] = count

    @property
    def frozen(self) -> bool:
        """While True, nothing is learned and nobody new is found. Any thread may set it."""
        return self._engine.frozen

    @frozen.setter
    def frozen(self, value: bool) -> None:
        self._engine.frozen = bool(value)

    def relearn(self) -> None:
        """Forget the room and the talkers. Any thread may call it."""
        self._engine.relearn()

    def profile(self) -> Profile:
        """What has been learned so far. Any thread may call it."""
        return self._engine.profile()

    def warm_up(self) -> None:
        """Load or compile every kernel now, so that no block has to wait for one."""
        self._engine.warm_up()
        for kind in np.float32, np.float64, self._kind:
            self._separate(np.zeros((0, self.channels), kind))

    def close(self) -> None:
        """End the stream and its learner's thread, which also ends when the stream is no longer referenced."""
        self._closed = True
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def compiled(stream: object) -> Compiled | None:
    """None if its hop needs Python, or if it is only like a `Stream`."""
    if isinstance(stream, Stream) and isinstance(engine := stream._engine, StftEngine):
        return Compiled(
            stream._blocks, engine.renderer.compiled(), engine.attend, stream._sounding, engine.work_seconds()
        )
    return None
