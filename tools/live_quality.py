"""How a stream copes with talkers who pause or move, and how well it starts from a profile.

python -m tools.live_quality SCENES... [--given]

A scene whose scene.json has "speaks" is a conversation, one with "moves_at" is a move, and any other is
started from a profile of its own second half.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

import rtbss
from rtbss.scoring import image_sdr
from tools.conversation_scores import streamed
from tools.scene_folders import STREAM_SCORED_FROM_SECONDS, Scene, find_scenes, read_scene

SETTLING_SECONDS = 1  # after someone else stops, before a talker counts as alone


def separator(scene: Scene, given: bool, profile: rtbss.Profile | None = None) -> rtbss.Separator:
    return rtbss.Separator(scene.sample_rate, scene.mix.shape[1], len(scene.images) if given else None, profile=profile)


def seconds(scene: Scene, signals: np.ndarray, start: float, end: float) -> np.ndarray:
    return signals[:, round(start * scene.sample_rate) : round(end * scene.sample_rate)]


def matched_stems(scene: Scene, given: bool, until: float) -> np.ndarray:
    """The stems, each source's first, under the matching that is best until that second."""
    stems = streamed(scene.mix, separator(scene, given)).stems
    images, early = (seconds(scene, signals, STREAM_SCORED_FROM_SECONDS, until) for signals in (scene.images, stems))
    chosen = linear_sum_assignment(
        [[image_sdr(image[None], stem[None])[0] for stem in early] for image in images], True
    )[1]
    return stems[[*chosen, *np.setdiff1d(range(len(stems)), chosen)]]


def sdr(scene: Scene, stems: np.ndarray, start: float, end: float) -> float:
    pairs = zip(seconds(scene, scene.images, start, end), seconds(scene, stems, start, end), strict=False)
    return float(np.mean([image_sdr(image[None], stem[None]) for image, stem in pairs]))


def conversation(scene: Scene, given: bool) -> str:
    stems = matched_stems(scene, given, scene.seconds)
    times = np.arange(len(scene.mix)) / scene.sample_rate
    speaks = np.array(
        [sum((times >= a) & (times < b + SETTLING_SECONDS) for a, b in spans) > 0 for spans in scene.facts["speaks"]]
    )
    alone = speaks & (speaks.sum(axis=0) == 1) & (times >= STREAM_SCORED_FROM_SECONDS)
    energy = np.sum(stems.astype(np.float64) ** 2, axis=2) @ alone.T + 1e-12
    own = np.diagonal(energy)
    quiet = 10 * np.log10(own / (energy.sum(axis=0) - own))
    score = sdr(scene, stems, STREAM_SCORED_FROM_SECONDS, scene.seconds)
    return f"{score:.2f} dB; while each talks alone, the other stems are down by {np.round(quiet, 1)} dB"


def move(scene: Scene, given: bool) -> str:
    moved = scene.facts["moves_at"]
    stems = matched_stems(scene, given, moved)
    before, after = (sdr(scene, stems, STREAM_SCORED_FROM_SECONDS, moved), sdr(scene, stems, moved + 5, scene.seconds))
    return f"{before:.2f} dB before the move, and {after:.2f} dB from 5 s after it, on the same stems"


def from_profiles(scene: Scene, given: bool) -> str:
    """The first 3 s from each kind of profile, against the same 3 s after the stream has run through the scene."""
    opening, half = 3 * scene.sample_rate, len(scene.mix) // 2
    looped = streamed(np.concatenate([scene.mix, scene.mix[:opening]]), separator(scene, given)).stems
    scores = {"steady": image_sdr(scene.images[:, :opening], looped[:, -opening:]).mean()}
    streamed(scene.mix[half:], learned := separator(scene, given))
    offline = rtbss.separate(scene.mix[half:], scene.sample_rate, len(scene.images) if given else None)
    for name, profile in {"a stream's profile": learned.profile(), "an offline profile": offline.profile}.items():
        stems = streamed(scene.mix[:opening], separator(scene, given, profile)).stems
        scores[f"from {name}"] = image_sdr(scene.images[:, :opening], stems).mean()
    return "first 3 s: " + ", ".join(f"{name} {score:.2f} dB" for name, score in scores.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--given", action="store_true", help="tell the stream the number of sources")
    options = parser.parse_args()
    for scene in map(read_scene, find_scenes(*options.folders)):
        measure = conversation if scene.is_conversation else move if "moves_at" in scene.facts else from_profiles
        print(f"{scene.name:28}", measure(scene, options.given), flush=True)


if __name__ == "__main__":
    main()
