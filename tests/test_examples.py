import runpy
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

from rtbss.files import edit_result
from tests.meetings import result, rttm

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))


def needs_more(path):
    return any(name in path.read_text() for name in ("rtbss.devices", "transformers"))


@pytest.mark.parametrize("example", [path for path in EXAMPLES if not needs_more(path)], ids=lambda path: path.name)
def test_an_example_that_needs_no_device_runs(example, tmp_path):
    ran = subprocess.run([sys.executable, example], cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert ran.stdout


def test_the_transcript_gives_each_turn_to_the_recogniser_at_its_rate(tmp_path, monkeypatch, capsys):
    folder, transformers = edit_result(result(tmp_path), names={1: "Ada"}).folder, Mock()
    transformers.pipeline.return_value = lambda clip, **_: {"text": f" {len(clip) / 16000}"}
    monkeypatch.setitem(sys.modules, "transformers", transformers)
    monkeypatch.setattr(sys, "argv", ["", str(folder)])
    runpy.run_path(str(EXAMPLES[0].with_name("transcribe_a_meeting.py")), run_name="__main__")
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    turns = [(end - start, who) for start, end, who in rttm(folder) if end - start >= 0.3]
    assert [line[1] for line in lines] == [f"{who}:" for _, who in turns]
    assert [float(line[2]) for line in lines] == pytest.approx([seconds for seconds, _ in turns], abs=0.21)
