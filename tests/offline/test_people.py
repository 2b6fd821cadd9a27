"""People from one recording to the next, and where they sit."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import rtbss
from rtbss.files import edit_result, separate_file
from tests.conversations import NARROW, as_file, conversation
from tests.meetings import result, rttm, talk
from tests.recordings import load_stems, save, snr


def stems_of(images, stems):
    return np.einsum("ptc,stc->ps", images, stems).argmax(axis=1).tolist()


def among(meeting, present):
    return replace(meeting, images=meeting.images[present])


@cache
def first():
    return as_file(talk())


def later():
    return conversation(0, "array", 3, rate=NARROW, take=1)


def test_people_keep_their_stems_the_absent_too_and_a_newcomer_gets_a_new_one():
    before = stems_of(talk().images, first().stems)
    stems = {before[0]: 3, before[2]: 0}  # as if one had never been there, and sources 2 and 3 had been merged away
    profile = first().profile.regrouped(stems).named({3: "Ada", 0: "Cy"})

    without_cy = among(later(), [0, 1])
    second = as_file(without_cy, profile=profile)
    assert stems_of(without_cy.images, second.stems) == [3, 1]
    assert second.active.tolist() == [False, True, False, True]
    assert second.notices == ("in the profile but not found here, so silent: Cy", "not in the profile: source 2")
    np.testing.assert_allclose(second.stems.sum(axis=0) + second.background, without_cy.mix, atol=1e-6)

    third = as_file(talk(), profile=second.profile)
    assert (stems_of(talk().images, third.stems), third.profile.names) == ([3, 1, 0], {0: "Cy", 3: "Ada"})
    np.testing.assert_array_equal(third.stems[[3, 1, 0]], first().stems[before])


def test_someone_known_needs_only_a_word_or_two():
    brief = among(conversation(0, "array", 3, 16, NARROW), [0, 1]).during(0, 8)
    assert len(as_file(brief).stems) == 1
    stems = as_file(brief, profile=first().profile).stems[stems_of(talk().images, first().stems)[:2]]
    assert min(map(snr, brief.images, stems)) > 8


def test_the_sources_of_a_panned_mix_keep_their_stems():
    gains = np.array([[1, 0.1], [0.7, 0.7], [0.1, 1]])
    profile = rtbss.separate(talk().images[:, :80000, 0].T @ gains, NARROW).profile
    assert rtbss.separate(later().images[1:, :80000, 0].T @ gains[1:], NARROW, profile=profile).active.tolist() == [
        False,
        True,
        True,
    ]


def test_names_carry_from_an_edited_folder_into_the_next_recording(tmp_path):
    before = stems_of(talk().images, first().stems)
    monday = edit_result(result(tmp_path), names=dict(zip(np.add(before, 1), ["Ada", "Bo", "Cy"], strict=True))).folder
    tuesday = separate_file(save(tmp_path / "tuesday.wav", later().mix, NARROW), tmp_path, profile=monday)
    called = [tuesday.summary["sources"][stem]["name"] for stem in stems_of(later().images, load_stems(tuesday))]
    assert called == ["Ada", "Bo", "Cy"]
    assert {who for *_, who in rttm(tuesday.folder)} == {"Ada", "Bo", "Cy"}


def test_someone_who_changed_seats_is_merged_under_their_name_and_in_the_new_seat(tmp_path):
    ada = stems_of(talk().images, first().stems)[0] + 1
    monday = edit_result(result(tmp_path), names={ada: "Ada"}).folder
    moved = conversation(0, "array", 3, 12, NARROW, moved=1.0)
    take = save(tmp_path / "tuesday.wav", moved.mix, NARROW)
    tuesday = separate_file(take, tmp_path, profile=monday, positions=talk().microphones)
    seat = tuesday.summary["sources"][3]["azimuth"]
    merged = edit_result(tuesday.folder, merge=["Ada", 4]).summary["sources"][ada - 1]
    assert (merged["name"], merged["azimuth"]) == ("Ada", pytest.approx(seat, abs=3))
    assert abs((seat - talk().azimuths[0] + 180) % 360 - 180) > 30


def test_a_limit_on_the_count_acts_only_if_it_is_passed():
    part = talk().during(0, 12)
    np.testing.assert_array_equal(as_file(part, max_sources=3).stems, as_file(part).stems)
    np.testing.assert_array_equal(as_file(part, max_sources=2).stems, as_file(part, sources=2).stems)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sources": 3, "max_sources": 2}, "at most 2"),
        ({"max_sources": 0}, "max_sources"),
        ({"profile": "room"}, "must be a Profile"),
        ({"profile": rtbss.Profile.blank(2)}, "for 2 microphones"),
        ({"profile": rtbss.Profile.blank(4), "method": "taghia2012"}, "cannot be used with taghia2012"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(rtbss.InputError, match=cause):
        as_file(talk().during(0, 1), **options)


def errors(meeting, separation, **layout):
    found = separation.profile.azimuths(**layout)
    seen = [found[stem] for stem in stems_of(meeting.images, separation.stems)]
    return np.abs((seen - meeting.azimuths + 180) % 360 - 180)


def test_azimuths_on_a_ring_turn_with_its_positions_and_wrong_ones_give_none():
    assert errors(talk(), first(), positions=talk().microphones).max() < 10
    x, y, _ = talk().microphones.T
    turned = replace(talk(), azimuths=talk().azimuths + 90)
    assert errors(turned, first(), positions=np.column_stack([2 - y, x - 1])).max() < 10
    assert len(first().profile.azimuths(talk().microphones[[1, 0, 2, 3]])) < 3


@pytest.mark.parametrize("setup", ["table", "ambix"])
def test_azimuths_on_a_ring_of_eight_and_on_ambix(setup):
    meeting = conversation(1, setup, 3, 10, NARROW, t60=0.2)
    layout = {"ambix": True} if setup == "ambix" else {"positions": meeting.microphones}
    assert errors(meeting, as_file(meeting), **layout).max() < 10


def test_higher_orders_of_ambix_are_read_by_their_first_four_channels():
    meeting = conversation(1, "ambix", 3, 10, NARROW, t60=0.2)
    w, y, _, x = np.moveaxis(meeting.images, -1, 0)
    more = np.stack([np.roll(each, 5 + k, axis=1) for k, each in enumerate((w, x, y, x + y, w - x))], axis=-1)
    images, noise = np.concatenate([meeting.images, more], axis=-1), np.pad(meeting.noise, [(0, 0), (0, 5)])
    meeting = replace(meeting, images=images, noise=noise)
    assert errors(meeting, as_file(meeting), ambix=True).max() < 10


def test_a_line_of_microphones_gives_both_sides_and_says_so(tmp_path):
    take = save(tmp_path / "pair.wav", talk().during(0, 12).mix, NARROW)
    summary = separate_file(take, tmp_path, channels=[2, 4], positions=talk().microphones[[1, 3]]).summary
    assert "cannot tell its two sides apart" in summary["notices"][0]
    both = np.array([[source["azimuth"], source["mirror_azimuth"]] for source in summary["sources"]])
    assert ((both[:, 0] >= 90) & (both[:, 0] <= 270)).all()
    for seat in talk().azimuths:
        assert np.abs((both - seat + 180) % 360 - 180).min() < 15
