"""Score a scene as people would bring it, against the clean file; and time the refusals.

python -m tools.awkward_files quality SCENE... [--count]
python -m tools.awkward_files refusals

The encoders come from ffmpeg on the PATH.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click
import numpy as np
import soundfile
import soxr

from rtbss.files import read_audio, separate_file
from rtbss.scoring import image_sdr
from tools.processes import RTBSS
from tools.scene_folders import read_scene

ALLOWED_LOSS_DB, ALLOWED_SECONDS = 0.5, 2.0
PEAK = 0.7
SILENCE_SECONDS = 60


@dataclass
class Variant:
    """A file, and how to bring its stems back to the clean file's terms."""

    name: str
    path: Path | list[Path]
    restore: Callable[[np.ndarray], np.ndarray] = np.asarray
    options: dict[str, Any] = field(default_factory=dict)
    lossy: bool = False


def variants(mix: np.ndarray, rate: int, folder: Path) -> Iterator[Variant]:
    """The clean file first."""
    frames, channels = mix.shape

    def save(name: str, audio: np.ndarray = mix, subtype: str = "FLOAT", at: int = rate, **how: str) -> Path:
        soundfile.write(folder / name, audio, at, subtype, **how)
        return folder / name

    def encode(name: str, *options: str) -> Path:
        command = ["ffmpeg", "-v", "error", "-i", str(folder / "clean.wav"), *options, str(folder / name)]
        subprocess.run(command, check=True, stdin=subprocess.DEVNULL)
        return folder / name

    def from_48k(stems: np.ndarray) -> np.ndarray:
        return np.array([soxr.resample(stem, 48_000, rate) for stem in stems])

    yield Variant("clean", save("clean.wav"))
    for subtype in ("PCM_U8", "PCM_16", "PCM_32"):
        yield Variant(f"WAV {subtype}", save(f"{subtype}.wav", subtype=subtype))
    for format in ("WAVEX", "RF64", "AIFF", "FLAC"):
        yield Variant(f"{format} PCM_24", save(format, subtype="PCM_24", format=format))
    yield Variant("broadcast WAV", encode("bwf.wav", "-write_bext", "1", "-c:a", "pcm_s24le"))
    yield Variant("MOV, PCM", encode("pcm.mov", "-c:a", "pcm_s24le"))
    yield Variant("a file per microphone", [save(f"mic_{k}.wav", mix[:, k]) for k in range(channels)])
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, (frames + 2 * rate, channels + 1))
    noise[rate:-rate, 1:] = mix
    part = {"channels": range(2, channels + 2), "start": 1, "duration": frames / rate}
    yield Variant("--channels --start --duration", save("part.wav", noise), options=part)

    for name, extra in (("dead", 0 * mix[:, :1]), ("duplicated", mix[:, :1])):
        yield Variant(f"{name} channel", save(f"{name}.wav", np.hstack([extra, mix])), lambda s: s[..., 1:])
    yield Variant("DC offset", save("dc.wav", mix + np.linspace(0.2, -0.1, channels)))
    for name, first in (("inverted polarity", -1), ("20 dB gain difference", 0.1)):
        gains = np.r_[first, np.ones(channels - 1)]
        yield Variant(name, save(f"{name}.wav", mix * gains), lambda stems, gains=gains: stems / gains)
    gap = SILENCE_SECONDS * rate
    silent = save("silence.wav", np.pad(mix, ((gap, gap), (0, 0))))
    yield Variant("long digital silence", silent, lambda stems: stems[:, gap:])
    yield Variant("empty upper band", save("48k.wav", soxr.resample(mix, rate, 48_000), at=48_000), from_48k)
    cut = save("cut.wav", np.vstack([mix, mix]))
    cut.write_bytes(cut.read_bytes()[: -4 * mix.size + 3])
    yield Variant("cut off", cut)

    gain = 1 / np.quantile(np.abs(mix), 0.99)
    yield Variant("1% clipped", save("clip.wav", (gain * mix).clip(-1, 1)), lambda s: s / gain, lossy=True)
    if channels == 2:
        yield Variant("MP3, 128 kbit/s", encode("mp3.mp3", "-b:a", "128k"), lossy=True)
        yield Variant("Ogg Vorbis, quality 6", encode("ogg.ogg", "-q:a", "6"), lossy=True)
        yield Variant("M4A, AAC 128 kbit/s", encode("m4a.m4a", "-b:a", "128k"), lossy=True)
        yield Variant(
            "WebM, Opus 128 kbit/s", encode("webm.webm", "-ar", "48000", "-b:a", "128k"), from_48k, lossy=True
        )


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.argument("scenes", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--count", is_flag=True, help="Leave the number of sources to be counted.")
def quality(scenes: tuple[Path, ...], count: bool) -> None:
    """Each variant's change in mean SDR, in dB, with a column for each scene."""
    rows: dict[str, list[float]] = {}
    missed = set()
    for scene in map(read_scene, scenes):
        images, rate = scene.images * (PEAK / np.abs(scene.images.sum(axis=0)).max()), scene.sample_rate
        with tempfile.TemporaryDirectory() as temporary:
            for each in variants(images.sum(axis=0), rate, Path(temporary)):
                sources = None if count else len(images)
                outcome = separate_file(each.path, Path(temporary, "out", each.name), sources=sources, **each.options)
                stems = np.array([read_audio(path)[0] for path in outcome.stems])
                sdr = image_sdr(images, each.restore(stems)[:, : images.shape[1]]).mean() if len(stems) else 0
                change = sdr - (0 if each.name == "clean" else rows["clean"][-1])
                rows.setdefault(each.name, []).append(change)
                if change < -ALLOWED_LOSS_DB and not each.lossy:
                    missed.add(each.name)
    print(f"{'':32}" + "".join(f"{scene.name[-18:]:>20}" for scene in scenes))
    for name, changes in rows.items():
        print(f"{name:32}" + "".join(f"{change:+20.2f}" for change in changes) + "  MISS" * (name in missed))
    sys.exit(bool(missed))


@main.command()
@click.option("--minutes", default=10.0, show_default=True, help="The length of the 48 kHz files.")
def refusals(minutes: float) -> None:
    """The wall time of the whole command on each kind of file that it must refuse."""
    audio = np.random.default_rng(0).uniform(-0.5, 0.5, (round(minutes * 60 * 48_000), 2)).astype(np.float32)
    with tempfile.TemporaryDirectory() as temporary:

        def save(name: str, samples: np.ndarray, rate: int = 48_000) -> str:
            soundfile.write(Path(temporary, name), samples, rate, "FLOAT")
            return name

        Path(temporary, "text.wav").write_text("Not audio.\n" * 1000)
        cases = {
            "mono": [save("mono.wav", audio[:, 0])],
            "identical channels": [save("same.wav", audio[:, [0, 0]])],
            "NaN in the last frame": [save("nan.wav", np.vstack([audio, np.float32([0, np.nan])]))],
            "no audio data": [save("empty.wav", audio[:0])],
            "not audio": ["text.wav"],
            "no shared sound": ["--mics", "mono.wav", save("short.wav", audio[: len(audio) // 2, 1])],
            "unwritable folder": [save("good.wav", audio), "-o", "good.wav/out"],
            "17 channels": [save("wide.wav", audio[: 17 * 24_000].reshape(-1, 17))],
            "384 kHz": [save("fast.wav", audio, 384_000)],
            "9 sources": ["good.wav", "--sources", "9"],
        }
        missed = False
        for name, arguments in cases.items():
            command, began = [*RTBSS, "separate", *arguments], time.perf_counter()
            result = subprocess.run(command, cwd=temporary, capture_output=True, text=True)
            seconds, lines = time.perf_counter() - began, result.stderr.splitlines()
            miss = not result.returncode or len(lines) != 1 or seconds > ALLOWED_SECONDS
            print(f"{name:22}{seconds:5.2f} s {'MISS' if miss else '':4} {' '.join(lines)}")
            missed |= miss
    sys.exit(missed)


if __name__ == "__main__":
    main()
