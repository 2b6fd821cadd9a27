"""What the listener can change, and where each stem goes. None of it touches a recording."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from rtbss.errors import InputError

MIN_GAIN_DB, MAX_GAIN_DB = -60.0, 24.0

Which = int | Literal["background"]


@dataclass(frozen=True)
class Strip:
    """The settings of one stem, or of the background."""

    gain_db: float = 0.0
    muted: bool = False
    soloed: bool = False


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


class Controls:
    """Solo, mute, gain and bypass. Any thread may use them, and every change fades.

    A stem is named by its index in `Separation.stems`, from 0, and the background by ``"background"``.

    Attributes:
        strips: The stems' settings, then the background's.
        gains: ``(stems + 2, outputs)``, what all that comes to; the last row is the unprocessed input.
        unseparated_gains: The same for when there are no stems: the input, at each output's highest gain up to 1.
    """

    def __init__(self, routes: np.ndarray, muted: bool = False) -> None:
        self._routes = routes
        self.strips = [Strip()] * len(routes)
        self._muted, self._bypass = muted, False
        self._update()

    def solo(self, stem: Which, on: bool = True) -> None:
        """While any stems are soloed, only they are heard."""
        self._change(stem, soloed=bool(on))

    def mute(self, stem: Which, on: bool = True) -> None:
        """Silence one stem, even if it is soloed."""
        self._change(stem, muted=bool(on))

    def set_gain(self, stem: Which, decibels: float) -> None:
        """From -60 to +24 dB."""
        if not MIN_GAIN_DB <= decibels <= MAX_GAIN_DB:
            raise InputError(f"a gain lies between {MIN_GAIN_DB:g} and +{MAX_GAIN_DB:g} dB, unlike {decibels}")
        self._change(stem, gain_db=float(decibels))

    @property
    def muted(self) -> bool:
        """Whether all outputs are silent."""
        return self._muted

    @muted.setter
    def muted(self, on: bool) -> None:
        self._muted = bool(on)
        self._update()

    @property
    def bypass(self) -> bool:
        """Whether the outputs carry the microphones in turn, unprocessed and at the same latency."""
        return self._bypass

    @bypass.setter
    def bypass(self, on: bool) -> None:
        self._bypass = bool(on)
        self._update()

    def _change(self, stem: Which, **settings: float) -> None:
        stems = len(self.strips) - 1
        if stem != "background" and stem not in range(stems):
            raise InputError(f"a stem is an index from 0 to {stems - 1}, or 'background', unlike {stem!r}")
        index = stems if stem == "background" else int(stem)
        self.strips[index] = replace(self.strips[index], **settings)  # type: ignore[arg-type]
        self._update()

    def _update(self) -> None:
        gains = np.zeros((len(self.strips) + 1, self._routes.shape[1]))
        if self._bypass:
            gains[-1] = 1
        else:
            any_soloed = any(strip.soloed for strip in self.strips)
            for row, strip in enumerate(self.strips):
                if not strip.muted and (strip.soloed or not any_soloed):
                    gains[row] = math.pow(10, strip.gain_db / 20) * self._routes[row]
        self.gains = gains * (not self._muted)  # replaced whole, so the audio never sees half a change
        unseparated = np.zeros_like(gains)
        unseparated[-1] = np.minimum(self.gains.max(axis=0), 1)
        self.unseparated_gains = unseparated
