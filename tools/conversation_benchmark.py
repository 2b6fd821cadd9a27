"""Stems, SDR and turn error on simulated conversations, as files and as streams from cold, with the count unknown.

python -m tools.conversation_benchmark [--speech FOLDER] [--seeds 1 2] [--seconds 90] [--mishaps]
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import rtbss
from rtbss.limits import MAX_SOURCES
from tools.conversation_scores import Score, score, streamed
from tools.conversations import Conversation, conversation
from tools.mishaps import MISHAPS, NOISES

SCENES = {
    "array, 4": {"setup": "array", "people": 4},
    "array, 3, one walks": {"setup": "array", "people": 3, "walk": 1.5},
    "array, 3, one terse": {"setup": "array", "people": 3, "terse": True},
    "pair, 2": {"setup": "pair", "people": 2},
    "pair, 3": {"setup": "pair", "people": 3},
    "one each, 2": {"setup": "each", "people": 2},
    "one each, 5": {"setup": "each", "people": 5},
    "crossed, 2": {"setup": "crossed", "people": 2},
    "crossed, 3": {"setup": "crossed", "people": 3},
}


def scenes(seed: int, seconds: int, speech: Path | None, mishaps: bool) -> Iterator[tuple[str, Conversation]]:
    if not mishaps:
        for number, (name, settings) in enumerate(SCENES.items()):
            yield name, conversation(100 * seed + number, seconds=seconds, speech=speech, **settings)
        return
    yield "no mishap", (talk := conversation(100 * seed, "array", 4, seconds, speech=speech))
    yield from ((name, mishap(talk, seconds // 3)) for name, mishap in MISHAPS.items())
    yield from ((name, noise(talk)) for name, noise in NOISES.items())


def measure(talk: Conversation) -> tuple[Score, Score]:
    separator = rtbss.Separator(talk.rate, talk.noise.shape[1], max_sources=MAX_SOURCES)
    return score(talk, rtbss.separate(talk.mix, talk.rate)), score(talk, streamed(talk.mix, separator))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--speech", type=Path, help="a file of dry speech for each voice; else the demo's voices")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    parser.add_argument("--seconds", type=int, default=90)
    parser.add_argument("--mishaps", action="store_true", help="the first scene, with each thing that goes wrong")
    options = parser.parse_args()
    print(
        f"{'':36}{'File':>24}{'Stream':>24}\n{'':22}{'raw':>7}{'gate':>7}" + f"{'stems':>10}{'SDR':>7}{'turns':>7}" * 2
    )
    line, rows, right = "{:22}{:7.1f}{:7.1f}" + "{:>10}{:7.1f}{:7.0%}" * 2, [], []
    for seed in options.seeds:
        for name, talk in scenes(seed, options.seconds, options.speech, options.mishaps):
            file, stream = measure(talk)
            row = [file.raw.mean(), file.gate.mean()]
            row += [value for each in (file, stream) for value in (each.stems, each.sdr.mean(), each.turn_error)]
            rows.append(row)
            right.append([each.stems == len(talk.images) for each in (file, stream)])
            print(line.format(name, *row), flush=True)
    means = list(np.mean(rows, axis=0))
    means[2], means[5] = (f"{count}/{len(rows)}" for count in np.sum(right, axis=0))
    print(line.format("mean; right counts", *means))


if __name__ == "__main__":
    main()
