import threading

import numpy as np
import pytest
import soxr

import rtbss
from rtbss.methods.mdct import Mdct
from rtbss.scoring import image_sdr
from rtbss.streaming import mdct_blind
from rtbss.streaming.engine import EngineSettings
from rtbss.streaming.mdct import MdctEngine
from tests.mdct_scenes import known_scene
from tests.rooms import room

RATE = 8000


@pytest.fixture(scope="module")
def scene():
    return known_scene(seconds=2)


def stream(mixture, rate=RATE, block=None, **settings):
    """The stems, in time with `mixture`."""
    with rtbss.Separator(rate, mixture.shape[1], **{"method": "mdct"} | settings) as separator:
        blocks = np.split(mixture, range(block, len(mixture), block)) if block else [mixture]
        results = [*map(separator.process, blocks), separator.flush()]
    return np.concatenate([each.stems for each in results], axis=1)[:, separator.latency :]


@pytest.fixture(scope="module")
def streamed(scene):
    return stream(scene.mixture, filters=scene.filters)


def test_known_filters_come_within_3_db_of_offline(scene, streamed):
    offline = rtbss.separate(scene.mixture, RATE, method="mdct", filters=scene.filters).stems
    assert image_sdr(scene.images, streamed).mean() > image_sdr(scene.images, offline).mean() - 3


@pytest.mark.parametrize(("seed", "least", "least_offline"), [(0, 14, 17), (1, 16, 21.5)])
def test_known_filters_separate_with_close_microphones_in_a_live_room(seed, least, least_offline):
    live = room(seed, rate=RATE, t60=0.5, width=0.08)
    offline = rtbss.separate(live.mixture, RATE, method="mdct", filters=live.filters).stems
    assert image_sdr(live.images, offline).mean() > least_offline
    assert image_sdr(live.images, stream(live.mixture, filters=live.filters)).mean() > least


def test_output_is_causal_repeatable_and_free_of_the_block_size(scene, streamed):
    settled = RATE - 256 * RATE // 1000
    early = stream(scene.mixture[:RATE], block=333, filters=scene.filters)
    np.testing.assert_array_equal(early[:, :settled], streamed[:, :settled])


@pytest.mark.parametrize("gain", [1e-6, 1e4])
def test_results_scale_with_the_input(scene, streamed, gain):
    assert image_sdr(streamed, stream(scene.mixture * gain, filters=scene.filters) / gain).min() > 25


@pytest.mark.parametrize(("rate", "latency_ms"), [(11025, 80), (44100, 131.5), (192000, None), (8000, 1000)])
def test_the_stated_latency_is_the_real_one(rate, latency_ms):
    scene = known_scene(sources=2, seconds=0.25, rate=rate)
    settings = {"filters": scene.filters, "latency_ms": latency_ms}
    assert rtbss.Separator(rate, 2, method="mdct", **settings).latency == int((latency_ms or 256) * rate / 1000)
    assert image_sdr(scene.images, stream(scene.mixture, rate, **settings)).min() > 7


@pytest.mark.parametrize("latency_ms", [16, 79, 1001, np.nan])
def test_a_latency_that_cannot_be_met_is_refused(latency_ms):
    with pytest.raises(rtbss.InputError, match="from 80 to 1000 ms"):
        rtbss.Separator(RATE, 2, method="mdct", latency_ms=latency_ms)


def test_known_filters_have_no_profile(scene):
    with pytest.raises(rtbss.InputError, match="filter files are the profile"):
        rtbss.Separator(RATE, 2, method="mdct", filters=scene.filters).profile()


def test_silence_and_a_bang_do_not_poison_the_stream(scene, streamed):
    before = np.zeros((4 * RATE + 768, 2), np.float32)
    before[RATE // 2 : RATE // 2 + 50] = [1e11, -1e9]
    stems = stream(np.concatenate([before, scene.mixture]), filters=scene.filters)
    assert np.isfinite(stems).all()
    assert not stems[:, : RATE // 5].any()
    assert image_sdr(scene.images, stems[:, len(before) :]).mean() > image_sdr(scene.images, streamed).mean() - 1.5


def test_an_offset_and_uneven_gains_cost_nothing(scene, streamed):
    gains = np.float32([1, 0.1])
    stems = stream((scene.mixture + np.float32([0.1, -0.05])) * gains, filters=scene.filters * gains) / gains
    middle = slice(RATE // 2, -RATE // 2)  # the offset begins and ends with a real thump
    awkward, clean = (image_sdr(scene.images[:, middle], each[:, middle]).mean() for each in (stems, streamed))
    assert awkward > clean - 1


def test_a_dead_microphone_is_left_out(scene, streamed):
    filters = np.concatenate([scene.filters, known_scene(seed=1, seconds=0.1).filters[..., :1]], axis=2)
    stems = stream(np.pad(scene.mixture, ((0, 0), (0, 1))), filters=filters)
    assert not stems[..., 2].any()
    assert image_sdr(streamed, stems[..., :2]).min() > 25


def test_only_the_source_that_sounds_is_active(scene):
    separator = rtbss.Separator(RATE, 2, method="mdct", filters=scene.filters)
    separator.process(scene.images[1, :RATE])
    assert separator.process(scene.images[1, RATE:]).active.tolist() == [False, True, False]


class LeakyGuide:
    """An engine that knows the images, and leaks each into the others. Its last stem is idle."""

    frozen = False

    def __init__(self, images, settings):
        self.hop = self.delay = int(settings.latency_ms * settings.sample_rate / 2000) - 7
        leaky = 0.7 * images + 0.3 * images[::-1]
        self.stems, self.done = np.pad(leaky, ((0, 1), (self.delay, RATE), (0, 0))), 0

    def step(self, audio, stems, active):
        stems[:], active[:-1] = self.stems[:, self.done :][:, : self.hop], True
        self.done += self.hop

    def relearn(self):
        pass

    def close(self):
        pass


def guided(scene, realtime=False, latency_ms=256, between=lambda engine, second: None, rate=RATE):
    """The engine's stems and its guide's, both in time with the scene."""
    guides = []

    def front_end(settings):
        guides.append(LeakyGuide(scene.images, settings))
        return guides[0]

    engine = MdctEngine(EngineSettings(Mdct(rate), 2, 3, latency_ms, realtime), front_end)
    frames = len(scene.mixture) // engine.hop * engine.hop
    stems = np.zeros((3, frames, 2), np.float32)
    for start in range(0, frames, engine.hop):
        between(engine, start / rate)
        engine.step(scene.mixture[start:][: engine.hop], stems[:, start:][:, : engine.hop], np.zeros(3, bool))
    engine.close()
    return stems[:, engine.delay :], guides[0].stems[:, guides[0].delay :][:, : frames - engine.delay]


@pytest.fixture
def duet(monkeypatch):
    """Two talkers, and a learner whose first lesson is due at 2.5 s."""
    for name, seconds in {"SETTLING_SECONDS": 0, "LEAST_SPEECH_SECONDS": 1, "PERIOD_SECONDS": 2}.items():
        monkeypatch.setattr(mdct_blind, name, seconds)
    return known_scene(sources=2, seconds=4)


@pytest.mark.parametrize("latency_ms", [80, 200, 1000])
def test_a_frozen_blind_stream_is_its_guide(duet, latency_ms):
    stems, guide = guided(duet, latency_ms=latency_ms, between=lambda engine, _: setattr(engine, "frozen", True))
    np.testing.assert_allclose(stems, guide, atol=1e-7)


@pytest.mark.parametrize("rate", [RATE, 44100])
def test_a_blind_stream_corrects_its_guide_until_it_relearns(duet, rate):
    images = np.stack([soxr.resample(image, RATE, rate) for image in duet.images])
    duet = duet._replace(mixture=images.sum(axis=0), images=images)
    stems, guide = guided(duet, between=lambda engine, second: second > 3.5 and engine.relearn(), rate=rate)
    learned = slice(round(2.5 * rate), round(3.2 * rate))
    ours, theirs = (image_sdr(duet.images[:, learned], each[:, learned]).mean() for each in (stems, guide))
    assert ours > theirs + 0.1
    assert not stems[2].any()
    np.testing.assert_allclose(stems.sum(axis=0), guide.sum(axis=0), atol=1e-5)
    np.testing.assert_allclose(stems[:, 7 * rate // 2 :], guide[:, 7 * rate // 2 :], atol=1e-7)


def test_real_time_never_waits_for_the_learner(duet, monkeypatch):
    started, release = threading.Event(), threading.Event()
    monkeypatch.setattr(mdct_blind, "_learn", lambda *_: (started.set(), release.wait(60)))
    stems, guide = guided(duet, realtime=True)
    release.set()
    assert started.is_set()
    np.testing.assert_allclose(stems, guide, atol=1e-7)


def test_the_learners_error_reaches_the_caller(duet, monkeypatch):
    monkeypatch.setattr(mdct_blind, "_learn", lambda *_: 1 / 0)
    with pytest.warns(RuntimeWarning, match="ZeroDivisionError"):
        stems, guide = guided(duet)
    np.testing.assert_allclose(stems, guide, atol=1e-7)


def test_a_blind_stream_beats_the_default_method():
    scene = known_scene(seconds=12, seed=1)
    ours, default = (
        image_sdr(scene.images[:, 9 * RATE :], stream(scene.mixture, sources=3, **settings)[:, 9 * RATE :]).mean()
        for settings in ({}, {"method": "wiener", "latency_ms": 128})
    )
    assert ours > default


def test_filters_that_do_not_fit_are_noticed_and_set_aside_until_they_fit_again():
    there, here = (room(0, seconds=17, sources=2, rate=RATE, moved=moved) for moved in (0, 0.07))
    images = np.concatenate([here.images[:, : 10 * RATE], there.images[:, 10 * RATE :]], axis=1)
    with rtbss.Separator(RATE, 2, method="mdct", filters=there.filters) as separator:
        parts = [separator.process(second) for second in np.split(images.sum(axis=0), 17)]
    stems = np.concatenate([part.stems for part in parts], axis=1)[:, separator.latency :]

    def score(start, end):
        during = slice(round(start * RATE), round(end * RATE))
        return np.mean(
            [image_sdr(image[None, during], stem[None, during]) for image, stem in zip(images, stems, strict=True)]
        )

    assert not parts[2].notices
    assert "did not fit" in parts[4].notices[0]
    assert score(5, 10) > score(1, 4) + 3
    fitting = stream(there.mixture[13 * RATE :], filters=there.filters)
    assert image_sdr(fitting[:, -6000:-2048], stems[:, -6000 + 2048 :]).min() > 20


def test_filters_that_do_not_fit_are_set_aside_at_a_high_rate_too():
    rate = 24000
    there, here = (room(0, seconds=6, sources=2, rate=rate, moved=moved) for moved in (0, 0.07))
    stems = stream(here.mixture, rate, filters=there.filters)
    before, after = (image_sdr(here.images[:, k * rate :][:, :rate], stems[:, k * rate :][:, :rate]) for k in (2, 5))
    assert after.mean() > before.mean() + 3


def test_filters_that_fit_are_left_alone():
    fitting = room(0, seconds=5, rate=RATE)
    assert not rtbss.Separator(RATE, 2, method="mdct", filters=fitting.filters).process(fitting.mixture).notices
