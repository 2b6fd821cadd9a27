from contextlib import ExitStack, closing

import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from rtbss.signal.alignment.clock import Clock
from rtbss.signal.alignment.drift import fit_drift
from rtbss.signal.alignment.guide import GUIDE_RATE
from rtbss.signal.alignment.lags import Lags
from rtbss.signal.alignment.links import link
from rtbss.signal.alignment.retiming import Retimer
from rtbss.signal.alignment.search import find_anchors
from rtbss.storage.spool import Spool
from tests.conversations import conversation
from tests.recordings import snr
from tools.recorders import Recorder

RATE = GUIDE_RATE


@pytest.fixture(scope="module")
def talk():
    return conversation(1, "each", 2, 60, RATE)


def clock_between(first, second, rate=RATE):
    with ExitStack() as stack:
        guides = [stack.enter_context(closing(Spool(1))) for _ in range(2)]
        guides[0].append(first[:, None])
        guides[1].append(soxr.resample(second, rate, RATE)[:, None])
        anchors = find_anchors(*guides, [0.0])
        return link(*guides, anchors, [0.0]) if anchors else None


def errors(clock, recorder, start, end):
    own = np.arange(start, end, 0.5)
    return clock(recorder.scene_time(own)) - own


@pytest.mark.parametrize(
    "recorder",
    [
        Recorder(3, 70),
        Recorder(0, -200, seconds=60),
        Recorder(0.5, seconds=60),
        Recorder(-200, 200, rate=11025),
        Recorder(25, 30, seconds=300),
        Recorder(2, 100, wander_ppm=100),
    ],
    ids=["late", "drifts", "late and as long", "minutes early", "runs on", "uneven"],
)
def test_a_clock_is_found_and_turns_are_not_taken_for_drift(talk, recorder):
    clock = clock_between(talk.mix[:, 0], recorder.record(talk.mix[:, 1], RATE), recorder.rate or RATE)
    error = errors(clock, recorder, max(0, -recorder.late) + 2, 57 - recorder.late)
    assert abs(error.mean()) < 0.01
    assert error.std() < (0.5 if recorder.wander_ppm else 0.2) / RATE


@pytest.mark.parametrize("dropped", [0.012, 0.3, 6.0, -0.02])
def test_a_dropout_or_a_pause_is_followed(talk, dropped):
    recorder = Recorder(1, 50, dropout=(28, dropped), seconds=52)
    clock = clock_between(talk.mix[:, 0], recorder.record(talk.mix[:, 1], RATE))
    before, after = errors(clock, recorder, 1, 26), errors(clock, recorder, 30, 51)
    assert len(clock.skips()) == 1
    assert np.ptp(np.r_[before, after]) < 0.001


@pytest.mark.parametrize("ppm", [0.7, 90])
def test_hours_with_a_long_silence_get_one_smooth_clock(ppm):
    rng, times = np.random.default_rng(0), np.r_[0:800:1.024, 4000:4800:1.024]
    paths = rng.uniform(-0.01, 0.01, 3)[rng.integers(0, 3, len(times) // 8 + 1).repeat(8)[: len(times)]]
    lags = 1e-6 * ppm * times + paths + 3e-5 * rng.standard_normal(len(times))
    drift = fit_drift(Lags(times, lags, np.full(len(times), 9.0)))
    assert drift.steadiness < 0.6
    assert np.std(drift.clock(times) - times * (1 + 1e-6 * ppm)) < 2e-4


def test_one_recorders_tracks_get_no_shift_even_if_someone_walks(talk):
    for mix in (talk.mix, conversation(2, "each", 2, 24, RATE, walk=1.0).mix):
        clock = clock_between(mix[:, 0], mix[:, 1])
        assert (clock.steady, clock(0.0)) == (True, 0)


def test_faint_bleed_under_the_noise_and_of_either_polarity_is_enough(talk):
    own, bleed = talk.images[[0, 1], :, [0, 1]], talk.images[[1, 0], :, [0, 1]]
    faint = own + bleed * 10 ** (-35 / 20) * own.std() / bleed.std()
    faint += 10 ** (-35 / 20) * own.std() * np.random.default_rng(0).standard_normal(own.shape)
    recorder = Recorder(7, -120)
    error = errors(clock_between(faint[0], -0.05 * recorder.record(faint[1], RATE)), recorder, 2, 50)
    assert abs(error.mean()) < 0.02
    assert error.std() < 0.5 / RATE


def test_a_loud_buzz_in_both_tracks_neither_misleads_nor_links_them(talk):
    buzzing = (
        talk.mix + 0.5 * talk.mix.std() * np.sign(np.sin(np.arange(60 * RATE) * 100 * np.pi / RATE + 0.01))[:, None]
    )
    recorder = Recorder(3, 70)
    assert (
        np.abs(errors(clock_between(buzzing[:, 0], recorder.record(buzzing[:, 1], RATE)), recorder, 1, 55)).max() < 0.01
    )
    assert clock_between(*np.split(buzzing[:, 0], [25 * RATE])) is None


def test_the_echo_of_a_call_does_not_shift_its_feed(talk):
    host, caller = talk.images[0, :, 0], talk.images[1, :, 1]
    clock = clock_between(host + 0.2 * np.roll(caller, 20), caller + 0.1 * np.roll(host, 3000))
    assert (clock.steady, clock(0.0)) == (True, 0)


def test_tracks_that_share_no_sound_have_no_clock(talk):
    assert clock_between(talk.images[0, :, 0], talk.images[1, :, 1]) is None
    assert clock_between(*np.split(talk.mix[:, 0], 2)) is None


@settings(max_examples=20, derandomize=True, deadline=None)
@given(
    lead=st.floats(-0.5, 0.5),
    drift=st.sampled_from([0, 2e-4, -4e-4]),
    rate=st.sampled_from([8000, 11025, 48000]),
    pieces=st.integers(1, 40),
)
def test_retiming_reads_a_tone_at_the_clocks_time_however_it_is_cut(lead, drift, rate, pieces):
    def tone(seconds):
        return np.sin(2 * np.pi * 3000 * seconds)[:, None] * [1, -0.5]

    clock = Clock.through(np.array([0, 1]), lead + np.array([0, 1 + drift])) if drift else Clock.ahead_by(lead)
    blocks = np.array_split(tone(np.arange(2 * RATE) / RATE), pieces)
    out = np.concatenate(list(Retimer(clock, RATE, rate, 2, 2 * rate).all_of(blocks)))
    shown = clock(np.arange(2 * rate) / rate)
    inside, outside = np.abs(shown - 1) < 0.95, np.abs(shown - 1) > 1.05
    assert len(out) == 2 * rate
    assert snr(tone(shown[inside]), out[inside]) > 55
    assert not out[outside].any()


def test_clocks_compose_and_invert():
    drifting = Clock.through(np.array([0.0, 10, 20]), np.array([3, 13.001, 23.003]))
    skipping = Clock.skipping(np.array([8.0, 15]), np.array([1, 1.5, 0.5]))
    both, times = drifting.then(skipping), np.array([-50, 0, 4, 7, 18, 4000])
    np.testing.assert_allclose(both(times), skipping(drifting(times)), atol=1e-8)
    np.testing.assert_allclose(both.inverse(both(times)), times, atol=1e-8)
    np.testing.assert_allclose(both.skips()[:, 1], [0.5, -1], atol=1e-3)
