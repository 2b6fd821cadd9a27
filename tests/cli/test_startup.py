import os
import subprocess
import sys

from rtbss.cli import COMMANDS
from tests.recordings import RTBSS

KERNELS = """
from rtbss.cli.common import announce_compilation
from rtbss.kernels.jit import kernel

@kernel
def double(x):
    return 2 * x

announce_compilation()
announce_compilation()
print(double(2), double(2.5))
"""


def python(*arguments, **environment):
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True)


def test_help_lists_every_command_and_imports_nothing_heavy():
    result = python("-X", "importtime", *RTBSS[1:], "--help")
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"numpy", "numba", "scipy", "soundfile", "av", "rich", "sounddevice", "textual"}
    assert all(f"\n  {command} " in result.stdout for command in COMMANDS)


def test_compilation_is_announced_once_and_then_never_again(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    first, second = (python(tmp_path / "kernels.py") for _ in range(2))
    assert (first.stderr.count("Compiling"), second.stderr) == (1, "")


def test_kernels_work_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    (blocked := tmp_path / "__pycache__").touch()  # unlike permissions, a file stops root too
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    assert python(tmp_path / "kernels.py", **nowhere).stdout == "4 5.0\n"
