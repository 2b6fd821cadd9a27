"""People who take turns, streamed at the default latency with the count unknown."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import rtbss
from rtbss.models.gaussian.spatial import SpatialCovariance
from tests.conversations import NARROW, SETUPS, as_file, as_stream, conversation
from tools.conversation_scores import score, streamed
from tools.conversations import TICKS, WORD_SECONDS
from tools.mishaps import MISHAPS

pytestmark = pytest.mark.filterwarnings("error:learning failed")

MISHAP_AT, RECOVERY_SECONDS, MISHAP_DB = 8, 5, 2.5


@cache
def from_cold(talk):
    return as_stream(talk)


def plain(**options):
    return conversation(1, rate=NARROW, **options)


@cache
def rehearsal():
    """A file's profile, and whose stem is which in it."""
    result = as_file(plain())
    return result.profile, score(plain(), result).owned


@cache
def from_profile(talk, frozen):
    return score(talk, as_stream(talk, profile=rehearsal()[0], frozen=frozen))


@pytest.mark.parametrize(("setup", "people"), SETUPS)
def test_each_person_gets_a_stem_and_nobody_else_does(setup, people):
    talk = conversation(0, setup, people)
    result = score(talk, from_cold(talk))
    assert result.stems == people
    assert result.sdr.mean() >= result.raw.mean() + 2


def test_no_stem_is_worse_than_its_own_microphone():
    talk = conversation(0, "each", 3)
    result = score(talk, from_cold(talk))
    assert min(result.sdr - result.raw) >= 0


@pytest.mark.parametrize("setup", ["array", "each"])
def test_a_newcomer_sounds_on_their_stem_within_their_first_word(setup):
    talk = conversation(0, setup, 3)
    out = from_cold(talk)
    placed = []
    for person, stem in enumerate(score(talk, out).owned):
        alone = talk.speaks[person] & (talk.speaks.sum(axis=0) == 1)
        word = np.flatnonzero(alone)[: round(WORD_SECONDS * TICKS)]
        outputs = np.concatenate([out.stems, out.background[None]])
        energy = np.sum(outputs.reshape(len(outputs), len(alone), -1)[:, word] ** 2, axis=2)
        placed.append(float(np.mean(energy.argmax(axis=0) == stem)))
    assert min(placed) > 0.25, placed  # of the word, their stem is the loudest output


@pytest.mark.parametrize("name", MISHAPS)
def test_a_stream_recovers_from_a_mishap_within_seconds(name):
    talk = MISHAPS[name](plain(), MISHAP_AT)
    start = {"muted": 1.5 * MISHAP_AT, "jingle": 0}.get(name, MISHAP_AT) + RECOVERY_SECONDS
    added = (len(talk.noise) - len(plain().noise)) / talk.rate
    result = score(talk, as_stream(talk), start + added)
    assert result.stems in ((3, 4) if name == "jingle" else (3,))  # music may have its own
    assert result.sdr.mean() >= score(plain(), from_cold(plain()), start).sdr.mean() - MISHAP_DB


def test_learning_does_not_spoil_a_files_profile():
    talk = plain(take=1, seconds=16)
    frozen, learning = from_profile(talk, True), from_profile(talk, False)
    assert frozen.sdr.mean() > frozen.raw.mean() + 6
    assert learning.sdr.mean() >= frozen.sdr.mean() - 0.5
    assert learning.stems == 3


def test_learning_beats_a_frozen_profile_once_someone_has_moved():
    talk = plain(take=1, seconds=16, moved=0.4)
    assert from_profile(talk, False).sdr.mean() > from_profile(talk, True).sdr.mean()


@pytest.mark.parametrize("decibels", [-60, 40])
def test_a_frozen_profile_works_at_any_level(decibels):
    talk, gain = plain(take=1, seconds=16), 10 ** (decibels / 20)
    scaled = replace(talk, images=gain * talk.images, noise=gain * talk.noise)
    assert from_profile(scaled, True).sdr.mean() >= from_profile(talk, True).sdr.mean() - 0.5


@pytest.mark.parametrize("origin", ["file", "stream"])
def test_a_saved_profile_gives_the_same_people_the_same_stems(origin, tmp_path):
    profile, owned = rehearsal()
    if origin == "stream":
        separator = rtbss.Separator(NARROW, 4)
        owned = score(plain(), streamed(plain().mix, separator)).owned
        profile = separator.profile()
    profile.save(tmp_path / "room")
    talk = plain(take=2, seconds=16, away=(0, 5))  # they come in another order
    result = score(talk, as_stream(talk, profile=rtbss.Profile.load(tmp_path / "room")))
    assert result.stems == 3
    assert list(result.owned) == list(owned)
    assert min(result.sdr - result.raw) > 2


def test_each_update_starts_from_the_last_posterior():
    """Two streams that hear the same block after different pasts end with different posteriors."""
    talk, covariances = plain(take=1, seconds=16), []
    for past in plain(), plain(moved=0.3):
        with rtbss.Separator(NARROW, 4, profile=as_file(past).profile) as separator:
            before = separator.profile().posterior.sources
            separator.process(talk.mix[: 8 * NARROW])
            after = separator.profile().posterior.sources
        assert any(not np.array_equal(before[stem].matrix, after[stem].matrix) for stem in before)
        covariances.append(np.stack([after[stem].matrix for stem in sorted(before)]))
    assert np.abs(covariances[0] - covariances[1]).mean() > 0.01


def test_throwing_the_posterior_away_lowers_the_score(monkeypatch):
    talks = [conversation(0, setup, people) for setup, people in SETUPS]
    carried = np.mean([score(talk, from_cold(talk)).sdr.mean() for talk in talks])
    monkeypatch.setattr(SpatialCovariance, "merged", lambda _, later, *__, **___: later)
    assert np.mean([score(talk, as_stream(talk)).sdr.mean() for talk in talks]) < carried - 0.3
