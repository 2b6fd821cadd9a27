"""Whole commands, from their start to their end."""

import re
import shutil
import sys
from collections.abc import Iterator

from tools.processes import CHECKOUT, RTBSS, run
from tools.speed.bench import Bench, at_rate, compile_kernels, table, talk

RATE = 48_000
PROGRAM = "import rtbss, soundfile; rtbss.separate(*soundfile.read('mix.wav', dtype='float32'))"
NOT_RELEASED = "edit", "debleed"


def interfaces(bench: Bench) -> None:
    seconds = max(bench.seconds(30), 12)  # for two stems to merge
    mix = at_rate(talk(2, seconds), RATE)
    path = bench.saved(mix, RATE, seconds)
    commands = {
        "`rtbss --help`": [*RTBSS, "--help"],
        "A program that calls `rtbss.separate`": [sys.executable, "-c", PROGRAM],
        "`rtbss separate`": [*RTBSS, "separate", path],
        "`rtbss edit --merge`": [*RTBSS, "edit", "stems/mix", "--merge", "1,2"],
        "`rtbss separate --report`": [*RTBSS, "separate", path, "--report", "-o", "reported"],
        "`rtbss debleed`": [*RTBSS, "debleed", path],
        "`rtbss stream`, a file": [*RTBSS, "stream", path, "-o", "streamed"],
        "`rtbss stream`, a pipe": [*RTBSS, "stream", "--rate", RATE, "--channels", 2],
    }
    compile_kernels(CHECKOUT, "debleed")
    for name, checkout in bench.versions.items():
        (bench.folder / name).mkdir()
        (bench.folder / name / path.name).symlink_to(path)
        for interface in "file", "stream":
            compile_kernels(checkout, interface)

    def cells(command: list[object]) -> Iterator[str]:
        for name, checkout in bench.versions.items():
            if name != "rtbss" and any(word in command for word in NOT_RELEASED):
                yield ""
            else:
                cost = run(*command, checkout=checkout, cores=1, cwd=bench.folder / name, input=mix.tobytes())
                yield f"{cost.wall:.2f} s, {cost.megabytes:.0f} MB"

    method = f"{seconds} s of three people on two microphones at 48 kHz, on one core, by the wall clock, once."
    table(method, ["Command", *bench.versions], ([name, *cells(command)] for name, command in commands.items()))


def devices(bench: Bench) -> None:
    from tools.device_runs import measure

    shown = {
        "Round trip, ms": "round trip at the end, ms",
        "Dropouts": "dropouts that it counted",
        "Percent of a core": "processor, % of a core",
        "MB": "memory at the end, MB",
    }
    seconds = max(bench.seconds(12), 7)

    def row(name: str) -> list[str]:
        plain = {"console": False, "osc": False, "record": False, "waits": True, "realtime": False}
        figures = measure((), node=name == "node", seconds=seconds, channels=2, rate=RATE, period=256, **plain)
        return [f"`rtbss {name}`", *(f"{figures[key]:.3g}" for key in shown.values())]

    method = f"{seconds} s of three talkers on two microphones, on a private JACK server at 48 kHz and 256 frames."
    table(method, ["Command", *shown], map(row, ("live", "node")))


def first_run(bench: Bench) -> None:
    def row(name: str) -> list[str]:
        copy = shutil.copytree(bench.versions[name], bench.folder / name, ignore=shutil.ignore_patterns(".*", "__py*"))
        steps = re.findall(r"```sh\n(.*)\n", (copy / "README.md").read_text())[0].split(" && ")
        times = [run("sh", "-c", step, checkout=None, cwd=copy).wall for step in steps]
        return [name, *(f"{seconds:.1f} s" for seconds in (sum(times[:-1]), times[-1], sum(times)))]

    method = "The README's first command in a fresh copy, on all cores, by the wall clock, once."
    table(method, ["", "Installing", "The demo, with compiling", "All"], map(row, bench.versions))
