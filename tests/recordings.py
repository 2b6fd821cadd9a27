"""Audio files and command runs for the tests of the file side."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

from rtbss.cli import main
from tools.synthetic import scene

RATE = 16000
RTBSS = [sys.executable, "-m", "rtbss"]
QUICK = {"sources": 2, "method": "mask"}  # where the quality of the stems is beside the point
QUICK_OPTIONS = ["--sources", "2", "--method", "mask"]
NOTES = ["people.profile", "summary.json", "turns.audacity.txt", "turns.rttm"]
RESULT = sorted(["background.wav", "source_1.wav", "source_2.wav", *NOTES])


def program(name):
    """The path of a program. Without it a test is skipped, except in CI."""
    if not (path := shutil.which(name)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path


def ffmpeg(*arguments):
    command = [program("ffmpeg"), "-v", "error", *map(str, arguments)]
    return subprocess.run(command, check=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE).stdout


def mixture(seconds=0.5, channels=2, seed=0):
    return 0.4 * scene(2, channels, seconds, seed=seed).sum(axis=0)


def save(path, audio=None, rate=RATE, subtype="FLOAT", **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        format = options.pop("format", path.suffix[1:] or "WAV")
        soundfile.write(file, mixture() if audio is None else audio, rate, subtype, format=format, **options)
    return path


def load(path):
    with path.open("rb") as file:
        return soundfile.read(file, dtype="float32", always_2d=True)[0]


def load_stems(outcome):
    return np.array([load(path) for path in outcome.stems])


def total(folder):
    """The sum of the stems and the background."""
    return sum(load(path) for path in [*folder.glob("source_*"), *folder.glob("background.*")])


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def snapshot(folder):
    return {path: path.is_file() and (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*")}


def snr(reference, estimate):
    return 10 * np.log10(np.sum(reference**2) / (np.sum((reference - estimate) ** 2) + 1e-30))


def run(*arguments, **options):
    """The command, in this process. A traceback fails the test."""
    return CliRunner().invoke(main, [str(each) for each in arguments], catch_exceptions=False, **options)
