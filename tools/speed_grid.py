"""Time and memory across methods, interfaces, channels, rates, lengths and block sizes.

python -m tools.speed_grid SCENES [--only files streams cores commands]

SCENES needs one scene each with 2, 4, 8 and 16 microphones. One thing is varied at a time, and each case runs in
a new process on one core, after a short run that loads the kernels.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import soundfile

import rtbss
from rtbss.kernels import tiles
from rtbss.kernels.jit import kernel
from rtbss.methods import wiener
from rtbss.streaming import stft_engine
from rtbss.transforms.low_latency import SlidingTransform, analyse, slide, synthesise
from rtbss.transforms.stft import Stft
from tools.scene_folders import find_scenes, read_scene


@dataclass(frozen=True)
class Case:
    folder: Path
    method: str = "wiener"  # or "floor": the transforms alone
    counting: bool = False
    channels: int = 2
    rate: int = 16000
    seconds: int = 10
    block: int = 1024

    def load(self) -> tuple[np.ndarray, int]:
        """The mixture, repeated to length, and its number of sources."""
        scene = next(s for s in map(read_scene, find_scenes(self.folder)) if s.mix.shape[1] == self.channels)
        return np.resize(scene.resampled(self.rate).mix, (self.seconds * self.rate, self.channels)), len(scene.images)

    def vary(self, **choices: list) -> Iterator["Case"]:
        yield self
        yield from (replace(self, **{name: value}) for name, values in choices.items() for value in values)

    def __str__(self) -> str:
        method = self.method + ", counting" * self.counting
        return f"{method}, {self.channels} ch, {self.rate // 1000} kHz, {self.seconds} s"

    def separate(self, audio: np.ndarray, sources: int, threads: int = 1) -> None:
        if self.method == "floor":
            stft = Stft(self.rate, wiener.WINDOW_MS)
            spectra = stft.analyse(audio)
            for _ in range(sources):
                stft.synthesise(spectra, len(audio))
            return
        for _ in rtbss.separate_blocks(
            lambda: [audio], self.rate, None if self.counting else sources, self.method, threads=threads
        ):
            pass

    def separator(self, sources: int) -> rtbss.Separator:
        given = None if self.counting else sources
        return rtbss.Separator(self.rate, self.channels, given, method=self.method)

    def stream(self, audio: np.ndarray, sources: int) -> None:
        if self.method == "floor":
            size, hop = (
                Stft(self.rate, stft_engine.WINDOW_MS).size,
                self.rate * stft_engine.DEFAULT_LATENCY_MS // 2000,
            )
            transform, out = (
                SlidingTransform.of(size, hop, self.channels, sources),
                np.empty((sources, hop, self.channels), np.float32),
            )
            images, owners = (tiles.full(0, tiles.bands(size // 2 + 1), sources, self.channels, 2), np.arange(sources))
            _only_transform(transform, audio.reshape(-1, hop, self.channels), images, owners, out)
            return
        with self.separator(sources) as separator:
            for start in range(0, len(audio), self.block):
                separator.process(audio[start : start + self.block])


@kernel
def _only_transform(
    transform: SlidingTransform, hops: np.ndarray, images: np.ndarray, owners: np.ndarray, out: np.ndarray
) -> None:
    for index in range(len(hops)):
        slide(transform, hops[index], index + 1)
        analyse(transform)
        synthesise(transform, images, owners, out)


def cost(case: Case, interface: str) -> str:
    audio, sources = case.load()
    run = getattr(case, interface)
    run(audio[: 3 * case.rate], sources)
    began = time.process_time()
    run(audio, sources)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return f"{(time.process_time() - began) / case.seconds:.4f} s/s | {peak:.0f} MB"


def two_cores(case: Case) -> str:
    audio, sources = case.load()
    one, two = (best_time(lambda n=n: case.separate(audio, sources, n), 7 if case.seconds < 60 else 2) for n in (1, 2))
    return f"{one:.3f} s | {two:.3f} s | {one / two:.2f}x"


def best_time(run: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        run()
        times.append(time.perf_counter() - began)
    return min(times)


def commands(case: Case) -> None:
    """Whole commands by the wall clock, on one core."""
    audio, _ = case.load()
    with tempfile.TemporaryDirectory() as folder:
        soundfile.write(Path(folder, "mix.wav"), audio, case.rate, "FLOAT")
        command = [str(Path(sys.executable).with_name("rtbss"))]
        lines = {
            "import numpy": [sys.executable, "-c", "import numpy"],
            "import rtbss": [sys.executable, "-c", "import rtbss"],
            "rtbss --help": [*command, "--help"],
            "rtbss separate": [*command, "separate", "mix.wav", "-o", "out", "--force"],
            "rtbss stream, on a file": [*command, "stream", "mix.wav", "-o", "streamed", "--force"],
            "rtbss stream, on a pipe": [*command, "stream", "--rate", str(case.rate), "--channels", "2"],
            "rtbss demo": [*command, "demo", "--force"],
        }

        def run(line: list[str], **variables: str) -> None:
            pinned = ["taskset", "-c", "0", *line]
            subprocess.run(
                pinned, input=audio.tobytes(), cwd=folder, env=os.environ | variables, capture_output=True, check=True
            )

        for name, line in lines.items():
            print(f"| {name} | {best_time(lambda line=line: run(line), 4):.2f} s |", flush=True)
        first = best_time(lambda: run(lines["rtbss demo"], NUMBA_CACHE_DIR=str(Path(folder, "cache"))), 1)
        print(f"| rtbss demo, compiling | {first:.1f} s |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parts = ["files", "streams", "cores", "commands"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    base = Case(options.folder)
    shared = {"method": ["floor", "mask", "mdct"], "counting": [True], "channels": [4, 8, 16], "rate": [48000, 96000]}
    grids = {
        "files": [(cost, case, "separate") for case in base.vary(**shared, seconds=[1, 60, 600])],
        "streams": [
            (cost, case, "stream")
            for case in replace(base, seconds=20).vary(**shared, seconds=[1, 600], block=[32, 4096])
        ],
        "cores": [(two_cores, case) for case in base.vary(channels=[4], rate=[48000], seconds=[180])],
    }
    for part in options.only:
        print(f"\n{part}")
        if part == "commands":
            commands(base)
        for measure, case, *rest in grids.get(part, []):
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                blocks = f", blocks of {case.block}" * (case.block != base.block)
                print(f"| {case}{blocks} | {process.submit(measure, case, *rest).result()} |", flush=True)


if __name__ == "__main__":
    main()
