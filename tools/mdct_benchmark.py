"""Quality and processor time of ``method="mdct"``, with a scene's filters if it has any, and otherwise blind.

python -m tools.mdct_benchmark SCENES... [--stream] [--latency MS]
"""

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np

import rtbss
from rtbss.scoring import image_sdr
from rtbss.storage.filters import read_filters
from tools.scene_folders import Scene, find_scenes, read_scene

SETTLING_SECONDS = 5  # of a stream, left out of its score


def measure(scene: Scene, stream: bool, **settings: Any) -> tuple[float, float]:
    """Mean SDR, and seconds of processor time per second of audio."""
    settings["sources"] = len(scene.images)
    if stream:
        with rtbss.Separator(scene.sample_rate, scene.mix.shape[1], **settings) as separator:
            separator.warm_up()
            began = time.process_time()
            pieces = [separator.process(scene.mix).stems, separator.flush().stems]
            stems = np.concatenate(pieces, axis=1)[:, separator.latency :]
    else:
        rtbss.separate(scene.mix[: scene.sample_rate // 2], scene.sample_rate, threads=1, **settings)
        began = time.process_time()
        stems = rtbss.separate(scene.mix, scene.sample_rate, threads=1, **settings).stems
    load = (time.process_time() - began) / scene.seconds
    first = SETTLING_SECONDS * scene.sample_rate if stream else 0
    return image_sdr(scene.images[:, first:], stems[:, first:]).mean(), load


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", type=Path, nargs="+")
    parser.add_argument("--stream", action="store_true", help="compare with the default method at 128 ms")
    parser.add_argument("--latency", type=float, help="of the mdct stream, in ms")
    parser.add_argument("--microphones", type=int, help="only scenes with this many")
    options = parser.parse_args()
    print(f"{'scene':32} {'filters':8} {'default':>8} {'mdct':>8} {'gain':>8} {'cores':>8}")
    rows = []
    for folder in find_scenes(*options.scenes):
        scene = read_scene(folder)
        if options.microphones not in (None, scene.mix.shape[1]):
            continue
        paths = sorted(folder.glob("filter_*.wav"))
        filters = read_filters(paths, scene.sample_rate, scene.mix.shape[1]) if paths else None
        theirs, ours = ({"latency_ms": each} if options.stream else {} for each in (128, options.latency))
        default, _ = measure(scene, options.stream, **theirs)
        sdr, load = measure(scene, options.stream, method="mdct", filters=filters, **ours)
        rows.append((default, sdr, sdr - default, load))
        print(f"{scene.name:32} {'known' if paths else 'learned':8}", *(f"{v:8.2f}" for v in rows[-1]), flush=True)
    print(f"{'mean':41}", *(f"{value:8.2f}" for value in np.mean(rows, axis=0)))


if __name__ == "__main__":
    main()
