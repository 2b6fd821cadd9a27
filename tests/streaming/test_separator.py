import threading
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rtbss
from rtbss.scoring import image_sdr
from rtbss.streaming.handover import HandOver
from tools.synthetic import scene

RATE = 16000
methods = pytest.mark.parametrize("method", ["wiener", "mask"])


def run(separator, audio, block=1000):
    """The stems and the background, in step with `audio`."""
    parts = [separator.process(audio[start : start + block]) for start in range(0, len(audio), block)]
    parts.append(separator.flush())
    joined = np.concatenate([np.concatenate([part.stems, part.background[None]]) for part in parts], axis=1)
    return joined[:-1, separator.latency :], joined[-1, separator.latency :]


def late_score(images, stems, rate=RATE, start=4):
    return image_sdr(images[:, start * rate :], stems[:, start * rate :]).mean()


@pytest.fixture(scope="module")
def images():
    return scene(3, 2, seconds=8)


@pytest.fixture(scope="module")
def reference(images):
    return run(rtbss.Separator(RATE, 2), images.sum(axis=0))[0]


def test_talkers_are_found_and_the_spare_stem_stays_silent(images, reference):
    assert late_score(images, reference) > 7
    assert reference.any(axis=(1, 2)).tolist() == [True, True, True, False]


@methods
@pytest.mark.parametrize(
    ("rate", "channels", "latency_ms"), [(8000, 2, 4), (16000, 8, 16), (44100, 3, 32), (16000, 2, 128), (192000, 2, 16)]
)
def test_any_rate_and_latency_separates_and_adds_up(method, rate, channels, latency_ms):
    images = scene(2, channels, seconds=4, rate=rate)
    separator = rtbss.Separator(rate, channels, 2, latency_ms=latency_ms, method=method)
    stems, background = run(separator, images.sum(axis=0))
    assert 0.97 * latency_ms <= 1000 * separator.latency / rate <= latency_ms
    assert late_score(images, stems, rate, start=2) > (3 if (method, rate) == ("mask", 192000) else 5)
    np.testing.assert_allclose(stems.sum(axis=0) + background, images.sum(axis=0), atol=1e-6)


@settings(max_examples=4, deadline=None, derandomize=True)
@given(block=st.integers(30, 9000), seconds=st.floats(1.5, 3))
def test_output_is_causal_and_free_of_the_block_size(images, reference, block, seconds):
    separator, end = rtbss.Separator(RATE, 2), round(seconds * RATE)
    stems, _ = run(separator, images.sum(axis=0)[:end], block)
    assert stems.any()
    np.testing.assert_array_equal(stems[:, : end - separator.latency], reference[:, : end - separator.latency])


@pytest.mark.parametrize("gain", [1e-6, 1e4])
def test_results_scale_with_the_input(images, reference, gain):
    stems, _ = run(rtbss.Separator(RATE, 2), np.float32(gain) * images.sum(axis=0)[: 4 * RATE])
    assert np.linalg.norm((stems / gain - reference[:, : 4 * RATE])[:, :-256]) < 0.01 * np.linalg.norm(stems / gain)


@methods
@pytest.mark.parametrize("level", [0, 0.1])
def test_silence_and_noise_stay_in_the_background(method, level):
    audio = level * np.random.default_rng(0).standard_normal((3 * RATE, 2))
    stems, background = run(rtbss.Separator(RATE, 2, method=method), audio)
    assert not stems.any()
    np.testing.assert_array_equal(background, audio)


def test_a_talker_returns_to_the_same_stem_and_is_silent_meanwhile():
    images = scene(2, 2, seconds=22)
    images[0, 5 * RATE : 17 * RATE] = 0
    separator = rtbss.Separator(RATE, 2)
    parts = [separator.process(second) for second in np.split(images.sum(axis=0), 22)]
    stems = np.concatenate([part.stems for part in parts], axis=1)[:, separator.latency :]
    own = np.argmax([np.vdot(stem[: 5 * RATE], images[0, : 5 * RATE]) for stem in stems])
    assert image_sdr(images[:1, 17 * RATE : 21 * RATE], stems[[own], 17 * RATE : 21 * RATE])[0] > 8
    assert np.sum(stems[own, 7 * RATE : 17 * RATE] ** 2) < 0.01 * np.sum(images[1, 7 * RATE : 17 * RATE] ** 2)
    assert np.median([part.active.sum() for part in parts[7:16]]) == 1
    assert parts[-1].active.sum() == 2


@pytest.mark.parametrize("sources", [None, 2])
def test_a_talker_who_moves_keeps_the_stem(sources):
    here, there = scene(2, 2, seconds=18), scene(2, 2, seconds=18)
    there[1, :, 1] = np.roll(there[1, :, 1], -6)
    images = np.concatenate([here[:, : 8 * RATE], there[:, 8 * RATE :]], axis=1)
    stems, _ = run(rtbss.Separator(RATE, 2, sources), images.sum(axis=0))
    steady = np.r_[3 * RATE : 8 * RATE, 13 * RATE : 18 * RATE]
    assert image_sdr(images[:, steady], stems[:, steady]).min() > 8


def test_people_who_take_turns_each_keep_their_own_stem():
    images, turns = scene(3, 2, seconds=24), np.repeat([0, 1, 0, 2, 1, 2, 0, 1], 3 * RATE)
    images *= (turns == np.arange(3)[:, None])[:, :, None]
    stems, _ = run(rtbss.Separator(RATE, 2), images.sum(axis=0))
    assert image_sdr(images, stems).min() > 7


@pytest.mark.parametrize("burst", [np.nan, np.inf, 1e30, 0.0, "clipping"])
def test_a_burst_does_not_poison_the_stream(images, reference, burst):
    mix = images.sum(axis=0)
    mix[3 * RATE : 4 * RATE] = np.sign(np.sin(np.arange(RATE) / 9))[:, None] if burst == "clipping" else burst
    separator = rtbss.Separator(RATE, 2)
    stems, background = run(separator, mix)
    assert np.isfinite(background).all()
    assert late_score(images, stems, start=5) > late_score(images, reference, start=5) - 1
    assert separator.bad_samples == (0 if burst in (0.0, "clipping") else 2 * RATE)


def test_an_offset_and_dead_copied_or_quiet_channels_do_no_harm(images, reference):
    mix = images.sum(axis=0)
    stems, _ = run(rtbss.Separator(RATE, 4), np.column_stack([0 * mix[:, 0], mix * [1, 0.1], mix[:, 0]]) + 0.2)
    assert late_score(images, stems[..., 1:3] * [1, 10]) > late_score(images, reference) - 0.5


def test_a_realtime_stream_never_waits_for_the_learner_and_reports_its_error(images, monkeypatch):
    release = threading.Event()

    def stuck(*_):
        release.wait()
        raise MemoryError("from the learner")

    start = HandOver.start
    monkeypatch.setattr(HandOver, "start", lambda hand_over, hop, _: start(hand_over, hop, stuck))
    separator = rtbss.Separator(RATE, 2, realtime=True)
    assert len(separator.process(images.sum(axis=0)).background) == images.shape[1]
    release.set()
    separator.frozen = True
    while not separator.learning.failures:
        separator.process(images[0, : separator.hop])
    assert separator.learning.fault == "MemoryError: from the learner"


def test_freezing_stops_learning_and_relearn_forgets(images):
    mix, separator = images.sum(axis=0)[: 3 * RATE], rtbss.Separator(RATE, 2, frozen=True)
    assert not separator.process(mix).stems.any()
    separator.frozen = False
    assert separator.process(mix).stems.any()
    separator.frozen = True
    separator.relearn()
    assert not separator.process(mix).stems[:, 2 * separator.latency :].any()
    assert not separator.profile().sources


def test_a_closed_stream_says_so_and_keeps_its_profile(images):
    with rtbss.Separator(RATE, 2) as separator:
        separator.process(images.sum(axis=0)[: 2 * RATE])
    with pytest.raises(rtbss.InputError, match="closed"):
        separator.process(images[0, :1])
    assert separator.profile().sources


def test_lessons_are_rare_in_steady_noise_and_still_find_the_first_word(images, monkeypatch):
    lessons, start = [], HandOver.start
    monkeypatch.setattr(HandOver, "start", lambda *arguments: (lessons.append(arguments[1]), start(*arguments)))
    audio = 1e-2 * images.std() * np.random.default_rng(0).standard_normal((16 * RATE, 2), np.float32)
    audio[15 * RATE :] += images[0, :RATE]
    separator = rtbss.Separator(RATE, 2)
    stems, _ = run(separator, audio)
    assert sum(5 < hop * separator.hop / RATE < 15 for hop in lessons) < 10
    assert image_sdr(images[:1, :RATE], stems[:, 15 * RATE :])[0] > 3


def test_memory_stays_fixed():
    mix, separator = scene(2, 2, seconds=10, rate=8000).sum(axis=0), rtbss.Separator(8000, 2, latency_ms=64)
    separator.warm_up()
    tracemalloc.start()
    held = []
    for _ in range(6):
        separator.frozen = False
        separator.process(mix)
        separator.frozen = True
        separator.process(mix[:4000])  # lets the learner finish
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] < held[0] + 100_000


@pytest.mark.parametrize(
    ("options", "block", "cause"),
    [
        ({"channels": 1}, None, "mono"),
        ({"latency_ms": 3}, None, "latency"),
        ({"latency_ms": 129}, None, "latency"),
        ({"latency_ms": float("nan")}, None, "latency"),
        ({"max_sources": 9}, None, "max_sources"),
        ({"profile": "room.npz"}, None, "Profile.load"),
        ({}, np.zeros((2, 100)), "transposed"),
        ({}, np.zeros((100, 3)), "2 channels"),
        ({}, np.zeros(100), "mono"),
    ],
)
def test_bad_input_is_refused_with_its_cause(options, block, cause):
    with pytest.raises(ValueError, match=cause):
        rtbss.Separator(**{"sample_rate": RATE, "channels": 2} | options).process(block)
