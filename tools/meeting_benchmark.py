"""The figures of docs/benchmarks.md on meetings. The scenes are simulated, unless folders of them are given.

python -m tools.meeting_benchmark turns [SCENES...]     diarization error; needs pyannote.metrics and pyannote.database
python -m tools.meeting_benchmark words SCENES...       word error of the example; needs torch, transformers and jiwer
python -m tools.meeting_benchmark join [SCENES...]      two halves against the whole
python -m tools.meeting_benchmark azimuths              on rings of four and eight, and on AmbiX
python -m tools.meeting_benchmark people                who keeps their stem in a second meeting
python -m tools.meeting_benchmark edit [--minutes 60]   a merge beside a copy
"""

import argparse
import os
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

import rtbss
from rtbss.files import edit_result, read_audio, separate_file, stream_file
from rtbss.signal.turns import TurnEvent
from tools.conversation_benchmark import SCENES
from tools.conversation_scores import COLLAR_SECONDS
from tools.conversations import Conversation, conversation
from tools.processes import RTBSS
from tools.scene_folders import Scene, find_scenes, read_scene


def scenes(options: argparse.Namespace) -> Iterator[Scene]:
    """Their facts have each person's true turns, as ``speaks``."""
    yield from map(read_scene, find_scenes(*options.scenes))
    for seed in () if options.scenes else options.seeds:
        for number, (name, settings) in enumerate(SCENES.items()):
            yield conversation(100 * seed + number, seconds=90, speech=options.speech, **settings).scene(name)


def saved(path: Path, audio: np.ndarray, rate: int) -> Path:
    soundfile.write(path, audio, rate, "FLOAT")
    return path


def owners(images: np.ndarray, stems: np.ndarray) -> np.ndarray:
    """The person of whom each stem holds most."""
    return np.einsum("ptc,stc->sp", images, stems).argmax(axis=1)


def turns(options: argparse.Namespace, work: Path) -> None:
    from pyannote.core import Annotation, Segment, Timeline
    from pyannote.database.util import load_rttm
    from pyannote.metrics.diarization import DiarizationErrorRate

    def annotation(spans: Iterator[tuple[float, float, int]]) -> Annotation:
        return Annotation.from_records((Segment(start, end), who, who) for start, end, who in spans)

    # pyannote's collar is the width of both sides together.
    metrics = [DiarizationErrorRate(collar=2 * COLLAR_SECONDS) for _ in range(3)]
    print(f"{'':24}{'file':>8}{'stream':>8}{'events':>8}")
    for scene in scenes(options):
        take, events = saved(work / "a meeting.wav", scene.mix, scene.sample_rate), list[TurnEvent]()
        outcomes = (
            separate_file(take, work / "file", force=True),
            stream_file(take, work / "stream", force=True, max_sources=8, on_event=events.append),
        )
        found = [load_rttm(outcome.folder / "turns.rttm")["a_meeting"] for outcome in outcomes]
        events.sort(key=lambda event: (event.stem, event.time))
        pairs = zip(events[::2], events[1::2], strict=True)
        found.append(annotation((start.time, stop.time, start.stem) for start, stop in pairs))
        truth = annotation((*span, who) for who, spans in enumerate(scene.facts["speaks"]) for span in spans)
        whole = Timeline([Segment(0, scene.seconds)])
        errors = [metric(truth, each, uem=whole) for metric, each in zip(metrics, found, strict=True)]
        print(f"{scene.name:24}" + "".join(f"{error:8.1%}" for error in errors), flush=True)
    print(f"{'all':24}" + "".join(f"{abs(metric):8.1%}" for metric in metrics))


def words(options: argparse.Namespace, work: Path) -> None:
    from tools.word_error import print_word_errors

    print_word_errors(find_scenes(*options.scenes), work, options.cache)


def join(options: argparse.Namespace, work: Path) -> None:
    for scene in scenes(options):
        parts = {"whole": scene.mix, "first": scene.mix[:700_001], "second": scene.mix[700_001:]}
        whole, *halves = (saved(work / f"{name}.wav", audio, scene.sample_rate) for name, audio in parts.items())
        outcomes = separate_file(whole, work, force=True), separate_file(halves, work, force=True, join=True)
        one, other = (np.array([read_audio(path)[0] for path in outcome.stems]) for outcome in outcomes)
        print(f"{scene.name:24} largest difference {np.abs(one - other).max():g}", flush=True)


def azimuths(options: argparse.Namespace, _work: Path) -> None:
    for setup in "array", "table", "ambix":
        errors = []
        for seed in options.seeds:
            talk = conversation(seed, setup, 3 + seed % 3, 40, t60=0.3 + 0.1 * (seed % 4), speech=options.speech)
            result = rtbss.separate(talk.mix, talk.rate)
            found = result.profile.azimuths(None if setup == "ambix" else talk.microphones, ambix=setup == "ambix")
            seats = talk.azimuths[owners(talk.images, result.stems)]
            errors += [abs((found.get(stem, np.nan) - seat + 180) % 360 - 180) for stem, seat in enumerate(seats)]
        print(f"{setup:8}{len(errors)} stems: mean error {np.mean(errors):.1f}°, largest {np.max(errors):.1f}°")


def people(options: argparse.Namespace, _work: Path) -> None:
    """Of four, the last is absent at first, and the third the second time. Then strangers take all the seats."""

    def meeting(talk: Conversation, present: list[int], profile: rtbss.Profile | None) -> tuple[rtbss.Profile, dict]:
        result = rtbss.separate(talk.images[present].sum(axis=0) + talk.noise, talk.rate, profile=profile)
        held = np.einsum("ptc,stc->ps", talk.images[present], result.stems)
        return result.profile, dict(zip(present, held.argmax(axis=1), strict=True))

    right, cases = Counter[str](), Counter[str]()
    for seed in options.seeds:
        settings = {"seed": seed, "setup": "array", "people": 4, "seconds": 120, "speech": options.speech}
        profile, before = meeting(conversation(**settings), [0, 1, 2], None)
        _, after = meeting(conversation(**settings, take=1, moved=0.5), [0, 1, 3], profile)
        _, others = meeting(conversation(**settings | {"speech": options.strangers}), [0, 1, 2], profile)
        for case, outcomes in {
            "in their seat, keep their stem": [after[1] == before[1]],
            "half a metre aside, keep their stem": [after[0] == before[0]],
            "in a new seat, get a new stem": [after[3] not in profile.sources],
            "in a known seat, get a new stem": [stem not in profile.sources for stem in others.values()],
        }.items():
            right[case], cases[case] = right[case] + sum(outcomes), cases[case] + len(outcomes)
    for case, count in cases.items():
        print(f"{right[case]} of {count} {case}")


def edit(options: argparse.Namespace, work: Path) -> None:
    """Both are timed until the data is on disk, in turn, on copies of one result."""
    talk = conversation(options.seeds[0], "array", 4, 60, speech=options.speech)
    take = saved(work / "take.wav", np.tile(talk.mix, (options.minutes, 1)), talk.rate)
    result = separate_file(take, work, sources=4, method="mask").folder

    def timed(*command: str | Path) -> float:
        os.sync()
        start = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        os.sync()
        return time.perf_counter() - start

    for name in "no report", "with a report":
        edit_result(result, report=name != "no report")
        for _ in range(3):
            trial = Path(shutil.copytree(result, work / "trial"))
            (copies := trial / "copies").mkdir()
            copy = timed("cp", "--reflink=never", trial / "source_1.wav", trial / "source_2.wav", copies)
            merge, naming = (timed(*RTBSS, "edit", trial, *each) for each in (["--merge=1,2"], ["--name=1=A"]))
            print(f"{name}: copy {copy:.1f} s, merge {merge:.1f} s, name {naming:.1f} s", flush=True)
            shutil.rmtree(trial)


def main() -> None:
    jobs = {job.__name__: job for job in (turns, words, join, azimuths, people, edit)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("scenes", type=Path, nargs="*")
    parser.add_argument("--speech", type=Path, help="a file of dry speech for each voice; else the demo's voices")
    parser.add_argument("--strangers", type=Path, help="for people: the same, with other voices")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    parser.add_argument("--minutes", type=int, default=60)
    parser.add_argument("--cache", type=Path, default=Path("transcripts.json"), help="for words: what Whisper heard")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        jobs[options.job](options, Path(work))


if __name__ == "__main__":
    main()
