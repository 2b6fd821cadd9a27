"""How time and memory grow with channels, rate and length, and shrink with cores."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from rtbss.limits import MAX_CHANNELS, MAX_RATE, MAX_SOURCES
from tools import synthetic
from tools.processes import CHECKOUT, RTBSS, Cost, run, worker
from tools.speed.bench import RATE, Bench, at_rate, compile_kernels, table, talk
from tools.speed.calls import Call

USUAL_SECONDS = 20


def sizes(bench: Bench) -> None:
    seconds = bench.seconds(USUAL_SECONDS)
    cases = [(channels, RATE, seconds) for channels in (2, 4, 8, 16)] + [(2, 48_000, seconds), (2, 96_000, seconds)]
    cases += [(2, RATE, length) for length in (1, bench.seconds(300), *[3600] * bench.options.hour)]
    for interface in "file", "stream":
        compile_kernels(CHECKOUT, interface)

    def row(channels: int, rate: int, length: int) -> Iterator[str]:
        yield from (str(channels), f"{rate // 1000} kHz", f"{length} s")
        mix = at_rate(talk(channels, seconds), rate)
        for interface in "blocks", "stream":
            with worker() as process:
                call = Call(interface, rate, length)
                process.submit(call.warm_up, mix).result()
                found = process.submit(call.measure, mix).result()
            yield from (f"{found.load:.3g}", f"{found.cost.megabytes:.0f} MB")

    method = (
        f"Three people who take turns for {seconds} s, cut or repeated to length, count unknown, from Python, once."
    )
    method += " Time is processor seconds per second of audio on one core, and memory the whole process's peak."
    table(
        method,
        ["Channels", "Rate", "Length", "`separate_blocks`", "", "`Separator`", ""],
        (list(row(*case)) for case in cases),
    )


def cores(bench: Bench) -> None:
    """On the conversation with the median number of microphones."""
    scenes = sorted(bench.scenes(), key=lambda scene: scene.mix.shape[1])
    scenes = [scene for scene in scenes if scene.is_conversation] or scenes
    scene, seconds = scenes[len(scenes) // 2], bench.seconds(180)
    mix = np.resize(scene.mix, (seconds * scene.sample_rate, scene.mix.shape[1]))
    path, call = bench.saved(mix, scene.sample_rate, seconds), Call("file", scene.sample_rate, seconds)
    compile_kernels(CHECKOUT, "file")
    command = partial(run, *RTBSS, "separate", path, "--force", cwd=bench.folder)
    with worker(cores=1) as one, worker(cores=2) as two:
        for process in one, two:
            process.submit(call.warm_up, mix).result()

        def from_python(cores: int) -> Cost:
            return (one, two)[cores - 1].submit(call.measure, mix).result().cost

        rows = []
        for name, measure in ("Python, warm", from_python), ("`rtbss separate`", command):
            rounds = [[measure(cores=count).wall for count in (1, 2)] for _ in range(bench.repeats)]
            slow, fast = map(min, zip(*rounds, strict=True))
            rows.append([name, f"{slow:.2f} s", f"{fast:.2f} s", f"{slow / fast:.2f}x"])
    method = f"`{scene.name}`, repeated to {seconds} s, count unknown, by the wall clock, best of {bench.repeats}."
    table(method, ["", "One core", "Two", "Gain"], rows)


def corner(bench: Bench) -> None:
    lengths = sorted({bench.seconds(12), bench.seconds(36)})
    mix = at_rate(synthetic.scene(MAX_SOURCES, MAX_CHANNELS, lengths[0]).sum(axis=0), MAX_RATE)
    compile_kernels(CHECKOUT, "file")

    def row(seconds: int) -> list[str]:
        path = bench.saved(mix, MAX_RATE, seconds)
        cost = run(*RTBSS, "separate", path, "--sources", MAX_SOURCES, "--force", cwd=bench.folder)
        return [f"{seconds} s", f"{cost.wall:.1f} s", f"{cost.megabytes / 1000:.2f} GB"]

    method = f"`rtbss separate --sources {MAX_SOURCES}` on all cores, with as many synthetic talkers at once on "
    method += f"{MAX_CHANNELS} channels at {MAX_RATE // 1000} kHz."
    table(method, ["Length", "Wall clock", "Peak memory"], map(row, lengths))
