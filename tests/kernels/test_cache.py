"""An upgrade must never leave an old kernel running, nor compile those again that it did not touch."""

import os
import shutil
import subprocess
import sys
from ast import literal_eval
from pathlib import Path

import rtbss

FILES = {
    "constants.py": """
from typing import NamedTuple
GAIN, UNUSED = 2, 0
class Pair(NamedTuple):
    first: int
    second: int
""",
    "steps.py": """
import constants
from rtbss.kernels.jit import inline
@inline
def inner(x):
    return x + 1
@inline
def outer(x):
    return inner(x)
@inline
def scaled(x):
    return constants.GAIN * x
@inline
def untouched(x):
    return -x
""",
    "main.py": """
import constants, steps
from rtbss.kernels.jit import kernel
from rtbss.kernels.lanes import maximum, spread, total
@kernel
def by_step(x):
    return steps.outer(x)
@kernel
def by_constant(x):
    return steps.scaled(x)
@kernel
def by_field(pair):
    return pair.first
@kernel
def by_lanes(x):
    return int(total(maximum(spread(x), 0)))
@kernel
def by_nothing(x):
    return steps.untouched(x)
calls = {by_step: 10, by_constant: 10, by_field: constants.Pair(first=1, second=2), by_lanes: 1, by_nothing: 10}
print([(each(given), bool(each.stats.cache_hits)) for each, given in calls.items()])
""",
}
UPGRADE = [
    ("steps.py", "x + 1", "x + 100"),
    ("constants.py", "2, 0", "30, 1"),
    ("constants.py", "first: int\n    second: int", "second: int\n    first: int"),
    ("rtbss/kernels/lanes.py", "_choose(builder, a, b, a, b)", "_choose(builder, a, b, b, a)"),
]


def test_a_kernel_is_compiled_again_if_and_only_if_something_in_it_changed(tmp_path):
    def run():
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return literal_eval(subprocess.check_output([sys.executable, tmp_path / "main.py"], env=environment, text=True))

    kernels = Path(rtbss.__file__).with_name("kernels")
    shutil.copytree(kernels, tmp_path / "rtbss/kernels", ignore=shutil.ignore_patterns("__pycache__"))
    for name, text in (FILES | {"rtbss/__init__.py": ""}).items():
        (tmp_path / name).write_text(text)
    assert run() == [(11, False), (20, False), (1, False), (32, False), (-10, False)]
    assert run() == [(11, True), (20, True), (1, True), (32, True), (-10, True)]
    for name, old, new in UPGRADE:
        (tmp_path / name).write_text((tmp_path / name).read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    assert run() == [(110, False), (300, False), (1, False), (0, False), (-10, True)]
