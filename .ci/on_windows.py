"""The commands as a Windows user runs them, in the current folder."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

from rtbss.files import read_audio

NAMES = ["interview", "会議"]
OPTIONS = ["--sources", "3", "--method", "mask", "--duration", "14"]


def rtbss(*arguments: str, status: int = 0) -> str:
    """What the command prints to a Western European console."""
    environment = {**os.environ, "PYTHONIOENCODING": "cp1252"}
    result = subprocess.run(
        [sys.executable, "-m", "rtbss", *arguments], input=b"", capture_output=True, env=environment
    )
    said = (result.stdout + result.stderr).decode("cp1252")
    print(f"> rtbss {' '.join(arguments)}\n{said}", flush=True)
    assert result.returncode == status
    return said


def contents(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in folder.iterdir()}


score = re.search(r"mean +\S+ dB +(\S+) dB", rtbss("demo"))
assert score and float(score[1]) > 6

Path("in").mkdir()
for name in NAMES:
    shutil.copy("rtbss-demo/mix.wav", f"in/{name}.wav")
assert "2 done" in rtbss("separate", "in", "--jobs", "2", *OPTIONS)
mixture, rate = read_audio("rtbss-demo/mix.wav")
for name in NAMES:
    total = np.sum([read_audio(path)[0] for path in Path("stems", name).glob("*.wav")], axis=0)
    np.testing.assert_allclose(total, mixture[: 14 * rate], atol=1e-6)
assert "2 skipped" in rtbss("separate", "in", "--jobs", "2", *OPTIONS)

before = contents(folder := Path("stems/interview"))
again = ["separate", "in/interview.wav", "--force", "--mono", *OPTIONS]
with (folder / "source_2.wav").open("rb"):
    assert "open in another program" in rtbss(*again, status=1)
assert contents(folder) == before
rtbss(*again)
assert contents(folder).keys() == before.keys() and contents(folder) != before
print("The commands work on Windows.")
