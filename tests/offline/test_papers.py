"""The two papers' methods, through the public interface."""

import tracemalloc

import numpy as np
import pytest

import rtbss
from rtbss import methods
from rtbss.methods.interface import Finished
from rtbss.methods.mdct import silence
from rtbss.offline import pieces
from rtbss.scoring import image_sdr
from tests.rooms import room

RATE = 8000


def taghia(audio, rate=RATE, **options):
    return rtbss.separate(audio, rate, method="taghia2012", **options)


def leglaive(scene, **options):
    return rtbss.separate(scene.mixture, RATE, method="leglaive2017", **{"filters": scene.filters} | options)


@pytest.fixture
def short_pieces(monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_CELLS", 24)


@pytest.mark.parametrize(("seed", "sources", "least"), [(0, 1, 30), (1, 2, 8), (2, 3, 6), (3, 3, 6)])
def test_2012_counts_and_separates_under_a_rising_bound(seed, sources, least):
    scene = room(seed, sources, seconds=10, rate=RATE, t60=0.2, width=1.0)
    result = taghia(scene.mixture)
    assert len(result.stems) == sources
    assert image_sdr(scene.images, result.stems).mean() > least
    gains = np.diff(result.bound)
    assert gains.min() > 0
    assert 20 < len(gains) < 290
    assert gains[-1] < 0.01 * gains.max()


@pytest.mark.parametrize("sources", [1, 2, 8])
def test_2012_takes_a_given_count(sources):
    scene = room(0, seconds=2, rate=RATE)
    result = taghia(scene.mixture, sources=sources)
    assert result.active.tolist() == [True] * sources
    np.testing.assert_allclose(result.stems.sum(axis=0) + result.background, scene.mixture, atol=1e-6)


def test_2012_at_a_rate_whose_bands_are_fitted_in_groups():
    scene = room(1, 2, seconds=3, rate=24000, t60=0.2, width=1.0)
    result = taghia(scene.mixture, 24000, sources=2)
    assert image_sdr(scene.images, result.stems).mean() > 7
    assert np.diff(result.bound).min() > 0


def test_2012_keeps_each_talker_on_one_stem_through_a_long_recording(short_pieces):
    scene = room(2, seconds=26, rate=RATE, t60=0.2, width=1.0)
    gains = np.float32([1, 0, -0.3])
    result = taghia(scene.mixture[:, [0, 0, 1]] * gains, sources=3)
    assert image_sdr(scene.images, result.stems[..., [0, 2]] / gains[[0, 2]]).min() > 4
    assert np.diff(result.bound).min() > 0


@pytest.mark.parametrize("method", ["taghia2012", "leglaive2017"])
def test_memory_does_not_grow_with_the_length(monkeypatch, method):
    monkeypatch.setattr(pieces, "PIECE_CELLS", 4 + pieces.OVERLAP_CELLS)
    monkeypatch.setattr("rtbss.methods.leglaive2017.ROUNDS", 2)
    monkeypatch.setattr("rtbss.models.mixture.variational.MOST_ROUNDS", 5)
    scene, peaks = room(0, 2, seconds=2, rate=RATE, t60=0.1), []
    options = {"sources": 2, "method": method, "filters": scene.filters if method == "leglaive2017" else None}
    for repeats in (3, 7):
        tracemalloc.start()
        parts = rtbss.separate_blocks(lambda: [scene.mixture] * repeats, RATE, threads=1, **options)  # noqa: B023
        assert sum(len(part.background) for part in parts) == repeats * 2 * RATE
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0]


@pytest.mark.parametrize(("seed", "fixed"), [(0, False), (1, True)])
def test_2017_separates_from_the_mixture_and_filters_under_a_rising_bound(seed, fixed):
    scene = room(seed, seconds=4, rate=RATE)
    result = leglaive(scene, fixed_filters=fixed)
    assert image_sdr(scene.images, result.stems).mean() > 9
    assert image_sdr(scene.dry, result.dry).mean() > 6
    assert np.diff(result.bound).min() > 0


def test_2017_mends_rough_filters_unless_they_are_fixed():
    scene = room(0, 2, 3, seconds=4, rate=RATE)
    rough = scene.filters * (np.arange(scene.filters.shape[1]) < 0.04 * RATE)[:, None] + 0.1 * scene.filters
    learned, fixed = (leglaive(scene, filters=rough, fixed_filters=fixed) for fixed in (False, True))
    assert learned.bound[-1] > fixed.bound[-1]
    assert image_sdr(scene.images, learned.stems).mean() > image_sdr(scene.images, fixed.stems).mean() + 0.5


@pytest.mark.parametrize("frames", [1, 30, 700])
@pytest.mark.parametrize("gain", [0, 1e-6, 1e4])
def test_short_silent_and_loud_clips_give_finite_stems(frames, gain):
    scene = room(0, seconds=2, rate=RATE, t60=0.1)
    scene = scene._replace(mixture=gain * scene.mixture[4000 : 4000 + frames])
    for result in (taghia(scene.mixture), leglaive(scene)):
        assert np.isfinite(result.stems).all()
        assert np.abs(result.stems).max(initial=0) <= 10 * np.abs(scene.mixture).max()


def test_other_methods_have_no_bound():
    assert rtbss.separate(room(0, seconds=2, rate=RATE).mixture, RATE).bound is None


def test_2017_needs_filters():
    with pytest.raises(rtbss.InputError, match="use the mdct method"):
        leglaive(room(0, seconds=2, rate=RATE), filters=None)


@pytest.mark.parametrize(("method", "instead"), [("taghia2012", "mask"), ("leglaive2017", "mdct")])
def test_a_stream_is_told_which_method_to_use(method, instead):
    with pytest.raises(rtbss.InputError, match=f"use the {instead} method"):
        rtbss.Separator(RATE, 2, method=method)


@pytest.mark.parametrize("method", ["mdct", "taghia2012", "leglaive2017"])
def test_pieces_leave_room_for_the_sources(monkeypatch, method):
    scene, lengths = room(0, 2, seconds=6, rate=RATE, t60=0.1), []
    monkeypatch.setattr(pieces, "PIECE_SAMPLES", 20 * RATE)  # 10 s of these two channels alone

    def fit(self, frames, previous):
        lengths.append(len(frames.audio))
        return Finished(silence(2, frames.audio))

    monkeypatch.setattr(methods.load(method), "fit", fit)
    rtbss.separate(scene.mixture, RATE, 2, method, None if method == "taghia2012" else scene.filters)
    assert max(lengths) < 4 * RATE
