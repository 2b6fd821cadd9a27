"""Adding a result's files to each other, and what that does to their entries in the summary."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rtbss.errors import InputError
from rtbss.files.plan import Plan
from rtbss.files.summary import Summary, stem_of
from rtbss.signal.activity import bridged
from rtbss.signal.blocks import in_step
from rtbss.signal.levels import rank_microphones
from rtbss.storage.publishing import Stage
from rtbss.storage.reading import Recording
from rtbss.storage.track import BLOCK_FRAMES
from rtbss.storage.writing import FORMATS, AudioWriter

MEASURED_EVERY = 7  # frames; energies need no more, and a merge should cost little more than a copy


class _Sum(NamedTuple):
    """Its peak, if the format has a ceiling; its energy in each channel; and the energy of each of its parts."""

    peak: float
    channels: np.ndarray
    parts: np.ndarray


def remix(folder: Path, stage: Stage, summary: Summary, plan: Plan) -> list[str]:
    """Stage the files that the plan changes, and make `summary` tell of them. Returns their names."""
    old, background = {stem_of(source): source for source in summary["sources"]}, summary["background"]
    groups = [[old[stem] for stem in members] for members in plan.groups.values()]
    groups.append([background, *(old[stem] for stem in plan.dropped)])
    recipes = {group[0]["file"]: [each["file"] for each in group] for group in groups}
    recipes |= {g[0]["dry_file"]: [each["dry_file"] for each in g] for g in groups if "dry_file" in g[0]}
    sums = {name: _add(folder, parts, stage(name), summary) for name, parts in recipes.items() if parts[1:]}
    written, ceiling = list(sums), FORMATS[summary["settings"]["format"]].ceiling
    if (peak := max((each.peak for each in sums.values()), default=0)) > ceiling:
        for name, parts in recipes.items():
            stage(name).unlink(missing_ok=True)
            _add(folder, parts, stage(name), summary, ceiling / peak)
        written, summary["gain"] = list(recipes), summary["gain"] * ceiling / peak
        summary["notices"].append(f"every file was scaled by a further {ceiling / peak:.4f}, so that none clips")
    for group in groups:
        if group[1:]:
            _describe(group, sums[group[0]["file"]], summary)
    summary["sources"] = [group[0] for group in groups[:-1]]
    whole = sum(group[0]["share"] for group in groups) or 1
    for entry, *_ in groups if sums else ():
        entry["share"] = round(entry["share"] / whole, 6)
    return written


def _add(folder: Path, names: Sequence[str], path: Path, summary: Summary, gain: float = 1.0) -> _Sum:
    parts, format = [Recording(folder / name) for name in names], summary["settings"]["format"]
    rate, channels, frames = summary["sample_rate"], parts[0].channels, 0
    for part in parts:
        # A take that was killed may have lost more of one file than of another.
        other_length = summary["inputs"] and part.frames != summary["frames"]
        if (part.sample_rate, part.channels) != (rate, channels) or other_length:
            raise InputError(f"{part.label} no longer has the length, rate and channels of the other stems")
    peak, energy, own = 0.0, np.zeros(channels), np.zeros(len(parts))
    with AudioWriter(path, rate, channels, format, summary.get("time_code")) as writer:
        for blocks in in_step([part.blocks() for part in parts], BLOCK_FRAMES):
            own += [_energy(block).sum() for block in blocks]
            for block in blocks[1:]:
                blocks[0] += block
            energy += _energy(blocks[0])
            if np.isfinite(FORMATS[format].ceiling):
                peak = max(peak, float(np.abs(blocks[0]).max()))
            writer.write(blocks[0] if gain == 1 else gain * blocks[0])
            frames += len(blocks[0])
    if summary["inputs"] and frames != summary["frames"]:
        raise InputError(f"{folder}: {' or '.join(names)} is cut off or damaged")
    return _Sum(peak, energy, own)


def _energy(block: np.ndarray) -> np.ndarray:
    """By channel, without any DC offset."""
    some = np.array(block[::MEASURED_EVERY].T, np.float64, order="C")
    return np.vecdot(some, some) - some.sum(axis=1) ** 2 / some.shape[1]


def _describe(group: list[Summary], measured: _Sum, summary: Summary) -> None:
    """Make the first entry that of the sum."""
    first, largest = group[0], max(group, key=lambda each: each["share"])
    if len(measured.channels) > 1:
        first["microphone"] = int(rank_microphones(measured.channels)[0]) + 1
    else:
        if len({each["microphone"] for each in group if each["share"]}) > 1:
            summary["notices"].append(f"{first['file']} now adds up mono stems from different microphones")
        first["microphone"] = largest["microphone"]
    # Two halves of one voice are alike, so their sum has more energy than both.
    growth = measured.channels.sum() / measured.parts.sum() if measured.parts.sum() > 0 else 1
    first["share"] = float(growth * sum(each["share"] for each in group))
    if "active" in first:
        first["active"] = [list(turn) for turn in bridged(turn for each in group for turn in each["active"])]
