"""The built-in example: three talkers at once, in a room with two microphones."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rtbss.errors import InputError
from rtbss.files.job import Outcome
from rtbss.files.streaming import stream_file
from rtbss.scoring import image_sdr
from rtbss.storage.publishing import replacing_file
from rtbss.storage.reading import PathLike, read_audio
from rtbss.storage.writing import write_audio

SCENE = Path(__file__).with_name("demo_scene")
TALKERS = 3
PEAK = 0.7
LEARNING_SECONDS = 5  # the stream starts cold, so this much is left out of the score


@dataclass(frozen=True)
class Demo:
    """The files of a demo, and each talker's SDR in dB: in its stem, and in the mixture."""

    outcome: Outcome
    sdr: np.ndarray
    mixture_sdr: np.ndarray


def demo_images() -> tuple[np.ndarray, int]:
    """The talkers at the microphones, ``(3, frames, 2)``, and the rate. Their sum is the mixture."""
    images = []
    for number in range(1, TALKERS + 1):
        speech, rate = read_audio(SCENE / f"talker_{number}.ogg")
        response, _ = read_audio(SCENE / f"filter_{number}.wav")
        size = 1 << (len(speech) + len(response)).bit_length()
        spectrum = np.fft.rfft(speech, size, axis=0) * np.fft.rfft(response, size, axis=0)
        images.append(np.fft.irfft(spectrum, axis=0)[: len(speech)])
    return np.array(images) * (PEAK / np.abs(sum(images)).max()), rate


def write_demo_mixture(path: PathLike) -> Path:
    """Write the mixture there, unless it is there already. Any other file is refused."""
    images, rate = demo_images()
    mixture, path = images.sum(axis=0), Path(path)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing_file(path) as new:
            write_audio(new, mixture, rate, "wav24")
    present, _ = read_audio(path)
    if present.shape != mixture.shape or not np.allclose(present, mixture, atol=1e-4):
        raise InputError(f"{path} is not the demo's mixture, and was left alone; choose another folder")
    return path


def run_demo(output: PathLike = "rtbss-demo", **options: Any) -> Demo:
    """Write ``output/mix.wav``, stream it into ``output/mix/``, and score it. Options: `stream_file`."""
    path = write_demo_mixture(Path(output) / "mix.wav")
    outcome = stream_file(path, output, **{"sources": TALKERS, "report": True, **options})

    images, rate = demo_images()
    scored = slice(LEARNING_SECONDS * rate, None)
    stems = np.array([read_audio(stem)[0] for stem in outcome.stems])
    unseparated = np.broadcast_to(images.sum(axis=0), images.shape)
    return Demo(outcome, *(image_sdr(images[:, scored], each[:, scored]) for each in (stems, unseparated)))
