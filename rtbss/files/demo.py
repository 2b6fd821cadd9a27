"""The built-in example: three people who take turns and cut in, in a room with two microphones."""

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
PEAK = 0.7
SECONDS = 23
# Each talker's turns: where a sentence starts and ends in their file, and when they say it, in seconds.
TURNS = {
    1: [(0.0, 5.3, 0.2), (5.4, 10.2, 12.7)],
    2: [(0.0, 5.9, 4.6), (6.0, 10.6, 15.7)],
    3: [(0.0, 4.7, 9.3), (4.8, 9.8, 17.7)],
}
TALKERS = len(TURNS)


@dataclass(frozen=True)
class Demo:
    """The files of a demo, and each talker's SDR in dB: in its stem, and in the mixture."""

    outcome: Outcome
    sdr: np.ndarray
    mixture_sdr: np.ndarray


def demo_images() -> tuple[np.ndarray, int]:
    """The talkers at the microphones, ``(3, frames, 2)``, and the rate. Their sum is the mixture."""
    images = []
    for number, turns in TURNS.items():
        voice, rate = read_audio(SCENE / f"talker_{number}.ogg")
        speech = np.zeros((SECONDS * rate, 1), voice.dtype)
        for start, end, at in np.round(np.multiply(turns, rate)).astype(int):
            speech[at : at + end - start] = voice[start:end]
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

    images, _ = demo_images()
    stems = np.array([read_audio(stem)[0] for stem in outcome.stems])
    unseparated = np.broadcast_to(images.sum(axis=0), images.shape)
    return Demo(outcome, image_sdr(images, stems), image_sdr(images, unseparated))
