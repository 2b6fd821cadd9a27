"""A room profile: what has been learned about the sources, in a form that a stream can start from."""

import os
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rtbss import limits
from rtbss.errors import InputError
from rtbss.kernels import hermitian, tiles
from rtbss.methods.interface import Frames
from rtbss.models.gaussian.spatial import SpatialCovariance, SpatialPosterior
from rtbss.models.mixture.directions import Directions
from rtbss.sources import voices
from rtbss.sources.tracker import Identity
from rtbss.storage.publishing import replacing_file
from rtbss.transforms.grid import Grid

FORMAT_VERSION = 1
_SIGNATURE = "rtbss_profile_version"
_LARGEST_BYTES = 1 << 29  # unpacked; twice what the limits on channels, rate and sources allow
_GREATEST = 1e15  # whose square still fits in float32
_RANGES = {
    "bin_hz": (1, 1000),
    "level": (1e-30, 1e30),
    "delays": (-1, 1),
    "seconds": (0, _GREATEST),
    "support": (0, _GREATEST),
    "voice": (-_GREATEST, _GREATEST),
}


@dataclass(frozen=True, eq=False)
class Profile:
    """It holds no audio. Get one from `Separation.profile`, `Separator.profile` or `Profile.load`.

    Attributes:
        sources: Who owns each stem.
        posterior: Their spatial covariances, and the noise's.

    Example:
        >>> import tempfile, rtbss
        >>> from rtbss.files.demo import demo_images
        >>> images, rate = demo_images()
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     rtbss.separate(images.sum(axis=0), rate).profile.save(f"{folder}/room")
        ...     profile = rtbss.Profile.load(f"{folder}/room")
        >>> rtbss.Separator(rate, 2, profile=profile).process(images.sum(axis=0)[:rate]).active
        array([ True,  True,  True, False])
    """

    sources: dict[int, Identity]
    posterior: SpatialPosterior

    @classmethod
    def blank(cls, channels: int) -> "Profile":
        return cls({}, SpatialPosterior.blank(channels))

    @classmethod
    def of(cls, frames: Frames, posterior: SpatialPosterior) -> "Profile":
        """From the fit of some `frames`."""
        directions = frames.active.directions.mixed(frames.channels.expansion)
        return cls({stem: Identity(directions[[source]]) for source, stem in enumerate(frames.active.stems)}, posterior)

    @property
    def channels(self) -> int:
        return self.posterior.noise.shape[2]

    def followed_by(self, later: "Profile") -> "Profile":
        """With what a later part of the same recording taught."""
        return Profile(self.sources | later.sources, self.posterior.followed_by(later.posterior))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it, whole or not at all, as a NumPy archive without pickles (docs/python.md has the fields)."""
        talkers, posterior = self.sources.values(), self.posterior
        spatial = [posterior.sources[stem] for stem in self.sources]
        fields = {
            _SIGNATURE: FORMAT_VERSION,
            "level": posterior.level,
            "bin_hz": posterior.grid.bin_hz,
            "noise": tiles.untile(posterior.noise)[:, 0],
            "stems": list(self.sources),
            "panned": [talker.direction.panned for talker in talkers],
            "delays": [talker.direction.delays[0] for talker in talkers],
            "coherence": [talker.direction.coherence[0] for talker in talkers],
            "support": [talker.support for talker in talkers],
            "voice": [np.zeros(voices.SIZE) if talker.voice is None else talker.voice for talker in talkers],
            "covariance": [tiles.untile(source.matrix)[:, 0] for source in spatial],
            "seconds": [tiles.untile(source.seconds).ravel() for source in spatial],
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
            except Exception as error:  # the unpackers and the header parser each have their own, down to MemoryError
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
    numbers = all(
        values.dtype.kind in ("fc" if name == "coherence" else "biuf") and np.isfinite(values).all()
        for name, values in fields.items()
    )
    shaped = all(fields[name].shape == ((count, *shape) if count else (0,)) for name, shape in shapes.items())
    if not (numbers and shaped and fields["noise"].shape[1:] == square and bins and _is_plausible(fields)):
        raise ValueError("inconsistent fields")
    sources, spatial = {}, {}
    for row, stem in enumerate(map(int, fields["stems"])):
        direction = Directions(fields["delays"][[row]], fields["coherence"][[row]], bool(fields["panned"][row]))
        voice = fields["voice"][row] if fields["voice"][row].any() else None
        sources[stem] = Identity(direction, float(fields["support"][row]), voice)
        matrix, seconds = fields["covariance"][row, :, None], fields["seconds"][row, :, None, None, None]
        spatial[stem] = SpatialCovariance(tiles.tile(matrix), tiles.tile(seconds))
    noise, grid = tiles.tile(fields["noise"][:, None]), Grid.spaced(float(fields["bin_hz"]), tiles.bands(bins))
    return Profile(sources, SpatialPosterior(spatial, noise, float(fields["level"]), grid))


def _is_plausible(fields: dict[str, np.ndarray]) -> bool:
    """Whether a fit could have given these values. Others would ruin a stream without a word, or exhaust its memory."""
    stems, channels = fields["stems"].tolist(), fields["noise"].shape[1]
    return bool(
        fields[_SIGNATURE] == FORMAT_VERSION
        and limits.MIN_CHANNELS <= channels <= limits.MAX_CHANNELS
        and len(set(stems) & set(range(limits.MAX_SOURCES))) == len(stems)
        and all(np.all((low <= fields[name]) & (fields[name] <= high)) for name, (low, high) in _RANGES.items())
        and _are_covariances(hermitian.unpack(fields["noise"]), 0, _GREATEST)
        and (not stems or _are_plausible_sources(fields))
    )


def _are_plausible_sources(fields: dict[str, np.ndarray]) -> bool:
    coherence = fields["coherence"]
    return (
        all(_are_covariances(hermitian.unpack(source), 0.5, 2) for source in fields["covariance"])
        and _are_covariances(coherence, 0.5, 2)
        and np.linalg.eigvalsh(coherence).min() > 0
        and fields["voice"][:, : voices.PITCH_STEPS].min() >= 0
    )


def _are_covariances(matrices: np.ndarray, least_trace: float, most_trace: float) -> bool:
    values = np.linalg.eigvalsh(matrices)
    trace, rounding = values.sum(axis=-1), 0.01 * np.abs(values).max(axis=-1)
    hermitian_enough = np.abs(matrices - matrices.conj().mT).max(axis=(-2, -1)) <= rounding
    return bool(
        np.all(hermitian_enough & (values[..., 0] >= -rounding) & (least_trace <= trace) & (trace <= most_trace))
    )
