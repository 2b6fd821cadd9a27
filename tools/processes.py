"""What a command or a call costs, in a process of its own, with any version of rtbss. Linux only.

This imports neither rtbss nor NumPy, so that a new process can first choose its version and its cores.
"""

import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

CHECKOUT = Path(__file__).parents[1]
RTBSS = sys.executable, "-m", "rtbss"
# A child's peak memory starts at its parent's, so a small process stands between.
_LAUNCHER = """
import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
sys.exit(status != 0)
"""


class Cost(NamedTuple):
    wall: float  # seconds
    processor: float
    megabytes: float  # the whole process's peak


def run(*command: object, checkout: Path | None = CHECKOUT, cores: int | None = None, **options: Any) -> Cost:
    """With `checkout` on the path, and its output dropped. `options` go to `subprocess.run`."""
    pinned = ["taskset", "-c", ",".join(map(str, _first(cores)))]
    line = [*pinned, sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
    began = time.perf_counter()
    ended = subprocess.run(line, env=os.environ | {"PYTHONPATH": str(checkout or "")}, capture_output=True, **options)
    wall = time.perf_counter() - began
    if ended.returncode:
        raise RuntimeError(f"{command} failed:\n{ended.stderr.decode()}")
    processor, kibibytes = map(float, ended.stdout.split())
    return Cost(wall, processor, kibibytes * 1024 / 1e6)


def worker(checkout: Path = CHECKOUT, cores: int = 1) -> ProcessPoolExecutor:
    """A new process that imports rtbss from `checkout`, and `tools` from here."""
    return ProcessPoolExecutor(1, get_context("spawn"), _settle, (checkout, cores))


def own_peak_megabytes() -> float:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def _settle(checkout: Path, cores: int) -> None:
    os.sched_setaffinity(0, _first(cores))
    sys.path.insert(0, str(checkout))


def _first(cores: int | None) -> list[int]:
    return sorted(os.sched_getaffinity(0))[:cores]
