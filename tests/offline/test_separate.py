import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

import rtbss
from rtbss.scoring import image_sdr
from tools.synthetic import scene, talker

RATE = 16000
methods = pytest.mark.parametrize("method", ["wiener", "mask"])


@pytest.fixture(scope="module")
def images():
    return scene(sources=3, channels=2)


def score(images, audio=None, rate=RATE, **options):
    return image_sdr(
        images, rtbss.separate(images.sum(axis=0) if audio is None else audio, rate, **options).stems
    ).mean()


def dry_talkers(count):
    return np.stack([talker(np.random.default_rng(k), 6, RATE, 110 + 40 * k) for k in range(count)])


@pytest.mark.parametrize(("method", "least"), [("wiener", 8.5), ("mask", 7)])
def test_three_talkers_come_apart_on_two_microphones(images, method, least):
    assert score(images, method=method) > least


@pytest.mark.parametrize(("sources", "channels"), [(2, 2), (3, 3), (2, 8), (2, 16)])
def test_enough_microphones_separate_far_better_than_masks(sources, channels):
    images = scene(sources, channels, seconds=5)
    assert score(images) > max(15, score(images, method="mask") + 3)


@methods
@pytest.mark.parametrize(("sources", "channels"), [(1, 2), (2, 2), (3, 4), (4, 4), (5, 4)])
def test_sources_are_counted(method, sources, channels):
    mix = scene(sources, channels, seconds=8, seed=1).sum(axis=0)
    mix += 0.03 * mix.std() * np.random.default_rng(0).standard_normal(mix.shape, np.float32)
    assert len(rtbss.separate(mix, RATE, method=method).stems) == sources


@pytest.mark.parametrize("channels", [2, 3])
def test_a_panned_mix_is_counted_and_separated(channels):
    gains = np.array([[1, 0.2, 0.5], [0.7, 0.7, -0.3], [0.1, 1, 0.8]])[:, :channels]
    images = dry_talkers(3)[:, :, None] * gains[:, None]
    assert score(images) > (9 if channels == 2 else 13)


def test_pure_delays_are_not_taken_for_panning():
    dry = dry_talkers(3)
    images = np.stack(
        [np.stack([one, np.roll(one, delay)], axis=1) for one, delay in zip(dry, (-4, 0, 3), strict=True)]
    )
    assert score(images) > 8


def test_noise_goes_to_the_background():
    images = scene(1, 2)
    noise = 0.3 * images.std() * np.random.default_rng(0).standard_normal(images.shape[1:])
    result = rtbss.separate(images.sum(axis=0) + noise, RATE)
    assert len(result.stems) == 1
    assert image_sdr(noise[None], result.background[None])[0] > 2


@methods
@pytest.mark.parametrize("level", [0, 0.1])
def test_silence_and_plain_noise_give_no_stems(method, level):
    audio = level * np.random.default_rng(0).standard_normal((3 * RATE, 2))
    result = rtbss.separate(audio, RATE, method=method)
    assert result.stems.shape == (0, *audio.shape)
    np.testing.assert_array_equal(result.background, audio)


def test_steady_noise_and_hum_from_one_side_give_no_stems():
    noise = np.random.default_rng(0).standard_normal((6 * RATE, 2))
    hum = np.sin(2 * np.pi * 50 / RATE * np.arange(len(noise)))[:, None] * [1, 0.5] + 0.01 * noise
    assert [len(rtbss.separate(audio, RATE).stems) for audio in (noise @ [[1, 0.8], [0.2, 0.5]], hum)] == [0, 0]


@methods
def test_silence_with_the_count_given_is_silent_stems(method):
    result = rtbss.separate(np.zeros((RATE, 2)), RATE, 2, method)
    assert result.stems.shape == (2, RATE, 2)
    assert not result.stems.any()


@methods
def test_nothing_but_clicks_leaves_a_profile_that_opens(method, tmp_path):
    audio = np.zeros((5 * RATE, 2))
    audio[100, 0] = audio[3 * RATE, 1] = 1  # taken for wild samples, so that all that is fitted is zero
    rtbss.separate(audio, RATE, 2, method).profile.save(tmp_path / "clicks.profile")
    assert len(rtbss.Profile.load(tmp_path / "clicks.profile").sources) == 2


@methods
@pytest.mark.parametrize("gain", [1e-6, 1e4])
def test_results_scale_with_the_input(images, method, gain):
    mix = images.sum(axis=0)
    plain, scaled = (rtbss.separate(np.float32(g) * mix, RATE, method=method).stems for g in (1, gain))
    assert np.linalg.norm(scaled / gain - plain) < 5e-3 * np.linalg.norm(plain)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    frames=st.integers(17, 9000),
    channels=st.integers(2, 5),
    rate=st.sampled_from([8000, 16000, 44100, 192000]),
    sources=st.sampled_from([None, 1, 3, 8]),
    method=st.sampled_from(["wiener", "mask"]),
    peakiness=st.sampled_from([1, 9]),
)
def test_stems_and_background_add_up_to_any_input(frames, channels, rate, sources, method, peakiness):
    audio = np.random.default_rng(frames).standard_normal((frames, channels)) ** peakiness
    audio[:channels] += audio.max() * np.eye(channels)  # so that no channel counts as dead
    result = rtbss.separate(audio, rate, sources, method)
    assert len(result.stems) == (sources or len(result.stems))
    assert np.abs(result.stems).max(initial=0) < 10 * np.abs(audio).max()
    np.testing.assert_allclose(result.stems.sum(axis=0) + result.background, audio, atol=1e-12 * np.abs(audio).max())


def test_stems_are_in_order_of_direction_on_any_number_of_cores(images):
    one, several = (rtbss.separate(images.sum(axis=0), RATE, threads=threads).stems for threads in (1, 3))
    np.testing.assert_array_equal(one, several)
    assert np.argmax(np.einsum("afc,bfc->ab", one, images), axis=1).tolist() == [2, 1, 0]


@pytest.mark.parametrize("rate", [8000, 44100])
def test_other_rates_separate_as_well(rate):
    images = scene(3, 3)
    resampled = np.stack([soxr.resample(image, RATE, rate) for image in images])
    assert score(resampled, rate=rate) > score(images) - 1.5


def test_dead_and_copied_channels_do_no_harm(images):
    wide = np.concatenate([0 * images[..., :1], images, -0.5 * images[..., 1:]], axis=2)
    result = rtbss.separate(wide.sum(axis=0), RATE)
    np.testing.assert_allclose(result.stems[..., 1:3], rtbss.separate(images.sum(axis=0), RATE).stems, atol=1e-3)
    np.testing.assert_allclose(result.stems[..., 3], -0.5 * result.stems[..., 2], atol=1e-6)
    assert [notice.split(",")[0] for notice in result.notices] == [
        "channel 1 has no signal",
        "channel 4 is a copy of channel 3",
    ]


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda mix: mix[:, 0], {}, "mono"),
        (lambda mix: mix[:, :1], {}, "mono"),
        (lambda mix: mix[:, [0, 0]], {}, "identical"),
        (lambda mix: mix * [1, 0], {}, "only one channel"),
        (lambda mix: mix.T, {}, "transposed"),
        (lambda mix: np.where(np.arange(len(mix))[:, None] == RATE, np.nan, mix), {}, "NaN.*1.000 s"),
        (lambda mix: mix[:0], {}, "no audio"),
        (lambda mix: np.tile(mix, 9), {}, "channels must be"),
        (lambda mix: mix * 1j, {}, "real numbers"),
        (lambda mix: mix, {"sources": 9}, "number of sources"),
        (lambda mix: mix, {"sources": 1.5}, "number of sources"),
        (lambda mix: mix, {"method": "ica"}, "method must be"),
        (lambda mix: mix, {"sample_rate": 4000}, "sample rate"),
        (lambda mix: mix, {"filters": np.ones((2, 4, 2))}, "only by the mdct"),
        (lambda mix: mix, {"filters": np.ones((2, 4, 3)), "method": "mdct"}, "3 channels"),
    ],
)
def test_bad_input_is_refused_with_its_cause(images, change, options, cause):
    with pytest.raises(ValueError, match=cause):
        rtbss.separate(change(images.sum(axis=0)), **{"sample_rate": RATE} | options)
