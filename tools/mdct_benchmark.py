"""Quality and processor time of the MDCT methods, with a scene's filters if it has any, and otherwise blind.

python -m tools.mdct_benchmark SCENES... [--stream] [--latency MS]
"""

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np

import rtbss
from rtbss.storage.filters import read_filters
from tools.conversation_scores import streamed
from tools.scene_folders import Scene, Truth, find_scenes, read_scene

WARM_UP_SECONDS = 4  # that reach every kernel
DEFAULT_LATENCY_MS = 128  # the most that the default method takes


def stems_of(scene: Scene, stream: bool, latency_ms: float | None, **settings: Any) -> np.ndarray:
    settings["sources"] = len(scene.images)
    if not stream:
        return rtbss.separate(scene.mix, scene.sample_rate, threads=1, **settings).stems
    separator = rtbss.Separator(scene.sample_rate, scene.mix.shape[1], latency_ms=latency_ms, **settings)
    return streamed(scene.mix, separator).stems


def measure(scene: Scene, filters: np.ndarray | None, options: argparse.Namespace) -> tuple[float, ...]:
    """The mean SDR to compare with, the method's, its gain, and its processor seconds per second of audio."""
    settings = {"method": options.method, "filters": filters} | ({"fixed_filters": True} if options.fixed else {})
    if options.against == "file":
        other = stems_of(scene, False, None, **settings)
    else:
        other = stems_of(scene, options.stream, DEFAULT_LATENCY_MS)
    began = time.process_time()
    stems = stems_of(scene, options.stream, options.latency, **settings)
    load = (time.process_time() - began) / scene.seconds
    theirs, ours = (Truth.of(scene).sdr(each, options.stream) for each in (other, stems))
    return theirs, ours, ours - theirs, load


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", type=Path, nargs="+")
    parser.add_argument("--method", choices=["mdct", "leglaive2017"], default="mdct")
    parser.add_argument("--fixed-filters", dest="fixed", action="store_true")
    parser.add_argument("--stream", action="store_true")
    parser.add_argument("--latency", type=float, help="of the stream, in ms")
    parser.add_argument(
        "--against", choices=["default", "file"], default="default", help="the default method, or this one on the file"
    )
    parser.add_argument("--microphones", type=int, help="only scenes with this many")
    parser.add_argument("--rate", type=int, help="resample the scenes to this")
    options = parser.parse_args()
    print(
        f"{'scene':32} {'filters':8}",
        *(f"{name[:8]:>8}" for name in (options.against, options.method, "gain", "cores")),
    )
    rows: list[tuple[float, ...]] = []
    for folder in find_scenes(*options.scenes):
        scene = read_scene(folder)
        if options.microphones not in (None, scene.mix.shape[1]):
            continue
        scene, paths = scene.resampled(options.rate or scene.sample_rate), sorted(folder.glob("filter_*.wav"))
        filters = read_filters(paths, scene.sample_rate, scene.mix.shape[1]) if paths else None
        if not rows:
            measure(scene.first(WARM_UP_SECONDS), filters, options)
        rows.append(measure(scene, filters, options))
        print(f"{scene.name:32} {'known' if paths else 'learned':8}", *(f"{v:8.2f}" for v in rows[-1]), flush=True)
    print(f"{'mean':41}", *(f"{value:8.2f}" for value in np.mean(rows, axis=0)))


if __name__ == "__main__":
    main()
