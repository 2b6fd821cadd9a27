import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rtbss.result import Separation
from rtbss.signal import activity
from rtbss.signal.activity import ActivityMeter

RATE = 8000


def turns(spans, levels=None, seconds=12, leakage=0.03):
    """Stems of noise that sound in `spans`, and leak into one another."""
    rng = np.random.default_rng(0)
    own = np.zeros((len(spans), seconds * RATE, 2), np.float32)
    for stem, intervals, level in zip(own, spans, levels or [1] * len(spans), strict=True):
        for start, end in intervals:
            part = stem[round(start * RATE) : round(end * RATE)]
            part[:] = level * rng.standard_normal(part.shape)
    return own + leakage * (own.sum(axis=0) - own)


def result(stems, background=None):
    background = np.zeros(stems.shape[1:], np.float32) if background is None else background
    return Separation(stems, background, RATE, np.ones(len(stems), bool))


@pytest.mark.parametrize("scale", [1e-6, 1, 1e4])
def test_turns_and_overlaps_are_found_at_any_level(scale):
    spans = [[(1.0, 4.0), (9.0, 12.0)], [(3.0, 7.0)]]
    found = result(scale * turns(spans))
    assert found.activity == spans
    assert found.shares == pytest.approx([0.6, 0.4], abs=0.01)


def test_a_quiet_talker_under_a_loud_one_is_active():
    spans = [[(0.0, 6.0)], [(4.0, 9.0)]]
    assert result(turns(spans, [1, 0.1], leakage=0.01)).activity == spans


def test_a_rare_talker_is_not_active_through_the_leakage():
    assert result(turns([[(0, 60)], [(30, 31)]], seconds=60)).activity[1] == [(30, 31)]


def test_a_bang_does_not_hide_the_speech_and_short_pauses_do_not_split_it():
    stems = turns([[(1, 3), (3.3, 6)]])
    stems[0, 8 * RATE : 8 * RATE + 400] = 100
    assert result(stems).activity == [[(1, 6)]]


def test_silence_no_stems_and_no_frames():
    assert result(np.zeros((2, RATE, 2))).activity == [[], []]
    assert result(np.zeros((2, 0, 2))).shares.tolist() == [0, 0]
    assert result(np.zeros((0, RATE, 2))).activity == []


def test_the_background_has_its_share_but_a_dc_offset_has_none():
    stems = turns([[(0, 12)]])
    assert result(stems, stems[0, ::-1] + 5).shares == pytest.approx([0.5], abs=1e-3)


@pytest.mark.parametrize(("decibels", "microphone"), [(-6, 0), (2.5, 0), (3.5, 1)])
def test_another_microphone_must_beat_the_first_by_3_db(decibels, microphone):
    stems = turns([[(0, 12)]]) * [1, 10 ** (decibels / 20)]
    meter = ActivityMeter(1, 2, RATE)
    meter.add(stems, np.zeros_like(stems[0]))
    assert meter.strongest_microphones().tolist() == [microphone, 0]


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 12 * RATE), max_size=8))
def test_block_sizes_do_not_matter(cuts):
    stems = turns([[(1, 4)], [(3, 7)]])
    meter = ActivityMeter(2, 2, RATE)
    for block in np.split(stems, sorted(cuts), axis=1):
        meter.add(block, np.zeros_like(block[0]))
    assert meter.intervals() == result(stems).activity
    assert meter.shares()[:2] == pytest.approx(result(stems).shares)


def test_a_recording_longer_than_the_table_is_measured_more_coarsely(monkeypatch):
    monkeypatch.setattr(activity, "MAX_CELLS", 64)
    meter = ActivityMeter(2, 2, RATE)
    for block in np.array_split(turns([[(1, 4)], [(3, 7.1)]]), 37, axis=1):
        meter.add(block, np.zeros_like(block[0]))
    assert meter.intervals() == [[(1, 4)], [(3, 7.2)]]
