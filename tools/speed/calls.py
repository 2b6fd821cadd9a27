"""What a worker times. It may be an earlier version's, so only the oldest of the public interface is imported here."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

import rtbss
from tools.processes import Cost, own_peak_megabytes
from tools.scene_folders import Truth

BLOCK = 1024
WARM_UP_SECONDS = 4


class Measured(NamedTuple):
    cost: Cost
    seconds: float  # of audio
    sdr: float | None

    @property
    def load(self) -> float:
        """Processor seconds per second of audio."""
        return self.cost.processor / self.seconds


def looped(mix: np.ndarray, frames: int, block: int) -> Iterator[np.ndarray]:
    for turn in range(0, frames, len(mix)):
        part = mix[: frames - turn]
        yield from (part[start : start + block] for start in range(0, len(part), block))


def import_peers() -> dict[str, Callable[..., np.ndarray]]:
    """Only on demand, as they would add to every peak of memory."""
    from tools.peers import PEERS

    return PEERS


@dataclass(frozen=True)
class Call:
    """`interface` names one of the methods below, which takes `options` and yields stems, or parts of them."""

    interface: str
    rate: int
    seconds: float
    options: dict[str, Any] = field(default_factory=dict)

    def measure(self, mix: np.ndarray, truth: Truth | None = None) -> Measured:
        """On `mix`, cut to length, or repeated where it comes in blocks. Without `truth`, no output is kept."""
        interface = getattr(self, self.interface)
        wall, processor = time.perf_counter(), time.process_time()
        parts = deque(interface(mix, round(self.seconds * self.rate)), None if truth else 0)
        cost = Cost(time.perf_counter() - wall, time.process_time() - processor, own_peak_megabytes())
        return Measured(cost, self.seconds, truth and truth.sdr(np.concatenate(parts, axis=1), self.streams))

    def warm_up(self, mix: np.ndarray) -> None:
        """Loads the kernels, which a process does once."""
        Call(self.interface, self.rate, min(self.seconds, WARM_UP_SECONDS), self.options).measure(mix)

    @property
    def streams(self) -> bool:
        return self.interface in ("stream", "debleeder", "stream_floor")

    def file(self, mix: np.ndarray, frames: int) -> Iterator[np.ndarray]:
        yield rtbss.separate(mix[:frames], self.rate, **self.options).stems

    def blocks(self, mix: np.ndarray, frames: int) -> Iterator[np.ndarray]:
        for part in rtbss.separate_blocks(lambda: looped(mix, frames, 64 * BLOCK), self.rate, **self.options):
            yield part.stems

    def stream(self, mix: np.ndarray, frames: int) -> Iterator[np.ndarray]:
        with rtbss.Separator(self.rate, mix.shape[1], **self.options) as separator:
            late = separator.latency
            for block in looped(mix, frames, BLOCK):
                yield separator.process(block).stems[:, late:]
                late = max(late - len(block), 0)
            yield separator.flush().stems[:, late:]

    def debleed(self, mix: np.ndarray, frames: int) -> Iterator[np.ndarray]:
        for part in rtbss.debleed_blocks(lambda: looped(mix, frames, 64 * BLOCK), self.rate):
            yield part.tracks

    def debleeder(self, mix: np.ndarray, frames: int) -> Iterator[np.ndarray]:
        with rtbss.Debleeder(self.rate, mix.shape[1]) as debleeder:
            yield from map(debleeder.process, looped(mix, frames, BLOCK))

    def peer(self, mix: np.ndarray, frames: int) -> Iterator[np.ndarray]:
        yield import_peers()[self.options["name"]](mix[:frames], self.rate, self.options["sources"])

    def file_floor(self, mix: np.ndarray, frames: int) -> Iterator[np.ndarray]:
        from tools.speed.floor import transform_file

        yield from transform_file(mix[:frames], self.rate, **self.options)

    def stream_floor(self, mix: np.ndarray, frames: int) -> Iterator[np.ndarray]:
        from tools.speed.floor import transform_stream

        yield transform_stream(mix[:frames], self.rate, **self.options)
