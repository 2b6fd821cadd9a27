"""A summary for a folder that was recorded, live or from a pipe, and has none."""

import itertools
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import soundfile

from rtbss.errors import InputError
from rtbss.files.settings import Settings
from rtbss.files.stems import Draft, Stems, drafts_in_step
from rtbss.files.summary import Summary, digest, stem_of
from rtbss.limits import MAX_SOURCES
from rtbss.result import Separation
from rtbss.storage.names import BACKGROUND, INPUT, TURNS, stem_names
from rtbss.storage.reading import Recording
from rtbss.storage.speakers import write_turns
from rtbss.storage.writing import FORMATS

RESTING_SECONDS = 3.0  # without a write, after which a take is not being recorded; FLAC is written in bursts
BITS = {"FLOAT": 32, "PCM_24": 24, "PCM_16": 16}


def describe_take(folder: Path, names: Mapping[int, str]) -> Summary:
    """Measure its stems. Refuses any other folder, and a take that is still growing."""
    suffix = next((end for end in (".wav", ".flac") if (folder / (INPUT + end)).is_file()), None)
    if not suffix or not (folder / (BACKGROUND + suffix)).is_file():
        inner = next((path.parent for path in sorted(folder.glob(f"*/{BACKGROUND}.*"))), None)
        raise InputError(f"{folder}: no result or take is in this folder" + (f"; is it {inner}?" if inner else ""))
    if not (folder / TURNS).exists():
        _wait_for_rest(folder / (INPUT + suffix))
    sources = list(itertools.takewhile(lambda name: (folder / (name + suffix)).exists(), stem_names(MAX_SOURCES)[:-1]))
    if len(sources) < len(list(folder.glob(f"source_?{suffix}"))):
        raise InputError(f"{folder}: source_{len(sources) + 1}{suffix} is missing from this take")
    heard, background = (Recording(folder / (name + suffix)) for name in (INPUT, BACKGROUND))
    drafts = [Draft(name, folder / (name + suffix), background.channels, kept=True) for name in (*sources, BACKGROUND)]
    with drafts[-1].path.open("rb") as file:
        bits = BITS.get(soundfile.info(file).subtype)
    formats = [name for name, format in FORMATS.items() if format == (suffix, bits)]
    shapes = {(each.sample_rate, each.channels) for each in (Recording(draft.path) for draft in drafts)}
    if not formats or len(shapes) > 1:
        raise InputError(f"{folder}: the stems of this take are no longer as they were recorded")
    settings = Settings(format=formats[0], mono=background.channels < heard.channels)
    stems = Stems(drafts, len(sources), background.sample_rate, settings)
    for blocks in drafts_in_step(drafts):
        stems.measure(Separation(np.array(blocks)[:-1], blocks[-1], stems.sample_rate, np.ones(len(sources), bool)))
    summary = {"recording": folder.resolve().name, "inputs": [], **stems.describe(names), "channels": heard.channels}
    for entry in [*summary["sources"], summary["background"]] if settings.mono else ():
        entry["microphone"] = None  # it may have changed during the take
    sizes = {path.name: path.stat().st_size for path in (heard.paths[0], *(draft.path for draft in drafts))}
    with tempfile.TemporaryDirectory() as scratch:  # the turns as its stems give them, to tell corrected ones by
        activity = {stem_of(source): source["active"] for source in summary["sources"]}
        write_turns(Path(scratch).joinpath, summary["recording"], activity, names)
        sizes |= {path.name: path.stat().st_size for path in Path(scratch).iterdir()}
        digests = {path.name: digest(path) for path in Path(scratch).iterdir()}
    return summary | {
        "settings": {"command": "live", "format": settings.format, "mono": settings.mono},
        "notices": [],
        "gain": 1.0,
        "profile": None,
        "files": sizes,
        "sha256": digests,
    }


def _wait_for_rest(path: Path) -> None:
    before = path.stat()
    time.sleep(float(np.clip(before.st_mtime + RESTING_SECONDS - time.time(), 0, RESTING_SECONDS)))
    if path.stat().st_size != before.st_size:
        raise InputError(f"{path.parent}: this take is still being recorded")
