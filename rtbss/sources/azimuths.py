"""Where a source is, once the microphones' layout is given: the plane wave that is most like its onsets."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rtbss.errors import InputError
from rtbss.sources.places import Place
from rtbss.sources.signatures import BAND_HZ, BANDS, RoomSound, Signatures, square

SPEED_OF_SOUND = 343.0
WIDEST_METRES, NARROWEST_METRES = 1.0, 0.005  # between microphones; wider apart, a talker's sound is no plane wave
STRAIGHT = 0.02  # of their length, that microphones may stand off a line and still be one
ELEVATIONS = np.arange(-40, 71, 10)  # degrees; heads are seldom straight above or below
LEAST_FIT = 0.5  # the cosine at which a source has a direction: lower gives one despite wrong positions
AMBIX_CHANNELS = 4, 9, 16


@dataclass(frozen=True)
class Microphones:
    """Their `positions` ``(channels, 3)`` in metres, or None for Ambisonics."""

    positions: np.ndarray | None

    @classmethod
    def of(cls, positions: Any, ambix: bool, channels: int | None = None) -> "Microphones":
        """Refuses a layout that cannot give the azimuths of audio with these `channels`."""
        if (positions is None) != bool(ambix):
            raise InputError("give either the microphones' positions or ambix")
        if ambix:
            if channels not in (None, *AMBIX_CHANNELS):
                raise InputError(f"AmbiX has 4, 9 or 16 channels, not {channels}")
            return cls(None)
        try:
            places = np.array(positions, float)
        except (TypeError, ValueError):
            places = np.zeros(0)
        if places.ndim != 2 or places.shape[1] not in (2, 3) or not np.isfinite(places).all():
            raise InputError("positions are x, y and perhaps z in metres, in a row for each microphone")
        if channels not in (None, len(places)):
            raise InputError(f"there are {len(places)} positions, but {channels} channels are used; give one for each")
        places = np.pad(places, [(0, 0), (0, 3 - places.shape[1])])
        if (width := _width(places)) > WIDEST_METRES:
            raise InputError(
                f"the microphones are {width:g} m apart, and azimuths need them within {WIDEST_METRES:g} m; "
                "are the positions in metres?"
            )
        if _width(places[:, :2]) < NARROWEST_METRES:
            raise InputError("the microphones have the same x and y, so they cannot tell an azimuth")
        return cls(places)

    @property
    def line(self) -> float | None:
        """If, seen from above, they stand on one: its azimuth, from 0 up to 180 degrees."""
        if self.positions is None:
            return None
        _, lengths, axes = np.linalg.svd(self.positions[:, :2] - self.positions[:, :2].mean(axis=0))
        degrees = round(float(np.degrees(np.arctan2(axes[0, 1], axes[0, 0]))), 1) % 180
        return degrees if lengths[1] < STRAIGHT * lengths[0] else None

    def plane_waves(self) -> tuple[np.ndarray, np.ndarray]:
        """The azimuths to try, and what the channels hear from each: complex ``(BANDS, tries, channels)``."""
        # A line hears height as it hears a turn toward its middle, so there talkers are taken to be level with it.
        grid = (np.arange(360), ELEVATIONS) if self.line is None else (self.line + np.arange(181), [0])
        azimuth, elevation = (np.radians(each).ravel() for each in np.meshgrid(*grid))
        x, y, z = np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)
        if self.positions is None:
            return np.degrees(azimuth), np.tile(np.column_stack([1 + 0 * x, y, z, x]), (BANDS, 1, 1))
        early = np.column_stack([x, y, z]) @ self.positions.T / SPEED_OF_SOUND
        return np.degrees(azimuth), np.exp(2j * np.pi * BAND_HZ * (np.arange(BANDS)[:, None, None] + 0.5) * early)


def azimuth_of(place: Place, room: RoomSound, microphones: Microphones) -> float | None:
    """In whole degrees, or None if no direction fits."""
    channels, positions = room.channels(), microphones.positions
    if positions is None:
        channels = channels.without(range(AMBIX_CHANNELS[0], len(channels.gains)))
    if place.panned or len(channels.kept) < 2:
        return None
    if positions is not None and microphones.line is None and Microphones(positions[channels.kept]).line is not None:
        return None  # so many are dead that front and back are alike
    basis, (azimuths, waves) = room.basis(channels), microphones.plane_waves()
    # Omnis differ in level only by their gains, while in Ambisonics the levels are the direction.
    waves = (waves if positions is None else waves * channels.gains) @ basis.from_input[..., : waves.shape[2]].mT
    waves /= np.linalg.norm(waves, axis=2, keepdims=True) + 1e-30

    # The cosine of the two signatures. A wave's, w wᴴ less the room's, is never formed, as there are thousands.
    own = Signatures.of(basis.deviation(place.scatter, place.weight)[None], place.weight[None])
    mean, trust = own.mean[0], own.trust[0]
    along_own, along_room = (np.vecdot(waves, waves @ square(each).mT).real for each in (mean, basis.room))
    shared = trust @ (along_own - np.vecdot(mean, basis.room)[:, None])
    energy = trust @ (1 - 2 * along_room + np.vecdot(basis.room, basis.room)[:, None])
    fits = shared / (np.sqrt(np.abs(energy) * (trust @ np.vecdot(mean, mean))) + 1e-30)
    return float(round(azimuths[fits.argmax()]) % 360) if fits.max() > LEAST_FIT else None


def _width(places: np.ndarray) -> float:
    return float(np.linalg.norm(places[:, None] - places, axis=2).max(initial=0))
