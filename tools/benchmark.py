"""SDR and counts on folders of scenes, beside the peers. `tools.speed` has the times.

python -m tools.benchmark SCENES... [--run wiener wiener-count mask stream-wiener FastMNMF2 ...] [--rate 48000]
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import rtbss
from tools.conversation_scores import streamed
from tools.peers import PEERS
from tools.scene_folders import Scene, Truth, find_scenes, read_scene

Runner = Callable[[np.ndarray, int, int], np.ndarray | None]


def ours(audio: np.ndarray, sample_rate: int, sources: int, *, method: str, stream: bool, count: bool) -> np.ndarray:
    given = None if count else sources
    if stream:
        return streamed(audio, rtbss.Separator(sample_rate, audio.shape[1], given, method=method)).stems
    return rtbss.separate(audio, sample_rate, given, method).stems


RUNNERS: dict[str, Runner] = {
    "stream-" * stream + method + "-count" * count: partial(ours, method=method, stream=stream, count=count)
    for stream in (False, True)
    for method in ("wiener", "mask", "mdct")
    for count in (False, True)
} | PEERS


def measure(name: str, scene: Scene) -> tuple[float, float]:
    """The mean SDR and the number of stems that sound. Both are NaN if it cannot take this scene."""
    stems = RUNNERS[name](scene.mix, scene.sample_rate, len(scene.images))
    if stems is None:
        return np.nan, np.nan
    return Truth.of(scene).sdr(stems, name.startswith("stream")), stems.any(axis=(1, 2)).sum()


def summary(name: str, scores: np.ndarray, counts: np.ndarray, truth: np.ndarray) -> str:
    line = f"  {name:20} mean {scores.mean():5.2f} dB, least {scores.min():5.2f}"
    if not name.endswith("-count"):
        return line
    right = counts == truth
    each = ", ".join(f"{k}: {right[truth == k].sum()}/{np.sum(truth == k)}" for k in np.unique(truth))
    return f"{line}; count right in {right.sum()} ({each})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    default = ["wiener", "wiener-count", "mask", "stream-wiener", *PEERS]
    parser.add_argument("--run", nargs="+", choices=RUNNERS, default=default, help="'-count' is not told the count")
    parser.add_argument("--rate", type=int, help="resample the scenes first")
    options = parser.parse_args()
    print(f"{'SDR in dB (stems)':32}", *(f"{name:>20}" for name in options.run))
    for folder in options.folders:
        rows, truth = [], []
        for scene in map(read_scene, find_scenes(folder)):
            scene = scene.resampled(options.rate) if options.rate else scene
            rows.append([measure(name, scene) for name in options.run])
            truth.append(len(scene.images))
            print(f"{scene.name:32}", *(f"{sdr:16.2f} ({stems:.0f})" for sdr, stems in rows[-1]), flush=True)
        print(f"{folder.name}, {len(truth)} scenes:")
        for name, (scores, counts) in zip(options.run, np.transpose(rows, (1, 2, 0)), strict=True):
            print(summary(name, scores, counts, np.array(truth)))


if __name__ == "__main__":
    main()
