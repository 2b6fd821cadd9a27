import numpy as np
import pytest

from rtbss.models.mixture.directions import Directions
from rtbss.sources import voices
from rtbss.sources.tracker import ESTABLISHED, Talker, Tracker
from tools.synthetic import talker


def voice(pitch, seed):
    return voices.describe(talker(np.random.default_rng(seed), 6, 16000, pitch)[:, None], 16000)[0]


def someone(name, delay_ms, heard, pitch=120, support=5 * ESTABLISHED, amid_talk=False):
    direction = Directions.along(np.array([[0, delay_ms / 1000]]), np.full((1, 2), 0.5**0.5), 0.1)
    return Talker(direction, name, *heard, support, amid_talk=amid_talk, voice=voice(pitch, name))


def names_after_settling(talkers, stems=4, counted=True, now=24):
    tracker = Tracker(stems, counted, dict(enumerate(talkers)))
    tracker.settle(now, now - 0.5)
    return {stem: one.name for stem, one in tracker.talkers.items()}


def test_a_voice_is_more_like_itself_than_like_another():
    assert voices.likeness(voice(110, 0), voice(110, 1)) > voices.likeness(voice(110, 0), voice(240, 1)) + 0.4


def test_a_talker_who_moves_amid_talk_keeps_the_stem():
    talkers = someone(1, -0.4, (0, 24), 220), someone(2, 0, (0, 20)), someone(3, 0.3, (20, 24), amid_talk=True)
    assert names_after_settling(talkers) == {0: 1, 1: 3}


def test_the_next_speaker_is_not_taken_for_a_move():
    assert names_after_settling([someone(1, 0, (0, 20), 110), someone(2, 0.3, (20, 24), 230)]) == {0: 1, 1: 2}


def test_talkers_who_overlap_are_two_people_however_alike():
    assert names_after_settling([someone(1, 0, (0, 21.4)), someone(2, 0.3, (20, 24))]) == {0: 1, 1: 2}


@pytest.mark.parametrize(("counted", "expected"), [(False, {0: 1, 1: 3}), (True, {0: 1, 1: 2, 2: 3})])
def test_a_stranger_takes_a_silent_stem_only_if_the_count_was_given(counted, expected):
    talkers = someone(1, -0.4, (0, 24)), someone(2, 0, (0, 10), 110), someone(3, 0.3, (20, 24), 240)
    assert names_after_settling(talkers, stems=2, counted=counted) == expected


def test_a_stem_is_kept_through_any_silence_but_not_by_a_false_alarm():
    talkers = someone(1, 0, (0, 5)), someone(2, 0.3, (6, 6), support=ESTABLISHED / 4)
    assert names_after_settling(talkers, now=3600) == {0: 1}
