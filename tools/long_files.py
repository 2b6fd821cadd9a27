"""Time, peak memory and SDR of ``rtbss separate`` on a scene that is repeated to any length.

    python tools/long_files.py SCENE --minutes 2 --minutes 20
    python tools/long_files.py SCENE --minutes 60 --rate 48000

A scene is a folder with image_1.flac, image_2.flac, ... The SDR is under one matching for the whole
length, so a talker who changes stems costs. An hour at 48 kHz needs 7 GB in the temporary folder.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np
import soundfile
import soxr
from scipy.optimize import linear_sum_assignment

from rtbss.files import read_audio
from rtbss.methods import METHODS
from rtbss.storage.writing import AudioWriter

LATE_PART = 0.9  # with --late, the last talker is silent for this much of the recording
MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024
# A child's peak memory starts at its parent's, so a small process stands between.
LAUNCHER = "import subprocess, sys; subprocess.run(sys.argv[1:], check=True)"


def run(*arguments: object) -> tuple[float, float, float]:
    """Wall seconds, processor seconds and peak megabytes of one command."""
    report = "; import resource; u = resource.getrusage(resource.RUSAGE_CHILDREN); print(u[0] + u[1], u[2])"
    command = [sys.executable, "-c", LAUNCHER + report, sys.executable, "-m", "rtbss", *map(str, arguments)]
    began = time.perf_counter()
    processor, peak = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split()[-2:]
    return time.perf_counter() - began, float(processor), int(peak) * MAXRSS_BYTES / 1e6


def score(repeats: list[np.ndarray], stems: list[Path]) -> np.ndarray:
    """Each source's image SDR, reading one repeat at a time."""
    energy = sum(np.square(images, dtype=np.float64).sum(axis=(1, 2)) for images in repeats)
    errors = np.tile(np.reshape(energy, (-1, 1)), max(len(stems), len(repeats[0])))
    for column, path in enumerate(stems):
        with soundfile.SoundFile(path) as file:
            differences = (images - file.read(images.shape[1], "float32") for images in repeats)
            errors[:, column] = sum(np.square(each, dtype=np.float64).sum(axis=(1, 2)) for each in differences)
    scores = 10 * np.log10(np.reshape(energy, (-1, 1)) / errors)
    return scores[linear_sum_assignment(scores, maximize=True)]


@click.command(help=__doc__)
@click.argument("scene", type=click.Path(exists=True, path_type=Path))
@click.option("--minutes", type=float, multiple=True, default=(2, 20), show_default=True)
@click.option("--rate", type=int, help="Resample the scene to this.")
@click.option("--method", type=click.Choice(METHODS), default="wiener")
@click.option("--count", is_flag=True, help="Leave the number of sources to be counted.")
@click.option("--late", is_flag=True, help="The last talker speaks only in the last tenth.")
def main(scene: Path, minutes: tuple[float, ...], rate: int | None, method: str, count: bool, late: bool) -> None:
    files = [read_audio(path) for path in sorted(scene.glob("image_*"))]
    rate = rate or files[0][1]
    images = np.array([soxr.resample(audio, own_rate, rate) for audio, own_rate in files])
    early = images * np.float32([1] * (len(images) - 1) + [not late])[:, None, None]
    options = ["--method", method] + ([] if count else ["--sources", len(images)])
    print(f"{os.cpu_count()} cores\nminutes  wall s  processor s  peak MB  against the first  SDR dB")
    first = None
    for length in minutes:
        times = max(1, round(length * 60 * rate / images.shape[1]))
        repeats = [early if turn < int(LATE_PART * times) else images for turn in range(times)]
        with tempfile.TemporaryDirectory() as temporary:
            path = Path(temporary, "long.wav")
            with AudioWriter(path, rate, images.shape[2]) as writer:
                for repeat in repeats:
                    writer.write(repeat.sum(axis=0))
            if first is None:  # compiles, if need be
                run("separate", path, "-o", Path(temporary, "warm"), "--duration", 45, *options)
            wall, processor, peak = run("separate", path, "-o", temporary, *options)
            sdr = score(repeats, sorted(Path(temporary, "long").glob("source_*")))
        first = first or (wall, peak)
        ratios = f"{wall / first[0]:.1f}x, {peak / first[1]:.2f}x"
        print(f"{length:7g}{wall:8.1f}{processor:13.1f}{peak:9.0f}{ratios:>19}{sdr.mean():8.2f} {sdr.round(1)}")


if __name__ == "__main__":
    main()
