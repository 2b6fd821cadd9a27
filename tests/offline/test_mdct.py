import numpy as np
import pytest
import soxr
from scipy.signal import fftconvolve

import rtbss
from rtbss.methods import mdct
from rtbss.scoring import image_sdr
from tests.mdct_scenes import known_scene
from tools.synthetic import room_filters, talker

RATE = 8000


def separate_known(audio, rate, filters):
    return mdct.separate_known(audio, rate, filters, 0)[:2]


def refine(audio, rate, stems):
    stems = stems.copy()
    return stems, mdct.refine(audio, rate, stems, 0)


@pytest.fixture(scope="module")
def scene():
    return known_scene(seconds=2)


@pytest.fixture(scope="module")
def known(scene):
    return separate_known(scene.mixture, RATE, scene.filters)


def test_known_filters_give_the_images_and_the_dry_sources(scene, known):
    stems, dry = known
    assert stems.dtype == dry.dtype == np.float32
    assert image_sdr(scene.images, stems).min() > 8.5
    assert image_sdr(scene.dry, dry).min() > 8
    heard = fftconvolve(dry[:, :, None], scene.filters, axes=1)[:, : len(scene.mixture)]
    assert image_sdr(stems[:, RATE // 4 :], heard[:, RATE // 4 :]).min() > 40


@pytest.mark.parametrize(("gain", "filter_gain"), [(1e-6, 1e3), (1e4, 1e-4)])
def test_known_results_scale_with_the_input(scene, known, gain, filter_gain):
    stems, dry = separate_known(scene.mixture * gain, RATE, scene.filters * filter_gain)
    assert image_sdr(known[0], stems / gain).min() > 40
    assert image_sdr(known[1], dry * filter_gain / gain).min() > 40


def test_leading_delay_and_trailing_silence_change_nothing(scene, known):
    padding = [(0, 3 * RATE), (RATE, 2 * RATE), (3 * RATE, 0)]
    delayed = np.stack([np.pad(each, (pad, (0, 0))) for each, pad in zip(scene.filters, padding, strict=True)])
    stems, _ = separate_known(scene.mixture, RATE, delayed)
    assert image_sdr(scene.images, stems).mean() > image_sdr(scene.images, known[0]).mean() - 1


@pytest.mark.parametrize("fault", ["dead", "copy"])
def test_a_faulty_microphone_is_left_out_though_its_filter_is_sound(scene, known, fault):
    extra = scene.images[..., :1] * (fault == "copy")
    images = np.concatenate([scene.images, extra], axis=2)
    filters = np.concatenate([scene.filters, known_scene(seed=1, seconds=0.1).filters[..., :1]], axis=2)
    stems, _ = separate_known(images.sum(axis=0), RATE, filters)
    assert image_sdr(known[0], stems[..., :2]).min() > 40
    np.testing.assert_array_equal(stems[..., 2], stems[..., 0] * (fault == "copy"))


def test_a_source_that_says_nothing_or_has_no_filter_gets_a_quiet_stem(scene):
    filters = np.concatenate([scene.filters, 0 * scene.filters[:1]])
    stems, dry = separate_known(scene.images[:2].sum(axis=0), RATE, filters)
    assert image_sdr(scene.images[:2], stems).min() > 15
    assert stems[2].std() < 0.1 * stems[0].std()
    assert not stems[3].any()
    assert not dry[3].any()


def test_an_empty_upper_band_costs_nothing(scene, known):
    filters = np.pad(scene.filters, ((0, 0), (64, 64), (0, 0)))
    mixture, *rows = (soxr.resample(each, 1, 6) for each in (scene.mixture, *scene.images, *filters))
    stems, _ = separate_known(mixture, 6 * RATE, np.stack(rows[3:]))
    assert image_sdr(np.stack(rows[:3]), stems).mean() > image_sdr(scene.images, known[0]).mean() - 0.5


def test_an_offset_and_uneven_gains_cost_nothing(scene, known):
    gains = np.float32([1, 0.1])
    stems, _ = separate_known(scene.mixture * gains + np.float32([0.2, -0.1]), RATE, scene.filters * gains)
    assert image_sdr(scene.images, stems / gains).mean() > image_sdr(scene.images, known[0]).mean() - 0.5


def test_filters_from_the_wrong_spot_still_name_the_sources():
    dry = known_scene(sources=2, seconds=4, seed=2).dry
    # The same directions, with other echoes.
    true, moved = (known_scene(sources=2, seconds=0.1, seed=seed).filters for seed in (2, 3))
    true[:, 40:] *= 2
    moved[:, 40:] *= 5
    images = fftconvolve(dry[:, :, None], true, axes=1)[:, : dry.shape[1]].astype(np.float32)
    result = rtbss.separate(images.sum(axis=0), RATE, method="mdct", filters=moved)
    stems, found = result.stems, result.dry
    assert "did not fit" in result.notices[0]
    blind = rtbss.separate(images.sum(axis=0), RATE, 2).stems
    for image, stem, least in zip(images, stems, image_sdr(images, blind), strict=True):
        assert image_sdr(image[None], stem[None]) > least
    assert min(np.corrcoef(*pair)[0, 1] for pair in zip(dry, found, strict=True)) > 0.6


@pytest.mark.parametrize("frames", [1, 30, 700])
def test_known_clips_shorter_than_the_room(scene, frames):
    mixture = scene.mixture[2000 : 2000 + frames]
    stems, dry = separate_known(mixture, RATE, scene.filters)
    assert (stems.shape, dry.shape) == ((3, frames, 2), (3, frames))
    assert np.linalg.norm(mixture - stems.sum(axis=0)) <= np.linalg.norm(mixture)


def test_known_silence_gives_silence(scene):
    assert not any(each.any() for each in separate_known(0 * scene.mixture, RATE, scene.filters))
    gap = scene.mixture * (np.arange(2 * RATE) < RATE // 2)[:, None]
    stems, _ = separate_known(gap, RATE, scene.filters)
    assert np.abs(stems[:, RATE:]).max() < 1e-3 * np.abs(gap).max()


@pytest.mark.parametrize(("rate", "channels"), [(11025, 5), (44100, 2), (192000, 2)])
def test_known_filters_at_other_rates(rate, channels):
    scene = known_scene(sources=2, channels=channels, seconds=0.25, rate=rate)
    assert image_sdr(scene.images, separate_known(scene.mixture, rate, scene.filters)[0]).min() > 12


@pytest.fixture(scope="module")
def blind():
    """A scene, the default method's stems, and what `refine` makes of them."""
    scene = known_scene(seconds=5, seed=1)
    start = rtbss.separate(scene.mixture, RATE, 3).stems
    return scene, start, refine(scene.mixture, RATE, start)


def likeness(a, b):
    """The peak of the normalised cross-correlation."""
    return np.abs(fftconvolve(a, b[::-1])).max() / np.linalg.norm(a) / np.linalg.norm(b)


def test_blind_beats_its_start_and_keeps_the_background(blind):
    scene, start, (stems, dry) = blind
    assert stems.dtype == dry.dtype == np.float32
    assert image_sdr(scene.images, stems).mean() > image_sdr(scene.images, start).mean() + 0.3
    np.testing.assert_allclose(stems.sum(axis=0), start.sum(axis=0), atol=1e-5)


def test_blind_dry_source_loses_the_room_and_keeps_time_sign_and_level():
    rng = np.random.default_rng(0)
    source, filters = talker(rng, 5, RATE, 120), room_filters(rng, 1, 2, RATE, t60=0.4)
    filters[:, 100:] *= 3
    image = fftconvolve(source[None, :, None], filters, axes=1)[:, : len(source)].astype(np.float32)
    stems, dry = refine(image[0], RATE, image)
    np.testing.assert_allclose(stems, image, atol=1e-6)
    assert likeness(dry[0], source) > likeness(image[0, :, 0], source) + 0.05
    assert np.argmax(fftconvolve(dry[0], image[0, ::-1, 0])) == len(source) - 1
    assert 0.3 < dry.std() / image.std() < 1


@pytest.mark.parametrize("gain", [1e-6, 1e4])
def test_blind_results_scale_with_the_input(blind, gain):
    scene, start, _ = blind
    mixture, start = scene.mixture[:RATE], start[:, :RATE]
    scaled = refine(mixture * gain, RATE, start * gain)
    for expected, result in zip(refine(mixture, RATE, start), scaled, strict=True):
        assert image_sdr(expected, result / gain).min() > 30


def test_blind_leaves_stems_alone_where_they_do_not_overlap(scene):
    turns = scene.images * (np.arange(2 * RATE) // 5500 == np.arange(3)[:, None])[..., None]
    assert image_sdr(turns, refine(turns.sum(axis=0), RATE, turns)[0]).min() > 20


@pytest.mark.parametrize("frames", [1, 300, 4000])
def test_blind_with_short_clips_a_silent_stem_and_dead_or_copied_channels(scene, frames):
    start = scene.images[:, 2000 : 2000 + frames, [0, 1, 0, 0]] * np.float32([1, 1, 0, 1])
    start[1] = 0
    stems, dry = refine(start.sum(axis=0), RATE, start)
    assert np.isfinite(dry).all()
    assert not (stems[1].any() or dry[1].any() or stems[..., 2].any())
    np.testing.assert_allclose(stems[..., 3], stems[..., 0], atol=1e-3)
    np.testing.assert_allclose(stems.sum(axis=0), start.sum(axis=0), atol=1e-5)


def test_blind_silence_gives_silence(scene):
    assert not any(each.any() for each in refine(0 * scene.mixture, RATE, 0 * scene.images))


@pytest.mark.parametrize("rate", [11025, 44100])
def test_blind_at_other_rates(rate):
    scene = known_scene(sources=2, seconds=0.3, rate=rate)
    start = 0.7 * scene.images + 0.3 * scene.images[::-1]
    stems, _ = refine(scene.mixture, rate, start)
    assert image_sdr(scene.images, stems).mean() > image_sdr(scene.images, start).mean() - 0.1


@pytest.mark.parametrize(("treble", "top_hz"), [(0.01, 8000), (1, 16000)])
def test_blind_refines_the_band_of_speech_and_one_more_octave_if_that_is_loud(treble, top_hz):
    low = np.stack([soxr.resample(image, 1, 6) for image in known_scene(sources=2, seconds=1).images])
    images = (
        low + np.float32(treble) * low[:, ::-1] * np.cos(np.arange(6 * RATE) * np.pi / 2, dtype=np.float32)[:, None]
    )
    start = 0.8 * images + 0.2 * images[::-1]
    stems, dry = refine(images.sum(axis=0), 6 * RATE, start)
    change = np.square(np.abs(np.fft.rfft((stems - start) * np.hanning(6 * RATE)[:, None], axis=1))).sum(axis=(0, 2))
    assert change[top_hz:].sum() < 1e-4 * change[top_hz - 8000 : top_hz].sum()
    np.testing.assert_allclose(stems.sum(axis=0), start.sum(axis=0), atol=1e-5)
    heard, given = (np.abs(np.fft.rfft(each))[:, 11000:13000].sum() for each in (dry, start[..., 0]))
    assert 0.3 < heard / given < 3


def test_the_public_function_gives_dry_sources_and_stems_that_add_up(scene):
    result = rtbss.separate(scene.mixture, RATE, method="mdct", filters=scene.filters)
    assert image_sdr(scene.dry, result.dry).min() > 8
    np.testing.assert_allclose(result.stems.sum(axis=0) + result.background, scene.mixture, atol=1e-6)


@pytest.mark.parametrize("rate", [RATE, 22050])
def test_filters_with_the_wrong_faint_echoes_are_overruled_too(rate):
    scene = known_scene(sources=2, seconds=3, rate=rate, seed=2)
    moved = known_scene(sources=2, seconds=0.1, rate=rate, seed=3).filters
    stems, dry = separate_known(scene.mixture, rate, moved)
    blind = rtbss.separate(scene.mixture, rate, 2).stems
    for image, stem, least in zip(scene.images, stems, image_sdr(scene.images, blind), strict=True):
        assert image_sdr(image[None], stem[None]) > least
    assert image_sdr(scene.dry, dry).min() > 3
