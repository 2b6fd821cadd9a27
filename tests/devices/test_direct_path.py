"""The whole way of a block inside the callback, with the real separator, on a simulated clock."""

import time

import numpy as np
import pytest
import soundfile

import rtbss
from rtbss.devices.controls import Controls, routing
from rtbss.devices.keeping.recording_queue import RecordingQueue
from rtbss.devices.path.direct import DirectPath
from rtbss.devices.path.playback import CEILING
from rtbss.devices.path.shedding import Shed
from rtbss.scoring import image_sdr
from rtbss.storage.recorder import Recorder, new_take
from rtbss.streaming.stream import compiled
from rtbss.streaming.tracks import TrackSeparator
from tools.simulated_interface import SimulatedInterface, SimulatedStream
from tools.synthetic import scene

RATE = 16_000
IMAGES = scene(2, 2, seconds=6) * np.float32([1, 0.3])  # so that each stem is heard at the first microphone
IMAGES *= 0.5 / np.abs(IMAGES.sum(axis=0)).max()
MIXTURE = IMAGES.sum(axis=0)
FADED_IN = RATE // 10


def looped(audio):
    return lambda start, frames: audio[np.arange(start, start + frames) % len(audio)]


@pytest.fixture(scope="module")
def knowing():
    """Makes separators that know both talkers, and learn nothing more."""
    with rtbss.Separator(RATE, 2, sources=2) as first:
        first.process(MIXTURE[: 4 * RATE])
    return lambda: rtbss.Separator(RATE, 2, sources=2, realtime=True, profile=first.profile(), frozen=True)


class Bench:
    def __init__(self, separator, period=128, audio=MIXTURE, inputs=(1, 2), outputs=(1, 2, 3), record=None, **options):
        self.separator, self.blocks = separator, []
        self.stream = SimulatedStream(RATE, period, looped(audio), outputs=max(outputs))
        self.stream.listener, self.interface = self.blocks.append, SimulatedInterface(self.stream, self.stream)
        self.controls = Controls(routing(2, len(outputs), mix=False))
        self.recorder = record and RecordingQueue(
            Recorder(new_take(record), RATE, len(inputs), 2, options.get("columns"))
        )
        ends = inputs, outputs, self.controls, self.recorder
        self.path = DirectPath(self.interface, separator, compiled(separator), *ends, **options)

    def run(self, seconds):
        self.interface.run(self.path, seconds, longest_sleep=0.02)

    def heard(self):
        return np.concatenate(self.blocks)

    def take(self):
        self.path.finish()
        self.recorder.close()
        return {path.stem: soundfile.read(path, dtype="float32")[0] for path in self.recorder.folder.glob("*.wav")}


def test_outputs_and_take_are_those_of_process_for_any_periods_and_laps_of_the_trail(knowing, tmp_path):
    spare = np.column_stack([MIXTURE[:, 1], MIXTURE[::-1, 0], MIXTURE[:, 0]])
    options = {"inputs": (1, 2, 3), "columns": [2, 0], "outputs": (4, 1, 2), "record": tmp_path, "duration": 5.4321}
    bench, rng, tapped = Bench(knowing(), audio=spare, **options), np.random.default_rng(0), []
    bench.path.taps.append(tapped.append)
    while not bench.path.finished:
        bench.stream.period = int(rng.choice([16, 100, 128, 1024, 2500]))
        bench.run(0.2)
    frames, latency, heard, take = round(5.4321 * RATE), bench.separator.latency, bench.heard(), bench.take()

    expected = knowing().process(MIXTURE)
    parts = np.concatenate([expected.stems, expected.background[None]])
    assert parts.std(axis=1).min() > 1e-4
    np.testing.assert_array_equal(heard[FADED_IN:frames, [3, 0, 1]], parts[:, FADED_IN:frames, 0].T)
    assert not heard[:, 2].any()
    for name, part in zip(("source_1", "source_2", "background"), parts, strict=True):
        np.testing.assert_array_equal(take[name], part[latency : latency + frames])
    np.testing.assert_array_equal(take["all_inputs"], spare[:frames])
    np.testing.assert_array_equal(np.concatenate(tapped, axis=1)[0], take["source_1"])
    assert (bench.path.dropouts, bench.path.latency_seconds) == (0, latency / RATE)


def test_it_learns_from_what_the_callback_heard():
    with rtbss.Separator(RATE, 2, sources=2, realtime=True) as separator:
        bench = Bench(separator)
        while bench.interface.now < 6:
            bench.run(0.03)
            while (lesson := separator._engine._hand_over._pending) and not lesson.done():
                time.sleep(0.001)
    heard = bench.heard()[3 * RATE + separator.latency : 6 * RATE, :2]
    assert image_sdr(IMAGES[:, 3 * RATE : 3 * RATE + len(heard), :1], heard.T[:, :, None]).min() > 8
    assert bench.path.active.any()


@pytest.mark.parametrize(("stall", "lost"), [(3, 0), (5, 0.98)])
def test_the_outputs_go_on_while_python_is_away_and_a_take_keeps_its_time(knowing, stall, lost, tmp_path):
    bench = Bench(knowing(), record=tmp_path)
    bench.run(0.5)
    bench.interface.stall(stall)
    bench.run(0.3)
    heard, take = bench.heard().sum(axis=1)[bench.separator.latency :], bench.take()
    np.testing.assert_allclose(heard[FADED_IN:], MIXTURE[FADED_IN : len(heard), 0], atol=1e-6)
    kept = take["input"].any(axis=1)
    assert len(kept) == len(heard)
    np.testing.assert_array_equal(take["input"][kept], MIXTURE[: len(kept)][kept])
    np.testing.assert_allclose(take["source_1"] + take["source_2"] + take["background"], take["input"], atol=1e-6)
    assert (bench.path.dropouts, bench.path.dropped_frames / RATE) == (bool(lost), pytest.approx(lost, abs=0.05))


def test_time_in_which_the_callback_was_stopped_too_is_in_the_take(knowing, tmp_path):
    bench = Bench(knowing(), record=tmp_path)
    bench.run(0.5)
    bench.interface.suspend(2)
    bench.run(0.5)
    audio = bench.take()["input"]
    assert (bench.path.dropouts, len(audio) / RATE) == (1, pytest.approx(3, abs=0.05))
    assert not audio[round(0.55 * RATE) : round(2.45 * RATE)].any()


def test_controls_and_limiter_act_on_bad_input_and_the_end_fades(knowing):
    audio = MIXTURE.copy()
    audio[::500] = np.nan
    bench = Bench(knowing(), audio=audio, outputs=(1, 2, 1))
    bench.controls.mute(1)
    for stem in 0, "background":
        bench.controls.set_gain(stem, 24)
    bench.run(2)
    np.testing.assert_allclose(np.abs(bench.heard()[FADED_IN:]).max(axis=0), [CEILING, 0])
    assert bench.separator.bad_samples == pytest.approx(2 * 2 * RATE / 500, abs=4)
    bench.path.finish()
    while bench.path.sounding:
        bench.interface.stall(0.005)
    assert not bench.heard()[-128:].any()


def test_a_callback_that_is_late_sheds_learning_and_then_separation_until_it_is_over(knowing):
    bench = Bench(knowing(), outputs=(1, 2))
    bench.run(1)
    seen = []
    for _ in range(50):
        bench.stream.busy_seconds += 0.05 * (0.01 if bench.path.shed == Shed.SEPARATION else 1.2)
        bench.stream.late += bench.path.shed < Shed.SEPARATION
        bench.run(0.05)
        seen.append(bench.path.shed)
    assert list(dict.fromkeys(seen)) == list(Shed)
    assert bench.path.dropouts
    end = bench.stream.frames - bench.separator.latency
    np.testing.assert_allclose(bench.heard()[-FADED_IN:], MIXTURE[end - FADED_IN : end], atol=1e-6)
    assert not bench.path.active.any()
    bench.run(5.5)
    assert bench.path.shed < Shed.SEPARATION
    assert bench.path.active.any()


def test_each_output_is_its_input_as_the_debleeder_cleans_it_and_the_talker_is_told():
    turns = np.repeat([1, 0], 3 * RATE) == np.arange(2)[:, None]
    voices = IMAGES[:, :, 0] * turns
    audio = (voices + 0.2 * np.roll(voices[::-1], 20, axis=1)).T
    audio = np.float32(audio + 1e-4 * np.random.default_rng(0).standard_normal(audio.shape))
    bench, active = Bench(TrackSeparator(rtbss.Debleeder(RATE, 2, realtime=True, frozen=True)), audio=audio), []
    for _ in range(58):
        bench.run(0.1)
        active.append(bench.path.active)
    heard, tracks = bench.heard()[: len(audio)], rtbss.Debleeder(RATE, 2, frozen=True).process(audio)
    np.testing.assert_array_equal(heard[FADED_IN:, :2], tracks[FADED_IN : len(heard)])
    assert np.sum(heard[RATE : 3 * RATE, 0] ** 2) < 0.5 * np.sum(audio[RATE : 3 * RATE, 0] ** 2)
    np.testing.assert_allclose([np.mean(active[10:25], axis=0), np.mean(active[40:], axis=0)], 1 - np.eye(2), atol=0.2)


def test_a_call_gets_no_track_that_an_overload_left_with_its_bleed():
    bench, tapped = Bench(TrackSeparator(rtbss.Debleeder(RATE, 2, realtime=True, frozen=True))), []
    bench.path.taps.append(tapped.append)
    while bench.path.shed < Shed.SEPARATION:
        bench.stream.busy_seconds += 0.06
        bench.stream.late += 1
        bench.run(0.05)
    before = len(tapped)
    bench.run(0.5)
    assert [np.concatenate(part, axis=1).any() for part in (tapped[:before], tapped[before:])] == [True, False]
