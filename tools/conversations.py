"""Seeded conversations with ground truth: people take turns, cut in, sway and walk, in a room with noise."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path

import numpy as np
import soundfile
import soxr
from scipy.ndimage import binary_closing
from scipy.signal import fftconvolve, lfilter
from scipy.signal.windows import tukey

from tools.scene_folders import Scene
from tools.shoebox import Shoebox, demo_voice

TICKS = 100  # in a second: the steps in which it is known who speaks
SWAY_METRES = 0.03  # to either side, along each axis
STEP_SECONDS = 0.7  # between the places that a head is heard from
WORD_SECONDS = 0.45
LONGEST_PHRASE_SECONDS = 4
NOISE_DB = 30  # under the speech
SPEEDS = 1.0, 0.88, 1.13  # make further people of the demo's voices


@dataclass(frozen=True, eq=False)
class Conversation:
    images: np.ndarray  # (people, frames, channels)
    noise: np.ndarray  # (frames, channels)
    speaks: np.ndarray  # (people, ticks), bool
    rate: int
    microphones: np.ndarray | None = None  # (channels, 3), in metres from the table's centre
    azimuths: np.ndarray | None = None  # (people,), of their seats from there, in degrees

    @property
    def mix(self) -> np.ndarray:
        return self.images.sum(axis=0) + self.noise

    def during(self, start: float, end: float | None = None) -> "Conversation":
        frames, ticks = (slice(round(start * rate), end and round(end * rate)) for rate in (self.rate, TICKS))
        return replace(self, images=self.images[:, frames], noise=self.noise[frames], speaks=self.speaks[:, ticks])

    def scene(self, name: str) -> Scene:
        edges = (np.flatnonzero(np.diff(row, prepend=False, append=False)) / TICKS for row in self.speaks)
        return Scene(name, self.mix, self.images, self.rate, {"speaks": [each.reshape(-1, 2) for each in edges]})


def conversation(
    seed: int,
    setup: str = "array",
    people: int = 3,
    seconds: int = 24,
    rate: int = 16000,
    *,
    t60: float = 0.3,
    ring: int = 8,
    take: int = 0,
    moved: float = 0.0,
    walk: float = 0.0,
    away: tuple[float, float] = (0, 0),
    terse: bool = False,
    speech: Path | None = None,
) -> Conversation:
    """The seed chooses the room, the seats and the people; another `take` is another talk among them.

    Args:
        setup: Four microphones on a 7 cm ring, a pair 15 cm apart, a cardioid for each person, crossed cardioids,
            `ring` on a 20 cm ring, or first-order AmbiX.
        moved: Metres by which the first person sits aside.
        walk: Metres that the first person walks round the microphones, from the start to the end.
        away: The seconds between which the first person begins no turn and says no word.
        terse: The first person only says single words.
        speech: A folder with one file of dry speech for each voice, in place of the demo's voices.
    """
    stage, talk = np.random.default_rng(seed), np.random.default_rng([seed, take, 1])
    size = stage.uniform([5, 4.5, 2.6], [7, 6, 3.2])
    centre = np.append(size[:2] / 2 + stage.uniform(-0.3, 0.3, 2), 1.1)
    # A pair cannot tell its front from its back, so people sit before it.
    arc = np.linspace(35, 145, people) if setup in ("pair", "crossed") else np.arange(people) * 360 / people
    angles, distances = np.radians(arc + stage.uniform(-10, 10, people)), stage.uniform(0.8, 1.3, people)
    microphones, facing = _microphones(setup, angles, distances, ring)
    room = Shoebox(size, centre + microphones, t60, rate, facing)
    voices = [voice * 10 ** (stage.uniform(-3, 3) / 20) for voice in _voices(stage, people, rate, speech)]
    dry = _talk(talk, voices, seconds, rate, away, terse)

    times = np.arange(0, seconds + STEP_SECONDS, STEP_SECONDS)
    images = np.zeros((*dry.shape, len(microphones)), np.float32)
    for person, (angle, distance) in enumerate(zip(angles, distances, strict=True)):
        aside = (moved + walk * times / seconds) * (person == 0)
        sway = SWAY_METRES * np.sin(2 * np.pi * (times[:, None] / talk.uniform(4, 12, 3) + talk.random(3)))
        path = centre + distance * _towards(angle - aside / distance) + [0, 0, 0.15] + sway
        images[person] = _heard_along(path, dry[person], room)
    corners = stage.uniform(0.05, 0.95, (6, 3)) * size
    rumble = lfilter([1], [1, -0.9], talk.standard_normal((len(corners), dry.shape[1])))
    noise = sum(heard(sound, room.response(place)) for sound, place in zip(rumble, corners, strict=True))
    noise = noise / noise.std() + 0.1 * talk.standard_normal(noise.shape)
    noise *= images.sum(axis=0).std() * 10 ** (-NOISE_DB / 20)
    speaks = np.array([_sounds(track, voice, rate) for track, voice in zip(dry, voices, strict=True)])
    return Conversation(images, noise.astype(np.float32), speaks, rate, microphones, np.degrees(angles) % 360)


def heard(sound: np.ndarray, response: np.ndarray) -> np.ndarray:
    return fftconvolve(sound[:, None].astype(np.float32), response.astype(np.float32), axes=0)[: len(sound)]


def _towards(angles: np.ndarray) -> np.ndarray:
    return np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])


def _microphones(
    setup: str, angles: np.ndarray, distances: np.ndarray, ring: int
) -> tuple[np.ndarray, np.ndarray | None]:
    """Their places from the table's centre, and their patterns, as `Shoebox` takes them."""
    return {
        "array": (0.035 * _towards(np.radians([0, 90, 180, 270])), None),
        "pair": (0.075 * _towards(np.radians([0, 180])), None),
        "each": ((distances[:, None] - 0.25) * _towards(angles), _towards(angles) / 2),
        "crossed": (np.zeros((2, 3)), _towards(np.radians([45, 135])) / 2),
        "table": (0.1 * _towards(np.radians(np.arange(ring) * 360 / ring)), None),
        "ambix": (np.zeros((4, 3)), np.array([[0, 0, 0], [0, 1, 0], [0, 0, 1], [1, 0, 0]])),
    }[setup]


def _voices(rng: np.random.Generator, people: int, rate: int, folder: Path | None) -> list[np.ndarray]:
    if folder is None:
        order = rng.permutation(3) + 1
        return [soxr.resample(demo_voice(order[k % 3], rate), SPEEDS[k // 3], 1) for k in range(people)]
    files = sorted(path for path in folder.rglob("*") if path.suffix in (".flac", ".wav", ".ogg"))
    read = (soundfile.read(files[k], always_2d=True) for k in rng.choice(len(files), people, replace=False))
    return [soxr.resample(0.05 * voice[:, 0] / voice[:, 0].std(), own_rate, rate) for voice, own_rate in read]


def _sounds(track: np.ndarray, voice: np.ndarray, rate: int) -> np.ndarray:
    """By tick: within 25 dB of the voice's level and well over its hiss, or in a pause too short for a breath."""
    loud = _powers(track, rate) > max(voice.var() * 10**-2.5, 10 * np.quantile(_powers(voice, rate), 0.05))
    return loud | binary_closing(loud, np.ones(TICKS // 5))


def _powers(track: np.ndarray, rate: int) -> np.ndarray:
    tick = rate // TICKS
    return np.mean(track[: len(track) // tick * tick].reshape(-1, tick) ** 2, axis=1)


def _phrases(rng: np.random.Generator, voice: np.ndarray, rate: int) -> Iterator[np.ndarray]:
    """The stretches between a voice's breaths, without end, and never twice alike."""
    edges = np.flatnonzero(np.diff(_sounds(voice, voice, rate), prepend=False, append=False)) * (rate // TICKS)
    longest = LONGEST_PHRASE_SECONDS * rate
    spans = [(at, min(at + longest, end)) for start, end in edges.reshape(-1, 2) for at in range(start, end, longest)]
    spans = [(start, end) for start, end in spans if end - start > WORD_SECONDS * rate]
    for start, end in cycle(rng.permutation(spans)):
        yield soxr.resample(voice[start:end], rng.uniform(0.97, 1.03), 1) * 10 ** (rng.uniform(-2, 2) / 20)


def _talk(
    rng: np.random.Generator, voices: Sequence[np.ndarray], seconds: int, rate: int, away: Sequence[float], terse: bool
) -> np.ndarray:
    """``(people, frames)``, dry. Whoever has been quiet for longer is likelier to speak next."""
    dry, phrases = np.zeros((len(voices), seconds * rate)), [_phrases(rng, voice, rate) for voice in voices]
    ended = np.full(len(voices), -10.0)

    def say(person: int, at: float, word: bool) -> float:
        sound = next(phrases[person])[: round(WORD_SECONDS * rate) if word else None]
        room = dry[person, round(at * rate) :][: len(sound)]
        room += (sound * tukey(len(sound), 0.04 * rate / len(sound)))[: len(room)]
        ended[person] = at + len(sound) / rate
        return ended[person]

    def waits(at: float) -> np.ndarray:
        waited = np.clip(at - ended, 0, None) ** 3
        waited[0] *= not away[0] <= at < away[1]
        return waited

    now = 0.4
    while now < seconds:
        if not (waited := waits(now)).any():
            now += 0.3
            continue
        person = rng.choice(len(voices), p=waited / waited.sum())
        word = terse and person == 0
        end = say(person, now, word)
        if end - now < 2 and not word:
            end = say(person, end + 0.3, word)
        middle = (now + end) / 2
        if not word and rng.random() < 0.35 and waits(middle).any():
            say(int(waits(middle).argmax()), middle, word=True)
        now = max(now + WORD_SECONDS, end + rng.uniform(-0.9, 0.5))
    return dry


def _heard_along(path: np.ndarray, dry: np.ndarray, room: Shoebox) -> np.ndarray:
    """``(frames, channels)``, fading from each place's response to the next one's."""
    step = round(STEP_SECONDS * room.rate)
    padded, fade = np.pad(dry, (step, 3 * step)), np.hanning(2 * step + 1)[:-1]
    image = np.zeros((len(padded) + room.taps, len(room.microphones)), np.float32)
    for start, place in zip(range(0, len(dry) + step, step), path, strict=False):
        if (piece := padded[start : start + 2 * step] * fade).any():
            image[start : start + 2 * step + room.taps] += heard(np.pad(piece, (0, room.taps)), room.response(place))
    return image[step : step + len(dry)]
