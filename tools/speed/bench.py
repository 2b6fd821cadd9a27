"""What the sections share: the options, the audio, and how a table is printed."""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
import soxr

from tools import synthetic
from tools.conversations import conversation
from tools.processes import CHECKOUT, worker
from tools.scene_folders import Scene, find_scenes, read_scene
from tools.speed.calls import Call, looped

RATE = 16_000  # of what is simulated
HISS_DB = 50  # under the speech, so that no band of resampled audio is empty
QUICK_PART = 0.1


@dataclass(frozen=True)
class Bench:
    options: argparse.Namespace
    versions: dict[str, Path]  # this one first
    folder: Path  # temporary

    @classmethod
    def of(cls, options: argparse.Namespace, folder: Path) -> "Bench":
        return cls(options, {"rtbss": CHECKOUT} | ({"Released": options.released} if options.released else {}), folder)

    @property
    def repeats(self) -> int:
        return 1 if self.options.quick else self.options.repeats

    def seconds(self, usual: float) -> int:
        return max(round(usual * (QUICK_PART if self.options.quick else 1)), min(round(usual), 2))

    def scenes(self) -> Iterator[Scene]:
        for scene in map(read_scene, find_scenes(*self.options.scenes)):
            yield scene.first(max(self.seconds(scene.seconds), 8)) if self.options.quick else scene
        if not self.options.scenes:
            for setup, people in ("pair", 2), ("array", 4), ("table", 4):
                yield conversation(17, setup, people, self.seconds(90)).scene(f"{setup}, {people} people")
            images = synthetic.scene(seconds=10)
            yield Scene("pair, 3 at once", images.sum(axis=0), images, RATE)

    def saved(self, mix: np.ndarray, rate: int, seconds: int) -> Path:
        """A float WAV of `mix`, repeated to length."""
        with soundfile.SoundFile(path := self.folder / "mix.wav", "w", rate, mix.shape[1], "FLOAT") as file:
            for block in looped(mix, seconds * rate, rate):
                file.write(block)
        return path


@cache
def talk(channels: int, seconds: int) -> np.ndarray:
    """Three people who take turns, at a pair or round a ring."""
    return conversation(17, "pair" if channels == 2 else "table", 3, seconds, ring=channels).mix


def at_rate(mix: np.ndarray, rate: int) -> np.ndarray:
    mix = soxr.resample(mix, RATE, rate)
    return mix + np.random.default_rng(0).standard_normal(mix.shape, np.float32) * mix.std() / 10 ** (HISS_DB / 20)


@cache
def compile_kernels(checkout: Path, interface: str) -> None:
    """Leaves them on disk for later processes. Clips and long recordings use different ones."""
    with worker(checkout) as process:
        for seconds in (8, 35) if interface in ("file", "debleed") else (8,):
            process.submit(Call(interface, RATE, seconds).measure, np.tile(talk(2, 12), (3, 1))).result()


def table(method: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Each row is printed as it comes."""
    print(f"{method}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
    print()
