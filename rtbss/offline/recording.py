"""Separates a whole recording, in memory or of any length."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import reduce
from itertools import chain, repeat
from typing import Any

import numpy as np

from rtbss import checks, methods
from rtbss.errors import InputError
from rtbss.kernels.cores import core_count
from rtbss.methods.interface import summed_bound
from rtbss.models.gaussian.spatial import SpatialPosterior
from rtbss.offline.crew import Crew
from rtbss.offline.pieces import Joiner, during
from rtbss.offline.rendering import PieceRenderer, Rendering
from rtbss.offline.reseating import Reseating
from rtbss.offline.scan import Scan
from rtbss.profile import Profile, check_profile
from rtbss.result import Separation
from rtbss.signal.channels import Channels
from rtbss.sources.survey import Survey

TOO_SHORT_SECONDS = 0.128  # to tell whether channels differ; such a clip is not refused as mono


def separate(
    audio: np.ndarray,
    sample_rate: int,
    sources: int | None = None,
    method: str = "wiener",
    filters: np.ndarray | None = None,
    seed: int = 0,
    *,
    threads: int | None = None,
    fixed_filters: bool = False,
    max_sources: int | None = None,
    profile: Profile | None = None,
) -> Separation:
    """Split a recording into one stem per source, and the background.

    Args:
        audio: ``(frames, channels)``, from 2 to 16 microphones.
        sample_rate: In hertz.
        sources: Their number, or None to count them.
        method: ``"wiener"``, ``"mask"`` or ``"mdct"``; or a paper's own, ``"taghia2012"`` or ``"leglaive2017"``.
        filters: Known room responses ``(sources, taps, channels)``, for ``"mdct"`` and ``"leglaive2017"``.
        seed: For the random start. ``"wiener"`` and ``"mask"`` have none.
        threads: Cores to use; None is all. The result does not depend on it.
        fixed_filters: Keep `filters` as they are, where ``"leglaive2017"`` would go on to learn them.
        max_sources: If more than this are counted, the recording is separated as if `sources` were this.
        profile: Of an earlier recording. Its people keep their stems, which are silent if they are absent.

    Raises:
        InputError: For bad arguments or bad audio. It is a `ValueError`.

    Example:
        >>> import rtbss
        >>> from rtbss.files.demo import demo_images
        >>> images, rate = demo_images()  # three talkers, each as two microphones hear it
        >>> result = rtbss.separate(images.sum(axis=0), rate)
        >>> result.stems.shape == images.shape
        True
    """
    audio = checks.check_audio(audio)
    options: Any = {"threads": threads, "fixed_filters": fixed_filters, "max_sources": max_sources, "profile": profile}
    parts = separate_blocks(lambda: [audio], sample_rate, sources, method, filters, seed, **options)
    whole = first = next(parts)
    if len(first.background) == len(audio):
        return whole
    stems, background = np.empty((len(first.stems), *audio.shape), audio.dtype), np.empty_like(audio)
    dry = None if first.dry is None else np.empty(stems.shape[:2], first.dry.dtype)
    start, active = 0, first.active
    for whole in chain([first], parts):
        frames, active = slice(start, start := start + len(whole.background)), active | whole.active
        stems[:, frames], background[frames] = whole.stems, whole.background
        if dry is not None:
            dry[:, frames] = whole.dry
    return replace(whole, stems=stems, background=background, dry=dry, active=active)


def separate_blocks(
    read: Callable[[], Iterable[np.ndarray]],
    sample_rate: int,
    sources: int | None = None,
    method: str = "wiener",
    filters: np.ndarray | None = None,
    seed: int = 0,
    *,
    threads: int | None = None,
    fixed_filters: bool = False,
    max_sources: int | None = None,
    profile: Profile | None = None,
) -> Iterator[Separation]:
    """`separate` in bounded memory: consecutive parts of the result, all with the same stems.

    `read` gives the recording from its start, as blocks of any size, and is called up to three times, or four
    with `max_sources`. Each part's profile, notices and bound hold what has been learned up to it.

    Example:
        >>> import rtbss
        >>> from rtbss.files.demo import demo_images
        >>> images, rate = demo_images()
        >>> parts = rtbss.separate_blocks(lambda: np.array_split(images.sum(axis=0), 10), rate)
        >>> {len(part.stems) for part in parts}
        {3}
    """
    checks.check_settings(sources, method, filters is not None, fixed_filters)
    checks.check_most_sources(max_sources, sources)
    if profile is not None:
        checks.check_learns_profile(method, filters is not None, "a profile")
    sample_rate, seed = checks.check_rate(sample_rate), checks.whole_number("the seed", seed, 0, np.inf)
    sources = None if sources is None else int(sources)
    cores = core_count(checks.check_threads(threads))

    traits = methods.METHODS[method]
    scan = Scan(read, sample_rate, cores, filters is None, traits.extra_channels)
    channels, changes = _channels_to_fit(scan, sample_rate), scan.changes
    if filters is not None:
        filters = checks.check_filters(filters, sources, len(channels.gains))
        checks.check_most_sources(max_sources, len(filters))
    if profile is not None:
        check_profile(profile, len(channels.gains))
    known = profile.sources if profile else None
    chosen = methods.load(method)(sample_rate, sources, filters, seed, bool(fixed_filters), known)
    survey = chosen.survey(scan.map, channels, changes)
    if max_sources and survey.found > max_sources:
        chosen = replace(chosen, sources=int(max_sources))
        survey = chosen.survey(scan.map, channels, changes)
    stem_count, notices = sources or survey.found, channels.notices()
    notices += tuple(
        f"channel {each.channel + 1} was muted, joined or changed, and was learned anew"
        for each in dict.fromkeys(each._replace(frame=0) for each in changes)
    )
    if survey.found < stem_count:
        notices += (f"only {survey.found} of the {sources} sources could be found; the other stems are silent",)
    renderer = PieceRenderer(chosen, stem_count, traits.gives_dry)
    rendered = renderer.render(scan.pieces(), survey.parts, scan.crew)
    parts = _parts(rendered, survey, sample_rate, notices, scan.crew)
    yield from parts if profile is None else map(Reseating(profile, survey, stem_count).apply, parts)


def _parts(
    rendered: Iterable[Rendering], survey: Survey, sample_rate: int, notices: tuple[str, ...], crew: Crew
) -> Iterator[Separation]:
    """Join the pieces, and put back their silences."""
    stem_joiner, dry_joiner, posterior, bound = Joiner(sample_rate), Joiner(sample_rate), None, None
    for piece, estimate, learned in rendered:
        posterior = reduce(
            SpatialPosterior.followed_by, learned, posterior or SpatialPosterior.blank(piece.audio.shape[1])
        )
        profile = None if survey.people is None else Profile.of(survey, posterior)
        notices += tuple(notice for notice in estimate.notices if notice not in notices)
        bound = summed_bound(bound, estimate.bound)
        all_stems = stem_joiner.join(estimate.stems, piece)
        all_dry = repeat(None) if estimate.dry is None else dry_joiner.join(estimate.dry, piece)
        for span, dry in zip(stem_joiner.spans(piece), all_dry, strict=False):
            stems = crew.run(next, all_stems)
            background = during(piece.audio[None], span)[0] - stems.sum(axis=0)
            active = stems.max(axis=(1, 2)) > 0
            yield Separation(stems, background, sample_rate, active, dry, profile, notices, bound)
        del piece, estimate, learned, all_stems, all_dry  # before the next piece is fitted


def _channels_to_fit(scan: Scan, sample_rate: int) -> Channels:
    channels = scan.channels
    if len(channels.kept) == 1 and scan.frames > TOO_SHORT_SECONDS * sample_rate:
        cause = "its channels are identical" if np.count_nonzero(channels.gains) > 1 else "only one channel has signal"
        raise InputError(f"the audio is mono in effect: {cause}, and separation needs two different microphones")
    hearing = channels.without(scan.unrelated)
    return hearing if len(hearing.kept) > 1 else channels
