"""A room profile: what has been learned about the sources, in a form that a stream can start from."""

import os
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rtbss import limits
from rtbss.errors import InputError
from rtbss.kernels import tiles
from rtbss.models.gaussian.spatial import Footprint
from rtbss.models.mixture.directions import Directions
from rtbss.sources import voices
from rtbss.sources.tracker import Talker
from rtbss.storage.publishing import replacing_file

FORMAT_VERSION = 1
_SIGNATURE = "rtbss_profile_version"
_LARGEST_BYTES = 1 << 29  # unpacked; twice what the limits on channels, rate and sources allow


@dataclass(frozen=True, eq=False)
class Profile:
    """It holds no audio. Get one from `Separation.profile`, `Separator.profile` or `Profile.load`.

    Attributes:
        sources: Each stem's talker and footprint, on all channels.
        noise: The covariance of the steady noise relative to ``level²``, in bins `bin_hz` apart.
    """

    channels: int
    sources: dict[int, tuple[Talker, Footprint]]
    noise: np.ndarray
    level: float
    bin_hz: float

    @classmethod
    def blank(cls, channels: int) -> "Profile":
        return cls(channels, {}, tiles.full(0, 1, 1, channels, channels), 1.0, 1.0)

    def followed_by(self, later: "Profile") -> "Profile":
        """With what a later part of the same recording taught."""
        sources = dict(self.sources)
        for stem, (talker, footprint) in later.sources.items():
            sources[stem] = talker, sources[stem][1].merged(footprint, 1) if stem in sources else footprint
        return replace(later, sources=sources) if later.sources else self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it, whole or not at all, as a NumPy archive without pickles (docs/python.md has the fields)."""
        talkers = [talker for talker, _ in self.sources.values()]
        footprints = [footprint for _, footprint in self.sources.values()]
        fields = {
            _SIGNATURE: FORMAT_VERSION,
            "level": self.level,
            "bin_hz": self.bin_hz,
            "noise": tiles.untile(self.noise)[:, 0],
            "stems": list(self.sources),
            "panned": [talker.direction.panned for talker in talkers],
            "delays": [talker.direction.delays[0] for talker in talkers],
            "coherence": [talker.direction.coherence[0] for talker in talkers],
            "support": [talker.support for talker in talkers],
            "voice": [np.zeros(voices.SIZE) if talker.voice is None else talker.voice for talker in talkers],
            "covariance": [tiles.untile(footprint.covariance)[:, 0] for footprint in footprints],
            "seconds": [tiles.untile(footprint.seconds).ravel() for footprint in footprints],
        }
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
                    return _from_fields(dict(archive))
            except InputError:
                raise
            except (zipfile.BadZipFile, OSError, EOFError, LookupError, ValueError, TypeError, RuntimeError) as error:
                raise InputError(f"{path}: not an rtbss profile, or a damaged one") from error


def _from_fields(fields: dict[str, np.ndarray]) -> Profile:
    (bins, channels, _), count = fields["noise"].shape, len(fields["stems"])
    square = (channels, channels)
    shapes = {
        "panned": (),
        "delays": (channels,),
        "coherence": square,
        "support": (),
        "voice": (voices.SIZE,),
        "covariance": (bins, *square),
        "seconds": (bins,),
    }
    sound = (
        all(np.isfinite(values).all() for values in fields.values())
        and all(fields[name].shape == ((count, *shape) if count else (0,)) for name, shape in shapes.items())
        and fields["noise"].shape[1:] == square
        and min(fields["level"], fields["bin_hz"], bins) > 0
        and all(0 <= stem < limits.MAX_SOURCES for stem in fields["stems"])
    )
    if not sound:
        raise ValueError("inconsistent fields")
    sources = {}
    for row, stem in enumerate(fields["stems"]):
        direction = Directions(fields["delays"][[row]], fields["coherence"][[row]], bool(fields["panned"][row]))
        voice = fields["voice"][row] if fields["voice"][row].any() else None
        talker = Talker(direction, -1 - row, support=float(fields["support"][row]), voice=voice)
        spatial, seconds = fields["covariance"][row, :, None], fields["seconds"][row, :, None, None, None]
        sources[int(stem)] = talker, Footprint(tiles.tile(spatial), tiles.tile(seconds))
    return Profile(
        channels, sources, tiles.tile(fields["noise"][:, None]), float(fields["level"]), float(fields["bin_hz"])
    )
