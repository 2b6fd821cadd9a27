"""What the listener can change, and where each stem goes. None of it touches a recording."""

import threading
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Final, Literal

import numpy as np

from rtbss.errors import InputError
from rtbss.storage.speakers import checked_names

MIN_GAIN_DB, MAX_GAIN_DB = -60.0, 24.0
VOICES: Final = "voices"

Which = int | Literal["background"]
Voice = int | Literal["voices"]


@dataclass(frozen=True)
class Strip:
    """The settings of one stem, or of the background."""

    gain_db: float = 0.0
    muted: bool = False
    soloed: bool = False
    name: str = ""

    def __post_init__(self) -> None:
        gain, name = self.gain_db, self.name
        if isinstance(gain, bool) or not isinstance(gain, int | float) or not MIN_GAIN_DB <= gain <= MAX_GAIN_DB:
            raise InputError(f"a gain is a number between {MIN_GAIN_DB:g} and +{MAX_GAIN_DB:g} dB, unlike {gain!r}")
        if name != "" and _plain(checked_names({0: name})[0]) == VOICES:
            raise InputError(f"{name!r} cannot be a name, since that is how all stems together are called")
        object.__setattr__(self, "gain_db", float(gain))  # OSC tells whole numbers from others


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def choose_outputs(
    stems: int, available: int, outputs: Sequence[int] | None, mix: bool
) -> tuple[tuple[int, ...], bool]:
    """The outputs to use, numbered from 1, and whether they carry the monitor mix."""
    if outputs is None:
        mix = mix or available < stems
        return tuple(range(1, 1 + (min(2, available) if mix else stems))), mix
    if not outputs or min(outputs) < 1 or max(outputs) > available:
        raise InputError(f"the outputs are numbered from 1 to {available}, unlike {list(outputs)}")
    if len(outputs) > stems + 1 and not mix:
        raise InputError(f"{len(outputs)} outputs are named, for {stems} stems and the background")
    return tuple(outputs), mix or len(outputs) < stems


def routing(stems: int, outputs: int, mix: bool) -> np.ndarray:
    """``(stems + 1, outputs)``: the gain from each stem, and last the background, to each output."""
    if not mix:
        return np.eye(stems + 1, outputs)
    places = np.linspace(0, outputs - 1, stems) if stems > 1 else np.array([(outputs - 1) / 2])
    # From the edges inward, since the first stems are the first to be taken.
    places = places[[-(1 + k // 2) if k % 2 else k // 2 for k in range(stems)]]
    nearness = np.clip(1 - np.abs(places[:, None] - np.arange(outputs)), 0, 1)
    return np.vstack([np.sin(nearness * np.pi / 2), np.full(outputs, outputs**-0.5)])


@dataclass(frozen=True, eq=False)
class Desk:
    """All settings of `Controls`. It is replaced whole, so the audio never sees half a change."""

    routes: np.ndarray
    strips: list[Strip]
    muted: bool
    bypass: bool = False
    voice: Voice | None = None

    @cached_property
    def gains(self) -> np.ndarray:
        """``(stems + 2, outputs)``; the last row is the unprocessed input."""
        gains = np.zeros((len(self.strips) + 1, self.routes.shape[1]))
        if self.bypass:
            gains[-1] = not self.muted
        else:
            any_soloed = any(strip.soloed for strip in self.strips)
            levels = [[self._level(strip) * (strip.soloed or not any_soloed)] for strip in self.strips]
            gains[:-1] = self.routes * levels
        return gains

    @cached_property
    def unseparated_gains(self) -> np.ndarray:
        """The same for when there are no stems: the input, at each output's highest gain up to 1."""
        gains = np.zeros_like(self.gains)
        gains[-1] = np.minimum(self.gains.max(axis=0), 1)
        return gains

    @cached_property
    def virtual_mic_gains(self) -> np.ndarray:
        """``(stems,)``. Gains and mutes count there, but solo and bypass are for listening only."""
        return np.array([self._level(strip) * (self.voice in (k, VOICES)) for k, strip in enumerate(self.strips[:-1])])

    def _level(self, strip: Strip) -> float:
        return 0.0 if strip.muted or self.muted else 10 ** (strip.gain_db / 20)


class Controls:
    """Solo, mute, gain and bypass. Any thread may use them, and every change fades.

    A stem is named by its index in `Separation.stems`, from 0, and the background by ``"background"``.

    Attributes:
        now: The settings of this moment, and the gains that they come to.
    """

    def __init__(self, routes: np.ndarray, muted: bool = False) -> None:
        self.now = Desk(routes, [Strip()] * len(routes), muted)
        self._changing = threading.RLock()  # the audio only reads, and never takes it

    @property
    def strips(self) -> list[Strip]:
        """The stems' settings, then the background's."""
        return self.now.strips

    def solo(self, stem: Which, on: bool = True) -> None:
        """While any stems are soloed, only they are heard."""
        self.change(stem, soloed=bool(on))

    def mute(self, stem: Which, on: bool = True) -> None:
        """Silence one stem, even if it is soloed."""
        self.change(stem, muted=bool(on))

    def set_gain(self, stem: Which, decibels: float) -> None:
        """From -60 to +24 dB."""
        self.change(stem, gain_db=float(decibels))

    def strip(self, stem: Which) -> Strip:
        """All of one stem's settings."""
        return self.strips[self._index(stem)]

    def change(self, stem: Which, **settings: Any) -> None:
        """Set several fields of its `Strip` at once. No two stems may have the same name."""
        index = self._index(stem)
        with self._changing:
            strips = list(self.strips)
            strip = replace(strips[index], **settings)
            if strip.name != strips[index].name:
                checked_names({stem: name for stem, name in (self.names | {index: strip.name}).items() if name})
            strips[index] = strip
            self._set(strips=strips)

    @property
    def names(self) -> dict[int, str]:
        """Of the stems that have one."""
        return {stem: strip.name for stem, strip in enumerate(self.strips[:-1]) if strip.name}

    def rename(self, stem: int, name: str) -> None:
        """An empty name takes the old one away."""
        self.change(stem, name=name)

    def label(self, voice: Voice) -> str:
        """What to call it: its name, or else its number."""
        return "all voices" if voice == VOICES else self.strips[voice].name or f"Stem {voice + 1}"

    def find(self, text: str) -> int:
        """The index of the stem with that name, or that number from 1."""
        stems, names = len(self.strips) - 1, self.names
        alike = [
            stem for stem in range(stems) if _plain(text) in (str(stem + 1), _plain(names.get(stem, str(stem + 1))))
        ]
        if not alike:
            raise InputError(f"there is no stem {text!r}, only {', '.join([f'1 to {stems}', *names.values()])}")
        return min(alike, key=lambda stem: names.get(stem) != text)

    def find_voice(self, text: str) -> Voice:
        """As `find`, or ``"voices"``."""
        return VOICES if _plain(text) == VOICES else self.find(text)

    def take_over(self, earlier: "Controls") -> None:
        """Copy every setting from a run with the same stems. Its outputs may have been others."""
        with self._changing:
            self.now = replace(earlier.now, routes=self.now.routes)

    @property
    def virtual_mic(self) -> Voice | None:
        """What the virtual microphone carries: a stem's index, or ``"voices"``. None if there is none."""
        return self.now.voice

    @virtual_mic.setter
    def virtual_mic(self, voice: Voice) -> None:
        if voice != VOICES and voice not in range(stems := len(self.strips) - 1):
            raise InputError(f"a virtual microphone carries an index from 0 to {stems - 1} or 'voices', not {voice!r}")
        self._set(voice=voice)

    @property
    def muted(self) -> bool:
        """Whether all outputs, and the virtual microphone, are silent."""
        return self.now.muted

    @muted.setter
    def muted(self, on: bool) -> None:
        self._set(muted=bool(on))

    @property
    def bypass(self) -> bool:
        """Whether the outputs carry the microphones in turn, unprocessed and at the same latency."""
        return self.now.bypass

    @bypass.setter
    def bypass(self, on: bool) -> None:
        self._set(bypass=bool(on))

    def _index(self, stem: Which) -> int:
        stems = len(self.strips) - 1
        if stem != "background" and stem not in range(stems):
            raise InputError(f"a stem is an index from 0 to {stems - 1}, or 'background', unlike {stem!r}")
        return stems if stem == "background" else int(stem)

    def _set(self, **settings: Any) -> None:
        with self._changing:
            self.now = replace(self.now, **settings)
