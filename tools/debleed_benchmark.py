"""The bleed removed from each person's own microphone, by rtbss and by two baselines.

python -m tools.debleed_benchmark [SCENE...] [--seeds 1 2]

Scenes are as in `tools.debleed_files`.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.signal import lfilter

import rtbss
from tools.bleed_scenes import bleed_removed, streamed_tracks
from tools.debleed_files import scenes
from tools.peers import auxiva

AUTOMIXER_SECONDS = 0.02  # over which it takes each channel's level


def automixer(audio: np.ndarray, rate: int) -> np.ndarray:
    """Gain sharing: each channel's power gain is its part of all channels' power, once those are levelled."""
    kept = np.exp(-1 / (AUTOMIXER_SECONDS * rate))
    power = lfilter([1 - kept], [1, -kept], np.square(audio / audio.std(axis=0), dtype=float), axis=0) + 1e-20
    return audio * np.sqrt(power / power.sum(axis=1, keepdims=True))


def auxiva_tracks(audio: np.ndarray, rate: int) -> np.ndarray:
    """Told that there is one source for each channel. Each channel keeps the one that it is matched with."""
    images = auxiva(audio, rate, audio.shape[1])
    channels, sources = linear_sum_assignment(np.log(np.square(images).sum(axis=1)).T, maximize=True)
    return images[sources, :, channels].T


METHODS = {
    "rtbss, file": rtbss.debleed,
    "rtbss, live": streamed_tracks,
    "automixer": automixer,
    "AuxIVA": auxiva_tracks,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenes", type=Path, nargs="*")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    options = parser.parse_args()
    print(
        "Bleed removed in dB: the mean of the tracks, and the least\n" + " " * 24 + "".join(f"{n:>16}" for n in METHODS)
    )
    rows = []
    for name, mix, wanted, rate in scenes(options.scenes, options.seeds, (2, 4, 6)):
        scores = (bleed_removed(mix, wanted, method(mix, rate)) for method in METHODS.values())
        rows.append([(each.mean(), each.min()) for each in scores])
        print(f"{name:24}" + "".join(f"{mean:10.1f}{least:6.1f}" for mean, least in rows[-1]), flush=True)
    means, lowest = np.mean(rows, axis=0)[:, 0], np.min(rows, axis=0)[:, 1]
    print(f"{'all':24}" + "".join(f"{mean:10.1f}{least:6.1f}" for mean, least in zip(means, lowest, strict=True)))


if __name__ == "__main__":
    main()
