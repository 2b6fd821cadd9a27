"""One meeting of three, as a file and as a result, each made once."""

import shutil
import tempfile
from functools import cache
from pathlib import Path

from rtbss.files import separate_file
from tests.conversations import NARROW, conversation
from tests.recordings import save

_KEPT = tempfile.TemporaryDirectory()  # until the tests end


def talk():
    return conversation(0, "array", 3, rate=NARROW)


@cache
def recording():
    return save(Path(_KEPT.name, "our meeting.wav"), talk().mix, NARROW)


@cache
def _made(**options):
    return separate_file(recording(), tempfile.mkdtemp(dir=_KEPT.name), **options).folder


def result(output, **options):
    """A copy of its folder under `output`."""
    return Path(shutil.copytree(_made(**options), output / "our meeting"))


def rttm(folder):
    """Each line as (start, end, speaker)."""
    rows = [line.split() for line in (folder / "turns.rttm").read_text(encoding="utf-8").splitlines()]
    assert all(len(row) == 10 and row[0] == "SPEAKER" for row in rows)
    return [(float(row[3]), round(float(row[3]) + float(row[4]), 3), row[7]) for row in rows]
