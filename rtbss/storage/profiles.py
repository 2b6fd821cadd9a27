"""A profile's file: the fields of each format, and whether a fit could have given them."""

import zipfile
from pathlib import Path

import numpy as np

from rtbss import limits
from rtbss.errors import InputError
from rtbss.kernels import hermitian, tiles
from rtbss.sources import voices
from rtbss.sources.places import Place
from rtbss.sources.signatures import BANDS
from rtbss.storage.publishing import replacing_file
from rtbss.storage.speakers import checked_names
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
PLACE_FIELDS = "scatter", "weight", "events", "alone", "voice"


def write_fields(path: Path, fields: dict[str, object]) -> None:
    """Whole or not at all."""
    with replacing_file(path) as new, new.open("xb") as file:
        np.savez(file, **{_SIGNATURE: FORMAT_VERSION}, **fields)  # type: ignore[arg-type]


def read_fields(path: Path) -> dict[str, np.ndarray]:
    """Those of today's format, whichever the file has."""
    with path.open("rb") as file:
        try:
            if sum(entry.file_size for entry in zipfile.ZipFile(file).infolist()) > _LARGEST_BYTES:
                raise ValueError("too large")
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                version = int(archive[_SIGNATURE])
                if version <= FORMAT_VERSION:
                    return _checked(_from_format_1(dict(archive)) if archive[_SIGNATURE] == 1 else dict(archive))
        except Exception as error:  # the unpackers and the header parser each have their own, down to MemoryError
            raise InputError(f"{path}: not an rtbss profile, or a damaged one") from error
    raise InputError(f"{path}: this profile has format {version}, and needs a newer rtbss")


def _from_format_1(fields: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """It had no signatures, so they are taken from the covariances. Its voice prints tell today's model nothing."""
    bins, channels, _ = fields["noise"].shape
    grid = Grid.spaced(float(fields["bin_hz"]), tiles.bands(bins))
    people = [Place.known_by(tiles.tile(matrix[:, None]), grid, None, 0) for matrix in fields["covariance"]]
    room = np.sum([person.scatter[0] for person in people], axis=0) + np.zeros((BANDS, channels, channels))
    room += 0.1 * room * np.eye(channels)  # or a lone source would be the room
    room /= np.einsum("bii->b", room).real[:, None, None] + 1e-30
    added = {name: np.array([getattr(person, name) for person in people]) for name in PLACE_FIELDS}
    directed = np.ones(len(people), bool)
    return fields | added | {_SIGNATURE: np.array(FORMAT_VERSION), "room": room, "directed": directed}


def _checked(fields: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    (bins, channels, _), count = fields["noise"].shape, len(fields["stems"])
    square, names = (channels, channels), fields.pop("names", np.full(count, ""))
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
    if not (numbers and shaped and bins and names.shape == (count,) and _is_plausible(fields)):
        raise ValueError("inconsistent fields")
    checked_names({row: name for row, name in enumerate(names.tolist()) if name != ""})
    return fields | {"names": names}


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
