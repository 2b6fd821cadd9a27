import os
import subprocess
import sys

import pytest

from rtbss.cli import COMMANDS
from tests.recordings import RTBSS, mixture, save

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

# Ctrl-C strikes while a module is imported: plainly, in code that makes another error of it, or in a callback.
INTERRUPTED = """
import runpy, signal, sys

def plainly():
    signal.raise_signal(signal.SIGINT)

def as_another_error():
    try:
        plainly()
    except KeyboardInterrupt:
        raise ImportError from None

def in_a_callback():
    type("Dropped", (), {"__del__": lambda _: plainly()})()

signal.signal(signal.SIGINT, signal.default_int_handler)  # tests that run in the background inherit it ignored
_, module, how, *sys.argv[1:] = sys.argv
sys.addaudithook(lambda event, details: event == "import" and details[0] == module and globals()[how]())
runpy.run_module("rtbss", run_name="__main__")
"""

# It strikes just after the compiler has taken its lock, which a thread then needs.
LOCKED = """
import signal, threading, time
from llvmlite.binding import ffi
from rtbss.interrupts import raising

signal.signal(signal.SIGINT, raising(KeyboardInterrupt()))
strikes = [signal.SIGINT]
ffi.register_lock_callback(lambda: strikes and signal.raise_signal(strikes.pop()), lambda: None)
try:
    ffi.lib.LLVMPY_DisposeString(None)
    for _ in range(3000):
        time.sleep(0.01)
except KeyboardInterrupt:
    (other := threading.Thread(target=ffi.lib.LLVMPY_DisposeString, args=[None], daemon=True)).start()
    other.join(10)
    print("stuck" if other.is_alive() else "free")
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


def test_the_files_layer_imports_nothing_heavy_before_a_job_needs_it():
    imported = python("-c", "import sys, rtbss.files; print(*sys.modules)").stdout.split()
    assert not {"av", "numba", "scipy"} & set(imported)


@pytest.mark.parametrize(
    ("module", "how"), [("click", "plainly"), ("numpy", "as_another_error"), ("numpy", "in_a_callback")]
)
def test_ctrl_c_during_the_imports_ends_the_run_quietly(tmp_path, module, how):
    with pytest.raises(subprocess.CalledProcessError) as ended:
        python("-c", INTERRUPTED, module, how, "separate", save(tmp_path / "take.wav", mixture(8)), "-o", tmp_path)
    assert ended.value.stderr.strip() == "Aborted!"


def test_ctrl_c_within_the_compiler_leaves_no_lock_held():
    assert python("-c", LOCKED).stdout == "free\n"


def test_compilation_is_announced_once_and_then_never_again(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    first, second = (python(tmp_path / "kernels.py") for _ in range(2))
    assert (first.stderr.count("Compiling"), second.stderr) == (1, "")


def test_kernels_work_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    (blocked := tmp_path / "__pycache__").touch()  # unlike permissions, a file stops root too
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    assert python(tmp_path / "kernels.py", **nowhere).stdout == "4 5.0\n"
