"""Print who said what, and when. It needs Whisper, which rtbss does not: pip install torch transformers

python examples/transcribe_a_meeting.py RECORDING [LANGUAGE]    separates it first
python examples/transcribe_a_meeting.py FOLDER [LANGUAGE]       a result that you have checked and edited
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from transformers import Pipeline, logging, pipeline

from rtbss.files import read_turns, separate_file

MODEL, RATE = "openai/whisper-base", 16000
SHORTEST_SECONDS = 0.3  # less is no word, and Whisper would make one up


def transcribe(clip: np.ndarray, whisper: Pipeline, language: str) -> str:
    seconds = len(clip) / RATE
    limits = {"language": language, "max_new_tokens": min(int(10 + 8 * seconds), 440)}  # or it may repeat itself
    return whisper(clip, return_timestamps=seconds > 30, generate_kwargs=limits)["text"].strip()


def transcript(path: Path, language: str = "en") -> Iterator[tuple[float, str, str]]:
    folder = path if path.is_dir() else separate_file(path, "stems", mono=True, output_rate=RATE).folder
    whisper = pipeline("automatic-speech-recognition", MODEL)
    for turn in read_turns(folder, RATE):
        if turn.end - turn.start >= SHORTEST_SECONDS:
            yield turn.start, turn.speaker, transcribe(turn.audio, whisper, language)


if __name__ == "__main__":
    logging.set_verbosity_error()
    for start, speaker, words in transcript(Path(sys.argv[1]), *sys.argv[2:]):
        print(f"{start // 60:3.0f}:{start % 60:04.1f}  {speaker}: {words}")
