"""Turns as files and events, and stems for a recogniser."""

import io
import json

import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

import rtbss
from rtbss.files import RawInput, read_audio, read_turns, separate_file, stream_file, stream_pipe
from rtbss.signal.blocks import in_step, resampled, resampled_length
from tests.conversations import NARROW, as_file
from tests.meetings import result, rttm, talk
from tests.recordings import QUICK, QUICK_OPTIONS, RATE, load, mixture, run, save, total


def test_the_turn_files_and_the_python_result_agree(tmp_path):
    folder, separation = result(tmp_path), as_file(talk())
    expected = [(round(start, 3), round(end, 3), f"source_{stem + 1}") for start, end, stem in separation.turns]
    assert rttm(folder) == expected == sorted(expected)
    assert (folder / "turns.rttm").read_text().startswith("SPEAKER our_meeting 1 ")
    labels = [line.split("\t") for line in (folder / "turns.audacity.txt").read_text().splitlines()]
    assert [(float(start), float(end), who) for start, end, who in labels] == expected

    spoken = list(read_turns(folder, margin=0.4))
    assert [(turn.start, turn.end, turn.speaker) for turn in spoken] == expected
    for turn in spoken:
        frames = slice(round(max(turn.start - 0.4, 0) * NARROW), round((turn.end + 0.4) * NARROW))
        np.testing.assert_allclose(turn.audio, separation.mono[turn.source - 1, frames], atol=1e-6)
    assert len(next(read_turns(folder, 2 * NARROW, margin=0.4)).audio) == 2 * len(spoken[0].audio)


def test_the_mono_view_is_at_each_stems_strongest_microphone():
    stems = np.random.default_rng(0).standard_normal((2, 800, 3)) * np.array([[1, 1.2, 0.1], [0.1, 0.3, 1]])[:, None]
    separation = rtbss.Separation(stems, np.zeros((800, 3)), RATE, np.ones(2, bool))
    assert separation.microphones.tolist() == [0, 2]
    np.testing.assert_array_equal(separation.mono, [stems[0, :, 0], stems[1, :, 2]])


def events_of(stems, cuts, latency=0):
    follower, events = rtbss.TurnFollower(latency), []
    for block in np.split(np.pad(stems, [(0, 0), (latency, 0), (0, 0)]), cuts, axis=1):
        events += follower.add(rtbss.Separation(block, 0 * block[0], NARROW, np.ones(len(stems), bool)))
    return events + follower.finish()


@settings(derandomize=True, deadline=None, database=None, max_examples=15)
@given(st.lists(st.integers(0, 5 * NARROW)).map(sorted), st.integers(0, 1000), st.sampled_from([1e-6, 1, 1e4]))
def test_events_are_in_the_inputs_time_whatever_the_blocks_the_latency_and_the_level(cuts, latency, level):
    stems = np.random.default_rng(0).standard_normal((2, 5 * NARROW, 2)) * level * 1e-3
    for stem, start, end in (0, 0, 1), (0, 1.3, 2), (1, 1.5, 3), (0, 3.5, 3.55), (1, 4, 5):
        stems[stem, round(start * NARROW) : round(end * NARROW)] *= 1000
    stems[1, : round(1.5 * NARROW)] = 0.1 * stems[0, : round(1.5 * NARROW)]  # leakage
    times = [(0, "start", 0), (1.5, "start", 1), (2, "stop", 0), (3, "stop", 1), (4, "start", 1), (5, "stop", 1)]
    assert events_of(stems, cuts, latency) == times


def test_events_come_as_json_lines_beside_a_pipe_and_match_the_talk(tmp_path):
    rtbss.Profile.load(result(tmp_path)).named({0: "Zoë", 1: "Bo", 2: "Cy"}).save(tmp_path / "room")
    part, lines = talk().during(0, 10), tmp_path / "events"
    options = ["--rate", NARROW, "--channels", 4, "--profile", tmp_path / "room", "--frozen", "--mono"]
    done = run("stream", *options, "--events", lines, input=part.mix.tobytes())
    assert len(done.stdout_bytes) == len(part.mix) * 5 * 4
    events = [json.loads(line) for line in lines.read_text().splitlines()]
    assert {(event["source"], event["name"]) for event in events} == {(1, "Zoë"), (2, "Bo"), (3, "Cy")}
    found = np.zeros(part.speaks.shape, bool)
    for event in events:
        found[event["source"] - 1, round(100 * event["time"]) :] = event["event"] == "start"
    assert min((found == speaks).mean(axis=1).max() for speaks in part.speaks) > 0.85
    assert "--force" in run("stream", *options, "--events", lines, input=b"").stderr


def test_events_on_standard_output_are_alone_there_also_when_the_result_is_done(tmp_path):
    command = "stream", save(tmp_path / "take.wav", mixture(3)), "-o", tmp_path, "--events", "-", *QUICK_OPTIONS
    for _ in range(2):
        assert {json.loads(line)["event"] for line in run(*command).stdout.splitlines()} == {"start", "stop"}


@pytest.mark.parametrize("way", ["separate", "stream", "recorded pipe"])
def test_stems_at_another_rate_add_up_to_the_input_at_that_rate(tmp_path, way):
    audio = mixture(1)[:-7]
    given = RawInput(io.BytesIO(audio.tobytes()), RATE, 2) if "pipe" in way else save(tmp_path / "take.wav", audio)
    outcome = (separate_file if way == "separate" else stream_file)(given, tmp_path, output_rate=11025, **QUICK)
    np.testing.assert_allclose(total(outcome.folder), soxr.resample(audio, RATE, 11025), atol=1e-5)
    stem, rate = read_audio(outcome.stems[0])
    assert (outcome.summary["sample_rate"], outcome.summary["frames"]) == (rate, len(stem)) == (11025, 11020)


def test_raw_output_at_another_rate(tmp_path):
    take, sink = save(tmp_path / "take.wav", mixture(1)), io.BytesIO()
    stream_pipe(take, sink, output_rate=8000, **QUICK)
    frames = np.frombuffer(sink.getvalue(), "<f4").reshape(-1, 3, 2)
    np.testing.assert_allclose(frames.sum(axis=1), soxr.resample(load(take), RATE, 8000), atol=1e-5)


RATES = st.sampled_from([8000, 11025, 16000, 44100, 48000, 96000])


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.integers(1, 3000), RATES, RATES)
def test_the_length_at_another_rate_is_known_beforehand(frames, rate, new_rate):
    blocks = np.array_split(np.ones((frames, 1), np.float32), 3)
    assert sum(map(len, resampled(blocks, rate, new_rate))) == resampled_length(frames, rate, new_rate)


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(st.lists(st.lists(st.integers(1, 9), min_size=1), min_size=1, max_size=3), st.integers(1, 7))
def test_streams_in_step_keep_every_frame(sizes, frames):
    streams = [np.split(1 + np.arange(sum(each))[:, None], np.cumsum(each)[:-1]) for each in sizes]
    joined = np.concatenate([np.hstack(blocks) for blocks in in_step(streams, frames)])
    for column, each in zip(joined.T, sizes, strict=True):
        assert column.tolist() == [*range(1, sum(each) + 1), *[0] * (max(map(sum, sizes)) - sum(each))]
