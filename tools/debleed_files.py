"""`rtbss debleed` on files: a track from another recorder, and the time and memory of a long session.

python -m tools.debleed_files late [SCENE...] [--seeds 1 2]
python -m tools.debleed_files long [SCENE] [--minutes 60] [--in-step]

In a scene, person k has microphone k. Without one, a conversation is simulated.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
import soxr

from rtbss.files import debleed_files
from tools.bleed_scenes import bleed_removed
from tools.conversations import conversation
from tools.processes import RTBSS, run
from tools.recorders import Recorder
from tools.scene_folders import find_scenes, read_scene

OTHER_RECORDER = Recorder(late=3, ppm=70)
LONG_RATE = 48_000


def scenes(
    folders: list[Path], seeds: list[int], people: tuple[int, ...]
) -> Iterator[tuple[str, np.ndarray, np.ndarray, int]]:
    """The name, the microphones, what each should keep, and the rate."""
    made = (conversation(seed, "each", n, 90).scene(f"seed {seed}, {n} people") for seed in seeds for n in people)
    for scene in map(read_scene, find_scenes(*folders)) if folders else made:
        wanted = scene.mix - scene.images.sum(axis=0) + np.einsum("kfk->fk", scene.images)
        yield scene.name, scene.mix, wanted, scene.sample_rate


def removed(mix: np.ndarray, wanted: np.ndarray, rate: int, recorder: Recorder | None) -> np.ndarray:
    """The bleed removed from each track in dB, on its own timeline, if the last is made by this recorder."""
    tracks, goals = list(mix.T), list(wanted.T)
    if recorder:
        tracks[-1], goals[-1] = recorder.record(tracks[-1], rate), recorder.record(goals[-1], rate)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.wav") for number in range(len(tracks))]
        for path, track in zip(paths, tracks, strict=True):
            soundfile.write(path, track, rate, "FLOAT")
        cleaned = [soundfile.read(each.output)[0] for each in debleed_files(paths, Path(folder, "clean")).tracks]
    return np.array(list(map(bleed_removed, tracks, goals, cleaned)))


def late(options: argparse.Namespace) -> None:
    print(
        f"Bleed removed in dB\n{'':24}{'last track':>18}{'the others':>18}\n{'':24}" + f"{'in step':>11}{'late':>7}" * 2
    )
    for name, mix, wanted, rate in scenes(options.scenes, options.seeds, (2, 4)):
        level, apart = (removed(mix, wanted, rate, recorder) for recorder in (None, OTHER_RECORDER))
        print(
            f"{name:24}{level[-1]:11.1f}{apart[-1]:7.1f}{level[:-1].mean():11.1f}{apart[:-1].mean():7.1f}", flush=True
        )


def write_long(folder: Path, mix: np.ndarray, rate: int, minutes: float, in_step: bool) -> list[Path]:
    """24-bit tracks of the scene's seconds in ever new order, so that nothing repeats for long."""
    rng, paths = np.random.default_rng(0), [folder / f"{number}.wav" for number in range(mix.shape[1])]
    piece, fade = 10 * rate, np.minimum(1, np.hanning(10 * rate) * 1e4)
    starts = rng.integers(0, len(mix) - piece, round(6 * minutes))
    for path, sound in zip(paths, 0.5 * mix.T / np.abs(mix).max(), strict=True):
        recorder = OTHER_RECORDER if path == paths[-1] and not in_step else Recorder()
        resampler, skipped = soxr.ResampleStream(rate, LONG_RATE * (1 + 1e-6 * recorder.ppm), 1), recorder.late * rate
        with soundfile.SoundFile(path, "w", LONG_RATE, 1, "PCM_24") as file:
            for number, start in enumerate(starts, 1):
                block = (sound[start : start + piece] * fade).astype(np.float32)[round(skipped) * (number == 1) :]
                file.write(resampler.resample_chunk(block, last=number == len(starts)))
    return paths


def long(options: argparse.Namespace) -> None:
    _, mix, _, rate = next(scenes(options.scenes, options.seeds, (4,)))
    with tempfile.TemporaryDirectory() as folder:
        paths = write_long(Path(folder), mix, rate, options.minutes, options.in_step)
        cost = run(*RTBSS, "debleed", *paths, cwd=folder)
    print(
        f"{options.minutes:g} minutes of {len(paths)} tracks: {cost.wall:.0f} s, "
        f"{60 * options.minutes / cost.wall:.1f} times real time; {cost.processor:.0f} s of processor time; "
        f"{cost.megabytes / 1000:.2f} GB at most"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["late", "long"])
    parser.add_argument("scenes", type=Path, nargs="*")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--in-step", action="store_true", help="long: no track is late and adrift")
    options = parser.parse_args()
    {"late": late, "long": long}[options.measure](options)


if __name__ == "__main__":
    main()
