"""A room profile: what has been learned about the sources, in a form that a stream can start from."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rtbss.errors import InputError
from rtbss.kernels import tiles
from rtbss.models.gaussian.spatial import SpatialCovariance, SpatialPosterior
from rtbss.models.mixture.directions import Directions
from rtbss.sources.azimuths import Microphones, azimuth_of
from rtbss.sources.places import Place
from rtbss.sources.recognition import recognise
from rtbss.sources.signatures import RoomSound
from rtbss.sources.survey import Survey
from rtbss.storage.names import profile_file
from rtbss.storage.profiles import PLACE_FIELDS, read_fields, write_fields
from rtbss.storage.speakers import checked_names
from rtbss.transforms.grid import Grid

_ROOM_FRAMES = 200.0  # that a stored room counts for, about 3 s


@dataclass(frozen=True, eq=False)
class Profile:
    """It holds no audio. Get one from `Separation.profile`, `Separator.profile` or `Profile.load`.

    Attributes:
        sources: Who owns each stem.
        posterior: Their spatial covariances, and the noise's.
        room: The sound that their signatures are told from.

    Example:
        >>> import tempfile, rtbss
        >>> from rtbss.files.demo import demo_images
        >>> images, rate = demo_images()
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     rtbss.separate(images.sum(axis=0), rate).profile.save(f"{folder}/room")
        ...     profile = rtbss.Profile.load(f"{folder}/room")
        >>> rtbss.Separator(rate, 2, profile=profile).process(images.sum(axis=0)).active
        array([ True,  True,  True, False])
    """

    sources: dict[int, Place]
    posterior: SpatialPosterior
    room: RoomSound

    @classmethod
    def blank(cls, channels: int) -> "Profile":
        return cls({}, SpatialPosterior.blank(channels), RoomSound.unheard(channels))

    @classmethod
    def of(cls, survey: Survey, posterior: SpatialPosterior) -> "Profile":
        """Of the people of a recording whom that posterior holds."""
        assert survey.people is not None and survey.room
        return cls(
            {stem: one for stem, one in survey.people.items() if stem in posterior.sources}, posterior, survey.room
        )

    @property
    def channels(self) -> int:
        return self.posterior.noise.shape[2]

    def check_fits(self, channels: int) -> None:
        if self.channels != channels:
            raise InputError(f"the profile is for {self.channels} microphones, but the audio has {channels}")

    @property
    def names(self) -> dict[int, str]:
        """By stem, of those who have one."""
        return {stem: one.person for stem, one in self.sources.items() if one.person}

    def named(self, names: Mapping[int, str | None]) -> "Profile":
        """With these stems' people under these names. None takes a name away."""
        if unknown := names.keys() - self.sources.keys():
            raise InputError(f"the profile has no stem {unknown.pop()!r}; it has {sorted(self.sources)}")
        now = checked_names({stem: name for stem, name in {**self.names, **names}.items() if name})
        return replace(self, sources={stem: replace(one, person=now.get(stem)) for stem, one in self.sources.items()})

    def regrouped(self, stems: Mapping[int, int]) -> "Profile":
        """With each source on the stem that `stems` gives it. Those on one become one, and the others are forgotten."""
        people: dict[int, Place] = {}
        spatial: dict[int, SpatialCovariance] = {}
        for old in sorted(self.sources.keys() & stems.keys(), key=stems.__getitem__):
            stem, person, source = stems[old], self.sources[old], self.posterior.sources[old]
            if stem in people:
                person, source = people[stem] + person, spatial[stem].merged(source, memory=np.inf)
            people[stem], spatial[stem] = replace(person, stem=stem), source
        return Profile(people, replace(self.posterior, sources=spatial), self.room)

    def stems_for(self, survey: Survey) -> dict[int, int]:
        """The stem that each of a later recording's should have. One for which there is no room is left out."""
        return recognise(survey.people, self.sources, survey.room) if survey.people and survey.room else {}

    def followed_by(self, later: "Profile") -> "Profile":
        """With what a later recording taught of the same stems. Those who were absent from it are kept."""
        if not later.sources:
            return self
        people = {stem: one.timeless() for stem, one in self.sources.items()}
        people |= {
            stem: people[stem].followed_by(one) if stem in people else one for stem, one in later.sources.items()
        }
        spatial = self.posterior.regridded(later.posterior.grid).sources | later.posterior.sources
        room = later.room if later.room.covariance.any() else self.room  # a panned mix has none
        return Profile(dict(sorted(people.items())), replace(later.posterior, sources=spatial), room)

    def azimuths(self, positions: np.ndarray | None = None, *, ambix: bool = False) -> dict[int, float]:
        """By stem, where each source is: in degrees from 0 to 360, anticlockwise from the x axis.

        A source that fits no direction is left out. Microphones on a line give the half plane to its left.

        Args:
            positions: Of the microphones in metres, as ``(channels, 2)`` or ``(channels, 3)``.
            ambix: In place of those: the channels are Ambisonics in ACN order and SN3D, and x is the front.
        """
        microphones = Microphones.of(positions, ambix, self.channels)
        found = {stem: azimuth_of(one, self.room, microphones) for stem, one in self.sources.items()}
        return {stem: degrees for stem, degrees in found.items() if degrees is not None}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it, whole or not at all, as a NumPy archive without pickles (docs/python.md has the fields)."""
        people, posterior = self.sources.values(), self.posterior
        spatial = [posterior.sources[stem] for stem in self.sources]
        anywhere = Directions.diffuse(self.channels)
        fields = {
            "level": posterior.level,
            "bin_hz": posterior.grid.bin_hz,
            "noise": tiles.untile(posterior.noise)[:, 0],
            "room": self.room.covariance,
            "stems": list(self.sources),
            "covariance": [tiles.untile(source.matrix)[:, 0] for source in spatial],
            "seconds": [tiles.untile(source.seconds).ravel() for source in spatial],
            "names": [person.person or "" for person in people],
            "directed": [person.direction is not None for person in people],
            "panned": [person.panned for person in people],
            "delays": [(person.direction or anywhere).delays[0] for person in people],
            "coherence": [(person.direction or anywhere).coherence[0] for person in people],
        } | {name: [getattr(person, name) for person in people] for name in PLACE_FIELDS}
        write_fields(Path(path), fields)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Profile":
        """From a file, or from the folder of a result or a take."""
        return _from_fields(read_fields(profile_file(path)))


def check_profile(profile: Profile, channels: int) -> None:
    """Refuse what is no profile of this many microphones."""
    if not isinstance(profile, Profile):
        raise InputError("profile must be a Profile; read a file with rtbss.Profile.load(path)")
    profile.check_fits(channels)


def _from_fields(fields: dict[str, np.ndarray]) -> Profile:
    bins, count = len(fields["noise"]), len(fields["stems"])
    sources, spatial = {}, {}
    for row, stem in enumerate(map(int, fields["stems"])):
        direction = Directions(fields["delays"][[row]], fields["coherence"][[row]], bool(fields["panned"][row]))
        person = Place(
            **{name: fields[name][row] for name in PLACE_FIELDS}, stem=stem, person=str(fields["names"][row]) or None
        )
        sources[stem] = replace(person, direction=direction if fields["directed"][row] else None)
        matrix, seconds = fields["covariance"][row, :, None], fields["seconds"][row, :, None, None, None]
        spatial[stem] = SpatialCovariance(tiles.tile(matrix), tiles.tile(seconds))
    noise, grid = tiles.tile(fields["noise"][:, None]), Grid.spaced(float(fields["bin_hz"]), tiles.bands(bins))
    posterior = SpatialPosterior(spatial, noise, float(fields["level"]), grid)
    return Profile(sources, posterior, RoomSound(fields["room"], _ROOM_FRAMES * bool(count)))
