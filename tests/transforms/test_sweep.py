import numpy as np
import pytest
from scipy.signal import fftconvolve

from rtbss.errors import InputError
from rtbss.transforms.sweep import room_response, sweep
from tools.jack_rig import delay_of
from tools.synthetic import room_filters

RATE = 16_000
PLAYED = 0.25 * sweep(RATE)


def take_of(room, seed=0, noise=1e-4, before=5000, played=PLAYED):
    take = np.pad(fftconvolve(played[:, None], room, axes=0), ((before, RATE), (0, 0)))
    return take + noise * np.random.default_rng(seed).standard_normal(take.shape)


def a_room(seed=0, channels=2, t60=0.3):
    return 0.5 * room_filters(np.random.default_rng(seed), 2, channels, RATE, t60)[0]


def error_db(found, room):
    """Over the band of speech, after one shift for all channels."""
    shift = delay_of(found[:, 0], room[:, 0])
    true = np.fft.rfft(room, 2 * RATE, axis=0)[120:15000]
    moved = np.roll(np.pad(found, ((0, 2 * RATE - len(found)), (0, 0))), -shift, axis=0)
    return 10 * np.log10(np.sum(np.abs(np.fft.rfft(moved, axis=0)[120:15000] - true) ** 2) / np.sum(abs(true) ** 2))


@pytest.mark.parametrize("seed", range(4))
def test_the_room_is_recovered_with_the_timing_and_gains_between_microphones(seed):
    rng = np.random.default_rng(seed)
    room = np.pad(a_room(seed, 3, rng.uniform(0.1, 0.6)), ((0, 400), (0, 0))) * [1, -0.1, 0.7]
    room[:, 2] = np.roll(room[:, 2], rng.integers(400))  # a microphone metres away
    take = take_of(room, seed, before=rng.integers(3 * RATE)) + 0.02
    found = room_response(take, PLAYED, RATE)
    assert error_db(found, room) < -40
    assert len(found) < 1.3 * len(room)


def test_a_distorting_loudspeaker_does_no_harm():
    distorted = PLAYED + 0.3 * PLAYED**2 + 0.3 * PLAYED**3
    assert error_db(room_response(take_of(a_room(), played=distorted), PLAYED, RATE), a_room()) < -30


def test_a_cable_is_not_taken_for_clipping():
    take = np.rint(take_of(np.array([[1.0, 0.5]]), noise=0) * 2**15) / 2**15
    assert error_db(room_response(take, PLAYED, RATE), np.array([[1.0, 0.5]])) < -40


def test_a_noisy_take_that_is_accepted_gives_a_good_filter():
    assert error_db(room_response(take_of(a_room(), noise=0.01), PLAYED, RATE), a_room()) < -20


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda take: np.clip(take * [1, 8], -1, 1), "clipped at microphone 2"),
        (lambda take: np.rint(0.3 * np.clip(take * 8, -1, 1) * 2**15) / 2**15, "clipped at microphone 1, 2"),
        (lambda take: take_of(a_room() * 1e-3), "too quiet:"),
        (lambda take: take_of(a_room() * [1, 0]), "too quiet at microphone 2"),
        (lambda take: take_of(a_room() * 0), "too quiet"),
        (lambda take: np.rint(take_of(a_room() * 0, noise=2e-5) * 2**15) / 2**15, "too quiet"),
        (lambda take: take * 0, "too quiet"),
        (lambda take: take[:RATE], "shorter than the sweep"),
        (lambda take: np.pad(take[: 4 * RATE], ((3 * RATE, 0), (0, 0))), "only part of the sweep"),
        (lambda take: np.pad(take[2 * RATE :], ((0, 3 * RATE), (0, 0))), "only part of the sweep"),
        (lambda take: np.where(take > 0.1, np.nan, take), "NaN"),
        (lambda take: take.T, r"\(frames, channels\)"),
    ],
)
def test_a_bad_take_gets_a_message_and_no_filter(spoil, message):
    with pytest.raises(InputError, match=message):
        room_response(spoil(take_of(a_room())), PLAYED, RATE)
