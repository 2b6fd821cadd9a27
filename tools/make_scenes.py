"""Make scenes with ground truth from a folder of dry speech, in simulated or measured rooms, from a seed.

python -m tools.make_scenes SPEECH OUT --count 104 --seed 1 --talkers 1 2 3 4 --microphones 2 4
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
import pyroomacoustics
import soundfile
import soxr
from scipy.signal import fftconvolve

from tools.scene_folders import Scene, write_scene

LEAST_ANGLE = 25.0  # degrees between talkers
LEVEL_RANGE_DB = 3.0


def read_resampled(path: Path, sample_rate: int) -> np.ndarray:
    audio, rate = soundfile.read(path, always_2d=True)
    return soxr.resample(audio, rate, sample_rate)


def spread_out(rng: np.random.Generator, count: int, span: float, gap: float) -> np.ndarray:
    """`count` random points in ``[0, span]``, at least `gap` apart."""
    return np.sort(rng.uniform(0, span - gap * (count - 1), count)) + gap * np.arange(count)


def simulated_room(
    rng: np.random.Generator, talkers: int, microphones: int | None, t60: float, sample_rate: int
) -> tuple[list[np.ndarray], str]:
    """Each talker's response in a shoebox, at a pair (talkers in front), a ring, or one microphone each."""
    size = rng.uniform([5, 4.5, 2.6], [7.5, 6, 3.2])
    absorption, order = pyroomacoustics.inverse_sabine(t60, size)
    room = pyroomacoustics.ShoeBox(
        size, fs=sample_rate, materials=pyroomacoustics.Material(absorption), max_order=min(order, 40)
    )
    centre = np.append(size[:2] / 2 + rng.uniform(-0.4, 0.4, 2), 1.3)
    turn = rng.uniform(0, 2 * np.pi)

    def around(angles: np.ndarray, radius: np.ndarray | float) -> np.ndarray:
        return centre + (radius * np.array([np.cos(angles + turn), np.sin(angles + turn), 0 * angles])).T

    width = rng.choice([0.05, 0.1, 0.17, 0.3, 1.0] if microphones == 2 else [0.065, 0.1, 0.2])
    span = 140 if microphones == 2 else 360 - LEAST_ANGLE
    angles = np.radians(20 + spread_out(rng, talkers, span, LEAST_ANGLE if microphones else 2 * LEAST_ANGLE - 10))
    distances = rng.uniform(1.0, 1.7, talkers)
    for position in around(angles, distances):
        room.add_source(position + np.array([0, 0, rng.uniform(0, 0.3) if microphones else 0.05]))
    if microphones:
        room.add_microphone_array(around(2 * np.pi * np.arange(microphones) / microphones, width / 2).T)
    else:
        room.add_microphone_array(around(angles, distances - 0.25).T)
    room.compute_rir()
    taps = min(len(response) for row in room.rir for response in row)
    responses = [np.stack([row[k][:taps] for row in room.rir], axis=1) for k in range(talkers)]
    array = f"{microphones} microphones over {100 * width:g} cm" if microphones else "one microphone each"
    return responses, f"simulated, T60 {t60:.2f} s, {array}"


def measured_room(
    rng: np.random.Generator, talkers: int, folder: Path, sample_rate: int
) -> tuple[list[np.ndarray], str]:
    """Responses from files named by azimuth in degrees, like ``az-35.wav``."""
    paths = {float(path.stem.removeprefix("az")): path for path in folder.glob("az*.wav")}
    wanted = min(paths) + 10 + spread_out(rng, talkers, max(paths) - min(paths) - 20, LEAST_ANGLE)
    angles = [min(paths, key=lambda angle: abs(angle - target)) for target in wanted]
    return [read_resampled(paths[angle], sample_rate) for angle in angles], f"measured, at {angles} degrees"


def turns(rng: np.random.Generator, talkers: int, seconds: float) -> list[list[tuple[int, int]]]:
    """When each talker speaks: twice in turn, overlapping the next by up to a third of a turn."""
    edges = np.linspace(0, seconds, 2 * talkers + 1)
    ends = np.minimum(edges[1:] + rng.uniform(0, edges[1] / 3, 2 * talkers), seconds)
    return [[(round(edges[turn]), round(ends[turn])) for turn in (k, k + talkers)] for k in range(talkers)]


def make_scene(rng: np.random.Generator, responses: list[np.ndarray], options: argparse.Namespace) -> Scene:
    """For a move, there is one response more than talkers: two neighbouring ones are the mover's."""
    frames, facts = round(options.seconds * options.rate), {}
    playing = np.ones((len(responses), frames))
    if options.script == "conversation":
        facts, playing[:] = {"speaks": turns(rng, len(responses), options.seconds)}, 0
        for gate, spans in zip(playing, facts["speaks"], strict=True):
            for start, end in spans:
                gate[start * options.rate : end * options.rate] = 1
    voices = rng.permutation(sorted(path for path in options.speech.rglob("*") if path.suffix in {".flac", ".wav"}))
    mover = rng.integers(len(responses) - 1) if options.script == "move" else None
    after_move = responses.pop(mover + 1) if mover is not None else None
    images = []
    for talker, (response, voice) in enumerate(zip(responses, voices, strict=False)):
        dry = read_resampled(voice, options.rate)[:, 0]
        dry = (np.resize(dry[rng.integers(max(len(dry) - frames, 1)) :], frames) * playing[talker])[:, None]
        moved = (np.arange(frames)[:, None] >= frames // 2) & (talker == mover)
        image = fftconvolve(dry * ~moved, response, axes=0)[:frames]
        if talker == mover:
            image += fftconvolve(dry * moved, after_move, axes=0)[:frames]
            facts = {"moves_at": options.seconds / 2}
        images.append(image / image.std() * 10 ** (rng.uniform(-0.5, 0.5) * LEVEL_RANGE_DB / 20))
    mix = np.sum(images, axis=0)
    mix += rng.standard_normal(mix.shape) * mix.std() * 10 ** (-options.noise_db / 20)
    gain = 0.5 / np.abs(mix).max()
    return Scene("", gain * mix, gain * np.stack(images), options.rate, facts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path, help="a folder with one file per talker")
    parser.add_argument("out", type=Path)
    parser.add_argument("--count", type=int, default=8)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--talkers", type=int, nargs="+", default=[1, 2, 3, 4])
    parser.add_argument("--microphones", type=int, nargs="+", default=[2, 4])
    parser.add_argument("--responses", type=Path, help="measured responses, instead of simulated rooms")
    parser.add_argument("--script", choices=["steady", "conversation", "move"], default="steady")
    parser.add_argument("--table", action="store_true", help="one microphone 25 cm from each talker")
    parser.add_argument("--filters", action="store_true", help="write each talker's response too")
    parser.add_argument("--t60", type=float, nargs=2, default=[0.2, 0.4])
    parser.add_argument("--noise-db", type=float, default=30, help="how far the noise is below the speech")
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--rate", type=int, default=16000)
    options = parser.parse_args()
    kinds = itertools.cycle(itertools.product(options.microphones, options.talkers))
    for number, (microphones, talkers) in zip(range(options.count), kinds, strict=False):
        rng = np.random.default_rng([options.seed, number])
        places, t60 = (talkers + (options.script == "move"), rng.uniform(*options.t60) if not options.responses else 0)
        if options.responses:
            responses, about = measured_room(rng, places, options.responses, options.rate)
        else:
            responses, about = simulated_room(rng, places, None if options.table else microphones, t60, options.rate)
        name = f"{number:03}_{responses[0].shape[1]}mics_{talkers}"
        write_scene(options.out / name, make_scene(rng, responses, options), about)
        for talker, response in enumerate(responses if options.filters else [], 1):
            soundfile.write(options.out / name / f"filter_{talker}.wav", response, options.rate, "FLOAT")


if __name__ == "__main__":
    main()
