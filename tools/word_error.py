"""Each speaker's word error in examples/transcribe_a_meeting.py, beside the raw microphone cut at the same turns.

The reference is model-labelled: it is the same model's transcript of each person's dry speech, ``dry_1.flac``, ...,
cut at the true turns. A person's words are joined, and stems are matched to people for the fewest errors. The words
of a stem that matches nobody count as insertions.
"""

import contextlib
import functools
import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import jiwer
import numpy as np
from scipy.optimize import linear_sum_assignment
from transformers import WhisperTokenizer

from examples import transcribe_a_meeting as example
from rtbss.files import read_audio
from rtbss.files.summary import read_summary
from rtbss.signal.activity import bridged

MARGIN_SECONDS = 0.1  # as in read_turns


def print_word_errors(scenes: Sequence[Path], work: Path, cache: Path) -> None:
    heard, transcribe = json.loads(cache.read_text()) if cache.exists() else {}, example.transcribe
    example.pipeline = functools.cache(example.pipeline)
    whisper = example.pipeline("automatic-speech-recognition", example.MODEL)
    normalise = WhisperTokenizer.from_pretrained(example.MODEL).normalize

    def remembered(clip: np.ndarray, *_: object) -> str:
        if (key := hashlib.sha256(clip.tobytes()).hexdigest()) not in heard:
            heard[key] = transcribe(clip, whisper, "en")
            cache.write_text(json.dumps(heard))
        return heard[key]

    def said(audio: np.ndarray, spans: Sequence[Sequence[float]]) -> str:
        long_enough = (span for span in spans if span[1] - span[0] >= example.SHORTEST_SECONDS)
        edges = (np.round(np.add(span, [-MARGIN_SECONDS, MARGIN_SECONDS]) * example.RATE) for span in long_enough)
        return " ".join(remembered(audio[max(int(first), 0) : int(last)].copy()) for first, last in edges)

    example.transcribe, total = remembered, np.zeros(3)
    print(f"{'':28}{'words':>6}{'raw':>6}{'stem':>6}")
    for number, scene in enumerate(scenes):
        (folder := work / str(number)).mkdir()
        path, by_speaker = next(scene.resolve().glob("mix.*")), defaultdict(str)
        with contextlib.chdir(folder):
            for _, speaker, words in example.transcript(path):
                by_speaker[speaker] += " " + words
        mix, sources = read_audio(path)[0], read_summary(folder / "stems/mix")["sources"]
        speaks = json.loads((scene / "scene.json").read_text())["speaks"]
        truth = [said(read_audio(scene / f"dry_{k}.flac")[0][:, 0], bridged(on)) for k, on in enumerate(speaks, 1)]
        raw = [said(mix[:, source["microphone"] - 1], source["active"]) for source in sources]
        stems = [by_speaker[Path(source["file"]).stem] for source in sources]
        truth, raw, stems = ([normalise(text) for text in texts] for texts in (truth, raw, stems))
        counts = [len(text.split()) for text in truth] + [0] * (len(stems) - len(truth))
        rows = np.column_stack([counts, _errors(truth, raw), _errors(truth, stems)])
        for person, row in enumerate(rows, 1):
            _print_row(f"{scene.parent.name}/{scene.name} {person if person <= len(truth) else 'nobody'}", row)
        _print_row(f"{scene.parent.name}/{scene.name}", rows.sum(axis=0))
        total += rows.sum(axis=0)
    _print_row("all", total)
    print(f"{total[2]:.0f} errors in place of {total[1]:.0f}: {1 - total[2] / total[1]:.0%} fewer")


def _errors(truth: list[str], found: list[str]) -> np.ndarray:
    """For each person, and then for each stem that is nobody's."""
    size = max(len(truth), len(found))
    truth, found = (texts + [""] * (size - len(texts)) for texts in (truth, found))
    alignments = (jiwer.process_words(one, other) for one in truth for other in found)
    table = np.reshape([each.substitutions + each.deletions + each.insertions for each in alignments], (size, size))
    return table[linear_sum_assignment(table)]


def _print_row(name: str, row: np.ndarray) -> None:
    errors = (f"{count / row[0]:6.0%}" if row[0] else f"{count:+6.0f}" for count in row[1:])
    print(f"{name:28}{row[0]:6.0f}" + "".join(errors), flush=True)
