"""Takes the other voices out of each person's own microphone, in a whole recording."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
from scipy.ndimage import maximum_filter1d

from rtbss import checks
from rtbss.kernels import tiles
from rtbss.kernels.cores import core_count
from rtbss.methods.wiener import Wiener
from rtbss.models.bleed.state import WINDOW_MS, BleedModel
from rtbss.models.bleed.step import follow_bleed
from rtbss.offline.pieces import Joiner, Piece, during
from rtbss.offline.rendering import PieceRenderer
from rtbss.offline.scan import Scan
from rtbss.result import Debleeding
from rtbss.signal.channels import Channels
from rtbss.sources.owners import Owners
from rtbss.sources.parts import Part
from rtbss.sources.signatures import RoomSound
from rtbss.transforms.stft import Stft

_NOTHING_TO_COMPARE = "no two channels hold different sound, so nothing was changed"


def debleed(audio: np.ndarray, sample_rate: int, reduction_db: float | None = None) -> np.ndarray:
    """Each channel less the voices of everyone but its owner, whose voice stays as it is, as does the room tone.

    Args:
        audio: ``(frames, channels)``, from 2 to 16 microphones on one clock. The result has the same shape.
        sample_rate: In hertz.
        reduction_db: The most by which the bleed is cut. None is as much as can be.

    Raises:
        InputError: For bad arguments or bad audio. It is a `ValueError`.

    Example:
        >>> import rtbss
        >>> from rtbss.files.demo import demo_images
        >>> images, rate = demo_images()
        >>> voices = images[:2, :, 0].T
        >>> rtbss.debleed(voices + 0.1 * np.roll(voices[:, ::-1], 50, axis=0), rate).shape == voices.shape
        True
    """
    audio = checks.check_audio(audio)
    tracks, start = np.empty_like(audio), 0
    for part in debleed_blocks(lambda: [audio], sample_rate, reduction_db):
        tracks[start : (start := start + len(part.tracks))] = part.tracks
    return tracks


def debleed_blocks(
    read: Callable[[], Iterable[np.ndarray]],
    sample_rate: int,
    reduction_db: float | None = None,
    *,
    threads: int | None = None,
) -> Iterator[Debleeding]:
    """`debleed` in bounded memory: consecutive parts of the result, which also say who owns each channel.

    `read` and `threads` are as in `separate_blocks`.
    """
    sample_rate, share = checks.check_rate(sample_rate), checks.check_reduction(reduction_db)
    cores = core_count(checks.check_threads(threads))
    scan, method = Scan(read, sample_rate, cores), Wiener(sample_rate, by_microphone=True)
    channels = scan.channels
    survey = method.survey(scan.map, channels, scan.changes)
    people = [(survey.people or {})[stem] for stem in range(survey.found)]
    owners = Owners.of(people, survey.room or RoomSound.unheard(len(channels.gains)), channels)
    separator, stft = PieceRenderer(method, len(people), gives_dry=False), Stft(sample_rate, WINDOW_MS, overlap=4)

    def bleed_of(piece: Piece, parts: list[Part]) -> tuple[Piece, np.ndarray]:
        audio, bleed = piece.audio, np.zeros_like(piece.audio)
        if owners.guests.any():  # no microphone has their voice to subtract, so they are separated first
            stems = separator.render_piece(piece, parts).estimate.stems[:, :][owners.guests]
            bleed = (stems * ~owners.keeps[owners.guests, None]).sum(axis=0)
            bleed *= _sounding(audio[:, owners.in_the_room], stft).all(axis=1, keepdims=True)
        if len(channels.kept) > 1:
            bleed += _owners_bleed(audio - bleed, bleed, channels, owners.coupling(), stft)
        return piece, share * bleed

    joiner, notices = Joiner(sample_rate), () if len(channels.kept) > 1 else (_NOTHING_TO_COMPARE,)
    kept, guests = owners.by_channel(), tuple(np.flatnonzero(owners.guests[owners.listed]).tolist())
    for piece, bleed in scan.crew.map(bleed_of, scan.pieces(), survey.parts):
        for span, [taken] in zip(joiner.spans(piece), joiner.join(bleed[None], piece), strict=True):
            audio = during(piece.audio[None], span)[0]
            yield Debleeding(audio - taken, taken, kept, int(owners.listed.sum()), guests, notices)


def _sounding(audio: np.ndarray, stft: Stft) -> np.ndarray:
    """Which samples are not part of a digital silence."""
    return maximum_filter1d(audio != 0, stft.hop, axis=0)


def _owners_bleed(
    audio: np.ndarray, guests: np.ndarray, channels: Channels, coupling: np.ndarray, stft: Stft
) -> np.ndarray:
    """The model goes through the piece twice, so that it knows the paths from the first word on."""
    sounding = _sounding(audio, stft)
    offset = audio.sum(axis=0, dtype=float) / np.maximum(sounding.sum(axis=0), 1)
    spectra = stft.analyse((audio - offset.astype(audio.dtype) * sounding) / channels.level)
    taken = stft.analyse(guests / channels.level) if guests.any() else tiles.full(0, *spectra.shape[:-1])
    model, bleed = BleedModel.of(stft.grid, stft.hop, audio.shape[1]), tiles.empty(*spectra.shape[:-1])
    for _ in range(2):
        follow_bleed(model, coupling, spectra, taken, bleed)
    return stft.synthesise(bleed, len(audio)) * np.float32(channels.level) * (sounding & (channels.gains != 0))
