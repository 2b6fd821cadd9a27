"""A room profile: what has been learned about the sources, in a form that a stream can start from."""

import os
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rtbss import limits
from rtbss.errors import InputError
from rtbss.kernels import hermitian, tiles
from rtbss.models.gaussian.spatial import SpatialCovariance, SpatialPosterior
from rtbss.models.mixture.directions import Directions
from rtbss.sources import voices
from rtbss.sources.places import Place
from rtbss.sources.signatures import BANDS, RoomSound
from rtbss.sources.survey import Survey
from rtbss.storage.publishing import replacing_file
from rtbss.transforms.grid import Grid

FORMAT_VERSION = 2
_SIGNATURE = "rtbss_profile_version"
_LARGEST_BYTES = 1 << 29  # unpacked; twice what the limits on channels, rate and sources allow
_GREATEST = 1e15  # whose square still fits in float32
_RANGES = {
    "bin_hz": (1, 1000),
    "level": (1e-30, 1e30),
    "delays": (-1, 1),
    "seconds": (0, _GREATEST),
    "weight": (0, _GREATEST),
    "events": (0, _GREATEST),
    "alone": (0, _GREATEST),
}
_PLACE_FIELDS = "scatter", "weight", "events", "alone", "voice"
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

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it, whole or not at all, as a NumPy archive without pickles (docs/python.md has the fields)."""
        people, posterior = self.sources.values(), self.posterior
        spatial = [posterior.sources[stem] for stem in self.sources]
        anywhere = Directions.none(self.channels).with_diffuse()
        fields = {
            _SIGNATURE: FORMAT_VERSION,
            "level": posterior.level,
            "bin_hz": posterior.grid.bin_hz,
            "noise": tiles.untile(posterior.noise)[:, 0],
            "room": self.room.covariance,
            "stems": list(self.sources),
            "covariance": [tiles.untile(source.matrix)[:, 0] for source in spatial],
            "seconds": [tiles.untile(source.seconds).ravel() for source in spatial],
            "directed": [person.direction is not None for person in people],
            "panned": [person.panned for person in people],
            "delays": [(person.direction or anywhere).delays[0] for person in people],
            "coherence": [(person.direction or anywhere).coherence[0] for person in people],
        } | {name: [getattr(person, name) for person in people] for name in _PLACE_FIELDS}
        with replacing_file(Path(path)) as new, new.open("xb") as file:
            np.savez(file, **fields)  # type: ignore[arg-type]

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Profile":
        with Path(path).open("rb") as file:
            try:
                if sum(entry.file_size for entry in zipfile.ZipFile(file).infolist()) > _LARGEST_BYTES:
                    raise ValueError("too large")
                with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                    version = int(archive[_SIGNATURE])
                    if version > FORMAT_VERSION:
                        raise InputError(f"{path}: this profile has format {version}, and needs a newer rtbss")
                    return _from_fields(_from_format_1(dict(archive)) if archive[_SIGNATURE] == 1 else dict(archive))
            except InputError:
                raise
            except Exception as error:  # the unpackers and the header parser each have their own, down to MemoryError
                raise InputError(f"{path}: not an rtbss profile, or a damaged one") from error


def _from_format_1(fields: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """It had no signatures, so they are taken from the covariances. Its voice prints tell today's model nothing."""
    bins, channels, _ = fields["noise"].shape
    grid = Grid.spaced(float(fields["bin_hz"]), tiles.bands(bins))
    people = [Place.known_by(tiles.tile(matrix[:, None]), grid, None, 0) for matrix in fields["covariance"]]
    room = np.sum([person.scatter[0] for person in people], axis=0) + np.zeros((BANDS, channels, channels))
    room += 0.1 * room * np.eye(channels)  # or a lone source would be the room
    room /= np.einsum("bii->b", room).real[:, None, None] + 1e-30
    added = {name: np.array([getattr(person, name) for person in people]) for name in _PLACE_FIELDS}
    directed = np.ones(len(people), bool)
    return fields | added | {_SIGNATURE: np.array(FORMAT_VERSION), "room": room, "directed": directed}


def _from_fields(fields: dict[str, np.ndarray]) -> Profile:
    (bins, channels, _), count = fields["noise"].shape, len(fields["stems"])
    square = (channels, channels)
    shapes = {
        "covariance": (bins, *square),
        "seconds": (bins,),
        "directed": (),
        "panned": (),
        "delays": (channels,),
        "coherence": square,
        "scatter": (2, BANDS, *square),
        "weight": (2, BANDS),
        "events": (),
        "alone": (),
        "voice": (voices.SIZE, voices.SIZE),
    }
    numbers = all(
        values.dtype.kind in ("fc" if name in ("coherence", "scatter", "room") else "biuf")
        and np.isfinite(values).all()
        for name, values in fields.items()
    )
    shaped = all(fields[name].shape == ((count, *shape) if count else (0,)) for name, shape in shapes.items())
    shaped &= (fields["noise"].shape[1:], fields["room"].shape) == (square, (BANDS, *square))
    if not (numbers and shaped and bins and _is_plausible(fields)):
        raise ValueError("inconsistent fields")
    sources, spatial = {}, {}
    for row, stem in enumerate(map(int, fields["stems"])):
        direction = Directions(fields["delays"][[row]], fields["coherence"][[row]], bool(fields["panned"][row]))
        person = Place(**{name: fields[name][row] for name in _PLACE_FIELDS}, stem=stem)
        sources[stem] = replace(person, direction=direction if fields["directed"][row] else None)
        matrix, seconds = fields["covariance"][row, :, None], fields["seconds"][row, :, None, None, None]
        spatial[stem] = SpatialCovariance(tiles.tile(matrix), tiles.tile(seconds))
    noise, grid = tiles.tile(fields["noise"][:, None]), Grid.spaced(float(fields["bin_hz"]), tiles.bands(bins))
    posterior = SpatialPosterior(spatial, noise, float(fields["level"]), grid)
    return Profile(sources, posterior, RoomSound(fields["room"], _ROOM_FRAMES * bool(count)))


def _is_plausible(fields: dict[str, np.ndarray]) -> bool:
    """Whether a fit could have given these values. Others would ruin a stream without a word, or exhaust its memory."""
    stems, channels = fields["stems"].tolist(), fields["noise"].shape[1]
    return bool(
        fields[_SIGNATURE] == FORMAT_VERSION
        and limits.MIN_CHANNELS <= channels <= limits.MAX_CHANNELS
        and len(set(stems) & set(range(limits.MAX_SOURCES))) == len(stems)
        and all(np.all((low <= fields[name]) & (fields[name] <= high)) for name, (low, high) in _RANGES.items())
        and _are_covariances(hermitian.unpack(fields["noise"]), 0, _GREATEST)
        and _are_covariances(fields["room"], 0, _GREATEST)
        and (not stems or _are_plausible_sources(fields))
    )


def _are_plausible_sources(fields: dict[str, np.ndarray]) -> bool:
    coherence = fields["coherence"]
    return (
        all(_are_covariances(hermitian.unpack(source), 0.5, 2) for source in fields["covariance"])
        and _are_covariances(coherence, 0.5, 2)
        and np.linalg.eigvalsh(coherence).min() > 0
        and _are_covariances(fields["scatter"], 0, _GREATEST)
        and _are_covariances(fields["voice"], 0, _GREATEST)
    )


def _are_covariances(matrices: np.ndarray, least_trace: float, most_trace: float) -> bool:
    values = np.linalg.eigvalsh(matrices)
    trace, rounding = values.sum(axis=-1), 0.01 * np.abs(values).max(axis=-1)
    hermitian_enough = np.abs(matrices - matrices.conj().mT).max(axis=(-2, -1)) <= rounding
    return bool(
        np.all(hermitian_enough & (values[..., 0] >= -rounding) & (least_trace <= trace) & (trace <= most_trace))
    )
