"""The tracker by itself: what it makes of a conversation, and the sums that it rests on."""

from functools import cache, reduce
from operator import add

import numpy as np
import pytest

from rtbss.signal.channels import Channels
from rtbss.sources import people, voices
from rtbss.sources.census import Census
from rtbss.sources.counting import find_sources
from rtbss.sources.onsets import Onsets
from rtbss.sources.places import Place
from rtbss.sources.signatures import BANDS
from rtbss.sources.survey import LEAST_STANDING
from rtbss.sources.tracker import MOST_PLACES, Tracker
from rtbss.transforms.stft import Stft
from tests.conversations import NARROW, conversation
from tests.models.sampling import complex_normal

seeds = pytest.mark.parametrize("seed", range(4))


def talk():
    return conversation(1, rate=NARROW)


@cache
def heard(times=1):
    audio = talk().mix
    channels = Channels.of(audio, NARROW)
    census, reduced = Census(Stft(NARROW, 256), audio.shape[1], None, ()), channels.reduce(audio)
    onsets = Onsets.of(reduced, NARROW)
    for time in range(times):
        census.hear(
            reduced, onsets, find_sources(onsets, None, LEAST_STANDING), channels, 0, time * len(audio) / NARROW
        )
    return census


def any_place(rng):
    points, cepstra = complex_normal(rng, 2, BANDS, 4, 30), rng.standard_normal((20, voices.SIZE))
    first, events, alone = rng.uniform(0.1, 50, 3)
    scatter = (points @ points.conj().mT).astype(np.complex64)
    return Place(scatter, np.full((2, BANDS), 30.0), events, first, first + alone, 0, alone, voice=cepstra.T @ cepstra)


def tracker_of(places):
    tracker = Tracker(heard().tracker.room, places)
    tracker.basis = heard().tracker.basis
    return tracker


def test_each_person_is_found_and_first_heard_while_speaking():
    found = [reduce(add, group) for group in heard().people()]
    speaks = talk().speaks.reshape(3, -1, 50).mean(axis=2)  # by half second
    assert sorted(speaks[:, round(2 * one.first_heard)].argmax() for one in found) == [0, 1, 2]


@pytest.mark.parametrize(("faint", "crowd", "stems"), [(15, 0, 3), (15, 100, 2), (3, 0, 2)])
def test_faint_sounds_that_are_once_alone_are_a_person_only_if_many_and_in_no_crowd(faint, crowd, stems):
    sketch = heard().tracker.sketch()
    four = sketch.grouped(np.arange(len(sketch.events)) % 4)._replace(
        events=np.array([130.0, 100, faint + 2, crowd]),
        faint_events=np.array([0.0, 0, faint, crowd]),
        alone=np.array([15, 12, 1.0, 0]),
    )
    assert four.earn_stems().tolist() == [True] * stems + [False] * (4 - stems)


def test_hearing_the_same_people_again_adds_events_but_nobody():
    once, twice = (sorted(reduce(add, group).events for group in heard(times).people()) for times in (1, 2))
    assert twice == pytest.approx(2 * np.array(once), rel=0.25)


@seeds
def test_merging_places_is_free_of_order(seed):
    rng = np.random.default_rng(seed)
    places = [any_place(rng) for _ in range(5)]
    one, other = reduce(add, places), reduce(add, [places[index] for index in rng.permutation(5)])
    for name in ("scatter", "weight", "events", "first_heard", "last_heard", "alone", "voice"):
        np.testing.assert_allclose(getattr(one, name), getattr(other, name), rtol=1e-4, atol=1e-3)


@seeds
def test_who_is_one_person_is_free_of_order(seed):
    places = heard().tracker.places
    order = np.random.default_rng(seed).permutation(len(places))
    labels = people.find_people(tracker_of(places).sketch())[order]
    shuffled = people.find_people(tracker_of([places[index] for index in order]).sketch())
    np.testing.assert_array_equal(labels == labels[:, None], shuffled == shuffled[:, None])


@seeds
def test_places_are_bounded_and_tidying_loses_no_event(seed):
    rng = np.random.default_rng(seed)
    places = [any_place(rng) for _ in range(MOST_PLACES + 8)]
    tracker = tracker_of(places)
    tracker.tidy()
    assert len(tracker.places) <= MOST_PLACES
    assert len(tracker.places) + len(tracker.merges) == len(places)
    assert sum(place.events for place in tracker.places) == pytest.approx(sum(place.events for place in places))
