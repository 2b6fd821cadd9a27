"""Warm calls from Python on one core, beside the released version, the peers and the floor."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager

import numpy as np

from rtbss.files import read_audio
from rtbss.files.demo import SCENE
from rtbss.limits import MAX_SOURCES
from rtbss.methods import METHODS
from tools.conversations import conversation, heard
from tools.processes import worker
from tools.scene_folders import Scene, Truth
from tools.shoebox import demo_voice
from tools.speed.bench import RATE, Bench, at_rate, compile_kernels, table
from tools.speed.calls import Call, Measured, import_peers

PEERS = "AuxIVA", "FastMNMF2", "cACGMM"
CLIP_SECONDS = 10
RELEASED_METHODS = "wiener", "mask", "mdct"
CELLS = "A cell has the SDR, the processor seconds per second of audio on one core, and that time over rtbss's."
Runs = dict[str, tuple[Executor, Call]]


def headline(bench: Bench) -> None:
    with _workers(bench) as workers:
        workers["rtbss"].submit(import_peers).result()
        for interface, peers in ("file", PEERS if bench.options.peer_seconds else ()), ("stream", ()):
            for checkout in bench.versions.values():
                compile_kernels(checkout, interface)
            method = f"As a {interface}, count unknown, best of {bench.repeats}, interleaved. {CELLS}"
            columns = [*workers, *peers, "Floor"]
            rows = (_side_by_side(bench, workers, scene, interface, columns) for scene in bench.scenes())
            table(method + " The peers are told the count, and run once." * bool(peers), ["Scene", *columns], rows)


def _side_by_side(
    bench: Bench, workers: dict[str, Executor], scene: Scene, interface: str, columns: list[str]
) -> list[str]:
    rate, sources, ours = scene.sample_rate, len(scene.images), workers["rtbss"]
    options = {"max_sources": MAX_SOURCES} if interface == "stream" and scene.is_conversation else {}
    runs = {name: (process, Call(interface, rate, scene.seconds, options)) for name, process in workers.items()}
    runs["Floor"] = ours, Call(f"{interface}_floor", rate, scene.seconds, {"sources": sources})
    truth = Truth.of(scene)
    found = _best(runs, scene.mix, truth, bench.repeats)
    for name in (name for name in PEERS if name in columns and (name != "AuxIVA" or sources <= scene.mix.shape[1])):
        # AuxIVA's SDR matters on its own ground, and a clip is short anyway.
        whole = (name == "AuxIVA" and sources == scene.mix.shape[1]) or scene.seconds <= bench.seconds(CLIP_SECONDS)
        seconds = scene.seconds if whole else min(scene.seconds, bench.seconds(bench.options.peer_seconds))
        call = Call("peer", rate, seconds, {"name": name, "sources": sources})
        found[name] = ours.submit(call.measure, scene.mix, truth if seconds == scene.seconds else None).result()
    return [scene.name, *_cells(found, columns)]


def methods(bench: Bench) -> None:
    method = f"The demo's three voices at once on two microphones, for {bench.seconds(10)} s at 16 kHz, count unknown"
    method += f", once. De-bleeding has {bench.seconds(40)} s of four people with a microphone each. {CELLS}"
    with _workers(bench) as workers:
        header = ["Method", *(f"{name}, {kind}" for kind in ("file", "stream") for name in workers)]
        table(method, header, _method_rows(bench, workers))


def _method_rows(bench: Bench, workers: dict[str, Executor]) -> Iterator[list[str]]:
    def cells(call: Call, mix: np.ndarray, truth: Truth | None) -> list[str]:
        names = workers if call.options.get("method") in RELEASED_METHODS else ["rtbss"]
        return _cells(_best({name: (workers[name], call) for name in names}, mix, truth, 1), list(workers))

    seconds = bench.seconds(10)
    filters = np.stack([read_audio(path)[0] for path in sorted(SCENE.glob("filter_*"))])
    images = np.stack([heard(demo_voice(k, RATE)[: seconds * RATE], each) for k, each in enumerate(filters, 1)])
    mix = images.sum(axis=0)
    truth, none = Truth.of(Scene("", mix, images, RATE)), [""] * len(workers)
    for name, traits in METHODS.items():
        for known in sorted({traits.needs_filters, traits.takes_filters}):
            options = {"method": name, "filters": filters if known else None}
            file = cells(Call("file", RATE, seconds, options), mix, truth)
            stream = cells(Call("stream", RATE, seconds, options), mix, truth) if traits.engine else none
            yield [f'`"{name}"`' + ", known filters" * known, *file, *stream]
    call = Call("stream", 48_000, 2 * seconds, {"method": "mdct"})  # it costs little until it has found the sources
    yield ['`"mdct"` at 48 kHz, played twice', *none, *cells(call, at_rate(mix, 48_000), None)]
    mix, seconds = conversation(17, "each", 4, bench.seconds(40)).mix, bench.seconds(40)
    compile_kernels(bench.versions["rtbss"], "debleed")
    yield [
        "`debleed`",
        *(cell for way in ("debleed", "debleeder") for cell in cells(Call(way, RATE, seconds), mix, None)),
    ]


@contextmanager
def _workers(bench: Bench) -> Iterator[dict[str, Executor]]:
    with ExitStack() as stack:
        yield {name: stack.enter_context(worker(checkout)) for name, checkout in bench.versions.items()}


def _best(runs: Runs, mix: np.ndarray, truth: Truth | None, repeats: int) -> dict[str, Measured]:
    """Only the first round keeps its stems, for the score."""
    for process, call in runs.values():
        process.submit(call.warm_up, mix).result()
    rounds: dict[str, list[Measured]] = {name: [] for name in runs}
    for number in range(repeats):
        for name, (process, call) in runs.items():
            rounds[name].append(
                process.submit(call.measure, mix, None if number or name == "Floor" else truth).result()
            )
    return {name: min(each, key=lambda one: one.load)._replace(sdr=each[0].sdr) for name, each in rounds.items()}


def _cells(found: dict[str, Measured], columns: list[str]) -> list[str]:
    def cell(one: Measured, ours: Measured) -> str:
        part = f"first {one.seconds:g} s, " if one.seconds < ours.seconds else ""
        score = "" if one.sdr is None else f"{one.sdr:.1f} dB, "
        return f"{part}{score}{one.load:.3g}" + f" ({one.load / ours.load:.2f}x)" * (one is not ours)

    return [cell(found[name], found["rtbss"]) if name in found else "" for name in columns]
