"""One odd stretch costs the rest of a recording at most 1 dB, with the count unknown."""

from functools import cache

import numpy as np
import pytest
import soundfile

import rtbss
from rtbss.scoring import image_sdr
from tests.conversations import NARROW
from tests.odd_stretches import CASES
from tests.rooms import room
from tools.conversation_scores import streamed

pytestmark = pytest.mark.filterwarnings("error:learning failed")


def images_of(kind):
    if kind == "room":
        return room(0, sources=2, seconds=10, rate=NARROW).images
    angles = np.radians([15, 45, 75])
    gains = np.column_stack([np.cos(angles), np.sin(angles)]).astype(np.float32)
    return room(0, seconds=10, rate=NARROW).dry[:, :, None] * gains[:, None]


def separated(audio, how):
    return (rtbss.separate(audio, NARROW) if how == "file" else streamed(audio, rtbss.Separator(NARROW, 2))).stems


@cache
def undisturbed(kind, how):
    return separated(images_of(kind).sum(axis=0), how)


@pytest.mark.parametrize("how", ["file", "stream"])
@pytest.mark.parametrize("name", CASES)
def test_the_rest_is_as_good_as_without_it(name, how):
    kind = "panned" if name == "solo_intro" else "room"
    images = images_of(kind)
    audio, start = CASES[name](images, NARROW)
    if how == "stream":  # as everywhere, its cold start is not scored
        start = max(start, 5 * NARROW)
    rest = np.s_[:, start - len(audio) :]
    without = image_sdr(images[rest], undisturbed(kind, how)[rest]).mean()
    assert image_sdr(images[rest], separated(audio, how)[rest]).mean() >= without - 1
    assert without > 5  # or there was nothing to lose


def test_panned_talkers_do_not_decay_in_a_long_stream():
    images, rounds = images_of("panned"), 15
    with rtbss.Separator(NARROW, 2) as separator:
        scores = []
        for _ in range(rounds):
            stems = separator.process(images.sum(axis=0)).stems[:, separator.latency :]
            scores.append(image_sdr(images[:, : -separator.latency], stems).mean())
    assert scores[1] > 5
    assert scores[-1] >= max(scores[1:4]) - 1


def test_a_room_whose_treble_lost_its_phase_in_vorbis_is_no_panned_mix(tmp_path):
    images = room(1, sources=2, seconds=6, rate=16000).images
    images = images / (2 * np.abs(images.sum(axis=0)).max())
    soundfile.write(tmp_path / "mix.ogg", images.sum(axis=0), 16000, compression_level=0.4)
    assert image_sdr(images, rtbss.separate(*soundfile.read(tmp_path / "mix.ogg"), 2).stems).mean() > 8
