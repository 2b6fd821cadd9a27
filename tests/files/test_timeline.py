"""Audio keeps the place that its container gives it."""

import itertools

import numpy as np
import pytest
from scipy.signal import correlate

from rtbss.files import Recording
from tests.recordings import ffmpeg, save
from tools.synthetic import scene

RATE = 32_000
AUDIO = 0.4 * scene(2, 2, 3, RATE).sum(axis=0)
VIDEO = ["-f", "lavfi", "-i", "color=size=32x32:rate=25:duration=4"]
GAP = ["-af", "asetpts='PTS+gte(T,1.5)*0.5/TB'"]
VIDEOS = ["aac.mp4", "alac.mov", "pcm_s16le.mkv", "flac.mkv", "libvorbis.mkv", "ac3.mkv", "mp2.ts", "mp2.mpg"]


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return save(tmp_path_factory.mktemp("clean") / "clean.wav", AUDIO, RATE)


def encode(path, *inputs):
    ffmpeg(*inputs, "-c:a", path.stem, *(["-c:v", "ffv1"] if path.suffix == ".mkv" else []), path)
    return Recording(path)


def delay(recording, second):
    """How much later than in the original the half second from here on comes."""
    every = recording.sample_rate / RATE
    audio = recording.read()[:, 0]
    audio = np.interp(np.arange(0, len(audio) - 1, every), np.arange(len(audio)), audio)
    return correlate(audio, AUDIO[round(second * RATE) :][: RATE // 2, 0], "valid").argmax() / RATE - second


@pytest.mark.parametrize("name", [*VIDEOS, "wmav2.wmv", "aac.m4a", "libvorbis.ogg", "libopus.opus", "libopus.webm"])
def test_a_gap_is_filled_with_silence(clean, tmp_path, name):
    recording = encode(tmp_path / name, *(VIDEO if name in VIDEOS else []), "-i", clean, *GAP)
    assert delay(recording, 2.2) - delay(recording, 0.5) == pytest.approx(0.5, abs=0.002)
    silent = np.abs(recording.read()).max(axis=1) < 1e-7
    assert max(len(list(run)) for value, run in itertools.groupby(silent) if value) > 0.48 * recording.sample_rate
    assert ["filled with silence" in notice for notice in recording.notices] == [True]


@pytest.mark.parametrize("name", VIDEOS)
def test_audio_that_starts_after_the_picture_keeps_its_place(clean, tmp_path, name):
    recording = encode(tmp_path / name, *VIDEO, "-itsoffset", 0.5, "-i", clean)
    assert delay(recording, 0.5) == pytest.approx(0.5, abs=0.002)
    assert recording.notices == ()


def test_a_start_counts_on_the_files_clock(clean, tmp_path):
    path = encode(tmp_path / "alac.mov", *VIDEO, "-itsoffset", 0.5, "-i", clean).paths
    recording = Recording(path, start=1.5)
    assert recording.frames == 2 * RATE
    np.testing.assert_allclose(recording.read(), AUDIO[RATE:], atol=1e-4)


def test_one_lost_packet_keeps_its_place(clean, tmp_path):
    recording = encode(tmp_path / "pcm_f32le.mkv", "-i", clean, "-af", "asetnsamples=320,aselect='not(eq(n,100))'")
    np.testing.assert_array_equal(recording.read()[101 * 320 :][:RATE], AUDIO[101 * 320 :][:RATE])


@pytest.mark.parametrize("times", ["PTS+random(0)*0.019/TB", "PTS*1.002", "PTS*0.998"], ids=["jitter", "fast", "slow"])
def test_unsteady_timestamps_do_not_break_the_sound(clean, tmp_path, times):
    recording = encode(tmp_path / "pcm_f32le.mkv", "-i", clean, "-af", f"asetnsamples=640,asetpts='{times}'")
    np.testing.assert_array_equal(recording.read(), AUDIO)
    assert recording.notices == ()


def test_a_lasting_drift_is_made_up_for(clean, tmp_path):
    recording = encode(tmp_path / "pcm_f32le.mkv", "-i", clean, "-af", "asetnsamples=640,asetpts=PTS*1.1")
    assert len(recording.read()) / RATE == pytest.approx(3.3, abs=0.1)


def test_a_jump_of_hours_is_closed_with_a_notice(clean, tmp_path):
    recording = encode(tmp_path / "pcm_f32le.mkv", "-i", clean, "-af", "asetpts='PTS+gte(T,1.5)*9000/TB'")
    np.testing.assert_array_equal(recording.read(), AUDIO)
    assert "jump" in recording.notices[0]


def test_absurd_timestamps_cost_a_bounded_length(clean, tmp_path):
    recording = encode(tmp_path / "pcm_f32le.mkv", "-i", clean, "-af", "asetnsamples=640,asetpts=PTS*50000")
    assert sum(map(len, recording.blocks())) < 4000 * RATE
    assert any("jump" in notice for notice in recording.notices)


def test_gaps_that_an_avi_file_does_not_place_get_a_notice(clean, tmp_path):
    recording = encode(tmp_path / "libmp3lame.avi", *VIDEO, "-i", clean, *GAP)
    recording.read()
    assert "out of step" in recording.notices[0]


def test_joined_broadcasts_are_all_read(clean, tmp_path):
    once = encode(tmp_path / "mp2.ts", *VIDEO, "-i", clean)
    (tmp_path / "twice.ts").write_bytes(2 * once.paths[0].read_bytes())
    twice = Recording(tmp_path / "twice.ts")
    assert len(twice.read()) == pytest.approx(2 * len(once.read()), rel=0.02)
    assert any("out of step" in notice for notice in twice.notices)
