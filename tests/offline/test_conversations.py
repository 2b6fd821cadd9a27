"""People who take turns, in files, with the count unknown."""

from functools import cache

import pytest

from tests.conversations import NARROW, SETUPS, as_file, conversation
from tools.conversation_scores import score
from tools.mishaps import MISHAPS, NOISES

MISHAP_DB = 2.5  # the most that one may cost


@cache
def scored(talk, **options):
    return score(talk, as_file(talk, **options))


def plain():
    return conversation(1, rate=NARROW)


@pytest.mark.parametrize(("setup", "people"), SETUPS)
def test_each_person_gets_a_stem_that_beats_an_ideal_gate(setup, people):
    result = scored(conversation(0, setup, people))
    assert result.stems == people
    # Close microphones leave a gate little to be beaten by.
    assert result.sdr.mean() > result.gate.mean() + (0 if setup == "each" else 3)


@pytest.mark.parametrize(("setup", "people"), SETUPS)
def test_the_activity_tells_who_speaks_when(setup, people):
    assert scored(conversation(0, setup, people)).turn_error <= 0.1


@pytest.mark.parametrize(
    "habit",
    [{"walk": 1.0, "seconds": 32}, {"away": (8, 62), "seconds": 72}, {"terse": True}],
    ids=["walks", "away", "terse"],
)
def test_someone_who_walks_stays_away_or_says_single_words_has_one_stem(habit):
    result = scored(conversation(2, rate=NARROW, **habit))
    assert result.stems == 3
    assert result.sdr[0] > max(result.gate[0], 6)


@pytest.mark.parametrize("name", NOISES)
def test_noise_gets_no_stem(name):
    result = scored(NOISES[name](plain()))
    assert result.stems == 3
    assert result.sdr.mean() > result.gate.mean()


@pytest.mark.parametrize("name", MISHAPS)
def test_a_mishap_costs_little_and_adds_no_stem(name):
    result = scored(MISHAPS[name](plain(), 8))
    assert result.stems in ((3, 4) if name == "jingle" else (3,))  # music may have its own
    assert result.sdr.mean() >= scored(plain()).sdr.mean() - MISHAP_DB


def test_knocks_stay_out_of_the_stems():
    assert scored(NOISES["knocks"](plain())).sdr.mean() >= scored(plain()).sdr.mean() - 4  # 10 if they are let in


def test_masks_separate_a_conversation_too():
    result = scored(plain(), method="mask")
    assert result.stems == 3
    assert result.sdr.mean() > result.gate.mean()


def test_giving_the_count_does_no_harm():
    result = scored(plain(), sources=3)
    assert result.stems == 3
    assert result.sdr.mean() > max(scored(plain()).sdr.mean() - 0.5, result.gate.mean())
