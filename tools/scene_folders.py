"""Scenes on disk: a folder with ``mix.flac``, ``image_1.flac``, ... (or WAV files) and ``scene.json``."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr
from scipy.optimize import linear_sum_assignment

from rtbss.scoring import image_sdr

STREAM_SCORED_FROM_SECONDS = 5  # of loudspeakers, which all start at once


@dataclass(frozen=True)
class Scene:
    """A mixture ``(frames, channels)`` and its true images ``(sources, frames, channels)``."""

    name: str
    mix: np.ndarray
    images: np.ndarray
    sample_rate: int
    facts: dict[str, Any] = field(default_factory=dict)  # from scene.json

    @property
    def seconds(self) -> float:
        return len(self.mix) / self.sample_rate

    @property
    def is_conversation(self) -> bool:
        return "speaks" in self.facts

    def first(self, seconds: float) -> "Scene":
        frames = round(seconds * self.sample_rate)
        return replace(self, mix=self.mix[:frames], images=self.images[:, :frames])

    def resampled(self, sample_rate: int) -> "Scene":
        mix, *images = (soxr.resample(audio, self.sample_rate, sample_rate) for audio in (self.mix, *self.images))
        return replace(self, mix=mix, images=np.stack(images), sample_rate=sample_rate)


@dataclass(frozen=True)
class Truth:
    """What a scene's stems are scored against: people at their best microphone, and loudspeakers at all."""

    images: np.ndarray  # at those `channels`, (sources, frames, scored channels)
    channels: np.ndarray  # (sources, scored channels)
    stream_start: int  # the first frame of a stream that is scored

    @classmethod
    def of(cls, scene: Scene) -> "Truth":
        if not scene.is_conversation:
            channels = np.tile(np.arange(scene.mix.shape[1]), (len(scene.images), 1))
            return cls(
                scene.images, channels, round(min(STREAM_SCORED_FROM_SECONDS, scene.seconds / 2) * scene.sample_rate)
            )
        best = np.einsum("sfc,sfc->sc", scene.images, scene.images).argmax(axis=1, keepdims=True)
        return cls(np.take_along_axis(scene.images, best[:, None], axis=2), best, 0)

    def sdr(self, stems: np.ndarray, streamed: bool) -> float:
        """The mean under the best matching, of the sources that sound."""
        first, stems = self.stream_start * streamed, [stem for stem in stems if stem.any()]
        heard = [
            (image[first:], at) for image, at in zip(self.images, self.channels, strict=True) if image[first:].any()
        ]
        table = np.zeros((len(heard), max(len(heard), len(stems))))
        for row, (image, at) in zip(table, heard, strict=True):
            row[: len(stems)] = [image_sdr(image[None], stem[first:, at][None])[0] for stem in stems]
        return float(table[linear_sum_assignment(table, maximize=True)].mean())


def find_scenes(*folders: Path) -> list[Path]:
    """Every scene in or under `folders`."""
    return [path.parent for folder in folders for path in sorted(folder.rglob("scene.json"))]


def read_scene(folder: Path) -> Scene:
    mix, sample_rate = soundfile.read(next(folder.glob("mix.*")), dtype="float32")
    images = [soundfile.read(path, dtype="float32")[0] for path in sorted(folder.glob("image_*"))]
    facts = json.loads((folder / "scene.json").read_text())
    return Scene(f"{folder.parent.name}/{folder.name}", mix, np.stack(images), sample_rate, facts)


def write_scene(folder: Path, scene: Scene, about: str) -> None:
    folder.mkdir(parents=True)
    suffix = "flac" if scene.mix.shape[1] <= 8 else "wav"  # FLAC holds no more channels
    soundfile.write(folder / f"mix.{suffix}", scene.mix, scene.sample_rate, "PCM_24")
    for number, image in enumerate(scene.images, 1):
        soundfile.write(folder / f"image_{number}.{suffix}", image, scene.sample_rate, "PCM_24")
    (folder / "scene.json").write_text(json.dumps({"sources": len(scene.images), "about": about} | scene.facts))
