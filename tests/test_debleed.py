"""The de-bleed model, through `rtbss.debleed` and `rtbss.Debleeder`."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import maximum_filter1d

import rtbss
from tests.conversations import NARROW, conversation
from tools.bleed_scenes import Session, bleed_removed, streamed_tracks
from tools.conversations import TICKS

both = pytest.mark.parametrize("clean", [rtbss.debleed, streamed_tracks], ids=["file", "stream"])


def talk(seed=1, people=3, seconds=40):
    return conversation(seed, "each", people, seconds, NARROW)


def removed(session, clean):
    return bleed_removed(session.mix, session.wanted, clean(session.mix, session.rate))


def decision(session):
    return next(rtbss.debleed_blocks(lambda: [session.mix], session.rate))


def decibels(audio):
    return 10 * np.log10(np.mean(np.square(audio, dtype=float), axis=0) + 1e-30)


@pytest.mark.parametrize(("seed", "people"), [(1, 3), (2, 2), (3, 5)])
@pytest.mark.parametrize(("clean", "mean", "least"), [(rtbss.debleed, 15, 8), (streamed_tracks, 9, 3)])
def test_bleed_is_removed(seed, people, clean, mean, least):
    scores = removed(Session.of(talk(seed, people)), clean)
    assert scores.mean() > mean
    assert scores.min() > least


@both
def test_bleed_is_subtracted_under_the_owners_voice_and_the_room_tone_stays_level(clean):
    session = Session.of(talk())
    tracks, speaks = clean(session.mix, session.rate), talk().speaks
    rings = maximum_filter1d(speaks, TICKS // 2, axis=1)
    for k in range(3):
        others = np.delete(speaks, k, axis=0).any(axis=0)
        overlap, listening = (np.repeat(ticks, NARROW // TICKS) for ticks in (speaks[k] & others, ~rings[k] & others))
        assert bleed_removed(session.mix[overlap], session.wanted[overlap], tracks[overlap])[k] > 4  # a gate gets 0
        assert decibels(tracks[listening, k]) == pytest.approx(decibels(session.noise[listening, k]), abs=3)


@both
def test_tracks_without_bleed_are_nearly_untouched(clean):
    tracks = Session.of(talk()).wanted
    assert (decibels(tracks) - decibels(clean(tracks, NARROW) - tracks) > 30).all()


@both
def test_the_reduction_caps_the_cut(clean):
    session = Session.of(talk())
    scores = removed(session, lambda *audio: clean(*audio, reduction_db=6))
    assert ((scores > 5) & (scores < 6.1)).all()
    assert np.array_equal(clean(session.mix[:NARROW], NARROW, reduction_db=0), session.mix[:NARROW])


WIRINGS = {
    "gains 25 dB apart": (lambda session: session.wired(np.diag([1, 0.056, 0.3])), [[0], [1], [2]]),
    "a spare microphone": (lambda session: session.without(1), [[0], [2]]),
    "a loud spare microphone": (lambda session: session.without(1).wired(np.diag([1, 18, 1])), [[0], [2]]),
    "two at one microphone": (lambda session: session.wired([[1, 0], [0, 1], [0, 1]]), [[0], [1]]),
    "a stereo track": (lambda session: session.in_stereo(0), [[0, 3], [1], [2]]),
    "dual mono": (lambda session: session.wired(np.eye(3)[:, [0, 0, 1, 2]]), [[0, 1], [2], [3]]),
    "a caller": (lambda session: session.with_caller(2, 0.06), [[0], [1], [2]]),
}


@pytest.mark.parametrize("name", WIRINGS)
def test_owners_are_found(name):
    wire, expected = WIRINGS[name]
    found = decision(wire(Session.of(talk())))
    seats = {tuple(k for k, kept in enumerate(found.owners) if one in kept) for one in range(found.people)}
    assert (seats, found.guests) == (set(map(tuple, expected)), ())


@pytest.mark.parametrize("name", WIRINGS)
@pytest.mark.parametrize(("clean", "least"), [(rtbss.debleed, 8), (streamed_tracks, 3)], ids=["file", "stream"])
def test_every_wiring_is_cleaned(name, clean, least):
    session = WIRINGS[name][0](Session.of(talk()))
    tracks, bleeds = clean(session.mix, NARROW), np.any(session.mix != session.wanted, axis=0)
    assert (bleed_removed(session.mix, session.wanted, tracks)[bleeds] > least).all()
    assert (decibels(tracks) - decibels(tracks - session.mix) > 25)[~bleeds].all()


def without_the_last_microphone(people, clean):
    """The part of that person's voice that is left on each track, and the bleed removed if the best may keep it."""
    session = Session.of(talk(1, people)).wired(np.eye(people)[:, :-1])
    tracks, guest = clean(session.mix, NARROW), session.images[-1]
    left = np.sum(tracks * guest, axis=0) / np.sum(guest * guest, axis=0)
    session.keeps[-1, left.argmax()] = True
    return np.sort(left), bleed_removed(session.mix, session.wanted, tracks)


def rehearsed(audio, rate):
    return streamed_tracks(audio, rate, profile=rtbss.separate(audio, rate).profile)


@pytest.mark.parametrize(
    ("clean", "people", "least"),
    [(rtbss.debleed, 3, 8), (rtbss.debleed, 4, 8), (rehearsed, 3, 3), (streamed_tracks, 4, 3)],
)
def test_someone_without_a_microphone_stays_on_one_track(clean, people, least):
    left, scores = without_the_last_microphone(people, clean)
    assert left[-1] > 0.7 > 0.4 > left[-2]
    assert scores.min() > least


def test_a_guest_whom_a_stream_takes_for_two_at_once_is_not_lost():
    left, scores = without_the_last_microphone(3, streamed_tracks)
    assert left[-1] > 0.7
    assert scores.min() > 0


@both
def test_a_recorder_that_starts_late_harms_no_other_track(clean):
    session = Session.of(talk())
    running = np.arange(len(session.noise))[:, None] >= np.array([0, 15 * NARROW, 0])
    session = replace(session, images=session.images * running, noise=session.noise * running)
    tracks, later = clean(session.mix, NARROW), slice(15 * NARROW, None)
    assert not tracks[: 14 * NARROW, 1].any()
    assert bleed_removed(session.mix, session.wanted, tracks).min() > 3
    assert bleed_removed(session.mix[later], session.wanted[later], tracks[later]).min() > 8


@both
@pytest.mark.parametrize(("gain", "offset"), [(1e-3, 0), (1e3, 0), (1, 0.2)])
def test_level_and_offset_do_not_matter(clean, gain, offset):
    session = Session.of(talk(2, 2))
    changed = replace(session, images=gain * session.images, noise=gain * session.noise + offset)
    assert removed(changed, clean) == pytest.approx(removed(session, clean), abs=1)


@both
def test_an_array_is_left_alone(clean):
    mix = conversation(1, "array", 3, rate=NARROW).mix
    assert (decibels(mix) - decibels(clean(mix, NARROW) - mix) > 25).all()


def test_a_stream_is_free_of_the_block_size_and_says_who_owns_each_channel():
    mix = talk().mix[: 20 * NARROW]
    cuts = np.sort(np.random.default_rng(0).integers(0, len(mix), 200))
    with rtbss.Debleeder(NARROW, 3) as debleeder:
        parts = [*map(debleeder.process, np.split(mix, cuts)), debleeder.flush()]
    assert np.array_equal(np.concatenate(parts)[debleeder.latency :], streamed_tracks(mix, NARROW))
    assert sorted(debleeder.owners) == [(0,), (1,), (2,)]


def test_a_file_is_free_of_the_block_size_and_the_cores():
    mix = talk().mix.astype(float)
    parts = list(rtbss.debleed_blocks(lambda: np.array_split(mix, 37), NARROW, threads=1))
    tracks, bleed = (np.concatenate([getattr(part, name) for part in parts]) for name in ("tracks", "bleed"))
    assert tracks.dtype == float
    assert np.array_equal(tracks, rtbss.debleed(mix, NARROW))
    assert np.allclose(tracks + bleed, mix)


@pytest.mark.parametrize("gains", [(1, 1), (1, 0), (0, 0)])
def test_one_sound_has_no_bleed(gains):
    audio = talk().mix[:NARROW, :1] * np.float32(gains)
    parts = list(rtbss.debleed_blocks(lambda: [audio], NARROW))
    assert np.array_equal(np.concatenate([part.tracks for part in parts]), audio)
    assert "nothing was changed" in parts[-1].notices[0]


@both
@settings(max_examples=12, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), channels=st.integers(2, 6), frames=st.integers(1, 3 * NARROW))
def test_any_audio_comes_back_finite_and_little_louder(clean, seed, channels, frames):
    rng = np.random.default_rng(seed)
    mixer = rng.standard_normal((3, channels)) * 10 ** rng.uniform(-3, 1, (3, channels))
    steps = rng.choice([0, 1e-3, 1, 1, 1e3], (8, channels)).repeat(-(-frames // 8), axis=0)[:frames]
    audio = (talk().mix[NARROW : NARROW + frames] @ mixer * steps).astype(np.float32)
    tracks = clean(audio, NARROW)
    assert tracks.shape == audio.shape
    assert (decibels(tracks) < decibels(audio) + 3).all()


@both
def test_a_clip_too_short_to_show_its_room_tone_is_untouched(clean):
    clip = talk().mix[NARROW : NARROW + 100]
    assert np.array_equal(clean(clip, NARROW), clip)


def test_a_stream_goes_on_after_wild_samples():
    session = Session.of(talk(2, 2))
    mix, later = session.mix, slice(10 * NARROW, None)
    mix[NARROW : NARROW + 300] = np.resize([np.nan, 3e38, -1e30, np.inf, 1e9], (300, 2))
    tracks = streamed_tracks(mix, NARROW)
    assert bleed_removed(mix[later], session.wanted[later], tracks[later]).min() > 9


@both
@pytest.mark.parametrize("reduction", [-1, np.nan, "12", True])
def test_a_bad_reduction_is_refused(clean, reduction):
    with pytest.raises(rtbss.InputError, match="reduction"):
        clean(np.zeros((100, 2)), NARROW, reduction_db=reduction)
