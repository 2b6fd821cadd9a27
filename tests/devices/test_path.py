"""The audio path on simulated clocks, where every sample is known."""

import numpy as np
import pytest
import soundfile

from rtbss.devices.controls import Controls, routing
from rtbss.devices.keeping.recording_queue import RecordingQueue
from rtbss.devices.path.buffered import BufferedPath
from rtbss.devices.path.detour import Detour
from rtbss.devices.path.playback import CEILING
from rtbss.devices.path.shedding import Shed
from rtbss.storage.reading import Recording
from rtbss.storage.recorder import Recorder, new_take
from tests.devices.stand_in import SHARE, StandIn
from tools.jack_rig import delay_of
from tools.simulated_interface import SimulatedInterface, SimulatedStream

RATE, PERIOD = 16_000, 128
NOISE = np.random.default_rng(0).uniform(-0.5, 0.5, (30 * RATE, 2)).astype(np.float32)


def noise(start, frames):
    return NOISE[start : start + frames]


def tone(start, frames):
    return np.tile(0.5 * np.sin(2 * np.pi * 440 / RATE * np.arange(start, start + frames))[:, None], 2)


class Bench:
    def __init__(self, stream_in=None, stream_out=None, inputs=(1, 2), record=None, **options):
        self.separator = StandIn(RATE, 2, sources=2)
        if stream_in is None and stream_out is None:
            stream_in = stream_out = SimulatedStream(RATE, PERIOD, noise, outputs=2)
        self.interface, self.blocks = SimulatedInterface(stream_in, stream_out), []
        if stream_out:
            stream_out.listener = self.blocks.append
        self.controls = Controls(routing(2, 2 if stream_out else 0, mix=False))
        self.recorder = record and RecordingQueue(Recorder(new_take(record), RATE, 2, 2))
        self.path = BufferedPath(
            self.interface, self.separator, inputs, (1, 2), self.controls, self.recorder, **options
        )

    def run(self, seconds, **options):
        self.interface.run(self.path, seconds, **options)

    def cost(self, share):
        """From now on, the separator takes `share()` of its audio's time."""

        def process(block):
            self.interface.stall(share() * len(block) / RATE)
            return StandIn.process(self.separator, block)

        self.separator.process = process

    def heard(self):
        return np.concatenate(self.blocks)

    def assert_exact_for_the_last(self, frames, share=SHARE):
        heard, delay = self.heard(), round(self.path.latency_seconds * RATE)
        np.testing.assert_array_equal(heard[-frames:], share * noise(len(heard) - frames - delay, frames))

    def take(self):
        self.path.finish()
        self.recorder.close()
        names = "input", "source_1", "source_2", "background"
        return [soundfile.read(self.recorder.folder / f"{name}.wav", dtype="float32")[0] for name in names]


def test_stems_come_out_exactly_and_at_the_stated_latency_for_laps_of_the_ring():
    bench = Bench()
    bench.run(10)
    bench.assert_exact_for_the_last(9 * RATE)
    assert bench.path.dropouts == 0


def test_the_default_round_trip_at_48_khz_is_within_50_ms():
    stream = SimulatedStream(48_000, 256, noise, outputs=2)
    separator = StandIn(48_000, 2, sources=2)
    separator.latency, separator.hop = 768, 384
    path = BufferedPath(SimulatedInterface(stream, stream), separator, (1, 2), (1, 2), Controls(np.eye(3, 2)))
    assert path.latency_seconds + 2 * 256 / 48_000 <= 0.050


def test_a_long_hop_gets_time_for_its_work(monkeypatch):
    monkeypatch.setattr(StandIn, "hop", 1024)
    bench = Bench()
    for _ in range(20):
        bench.run(0.032)
        bench.interface.stall(0.032)  # half a core
    bench.assert_exact_for_the_last(RATE // 2)
    assert bench.path.dropouts == 0


@pytest.mark.parametrize("stall", [0.1, 0.7, 2.0, 6.0], ids=["brief", "long", "passed over", "rings run out"])
def test_after_an_overload_it_resumes_at_the_same_latency_and_counts_the_gap(stall, tmp_path):
    bench = Bench(record=tmp_path)
    bench.run(5)
    bench.interface.stall(stall)
    in_the_gap = len(bench.heard())
    bench.run(2)

    bench.assert_exact_for_the_last(RATE)
    assert bench.path.dropouts == 1
    assert bench.path.dropped_frames / RATE == pytest.approx(stall, abs=0.05)
    heard = bench.heard()
    assert not heard[round(5.05 * RATE) : in_the_gap].any()  # silence, and not the ring's last lap
    back = in_the_gap + np.flatnonzero(heard[in_the_gap:, 0])[0]
    assert np.abs(heard[back : back + 16]).max() < 0.02  # it fades in

    audio, first, second, background = bench.take()
    assert len(audio) / RATE == pytest.approx(7 + stall, abs=0.03)
    np.testing.assert_allclose(first + second + background, audio, atol=1e-6)
    kept = len(audio) if stall < 4 else 8 * RATE
    np.testing.assert_array_equal(audio[:kept], NOISE[:kept])
    separated = first[:, 0] != 0
    assert separated[: round(4.9 * RATE)].all()
    assert separated[-RATE:].all()
    assert separated.all() == (stall < 1)
    np.testing.assert_array_equal(first[separated, 0], SHARE * audio[separated, 0])


@pytest.mark.parametrize("outputs", [0, 2])
@pytest.mark.parametrize("stopped", [0.8, 13])
def test_a_take_keeps_true_time_when_the_callback_is_stopped_too(stopped, outputs, tmp_path):
    stream = SimulatedStream(RATE, PERIOD, noise, outputs=outputs)
    bench = Bench(stream, stream if outputs else None, record=tmp_path)
    bench.run(1)
    bench.interface.suspend(stopped)
    bench.run(1)
    assert bench.path.dropouts == 1
    assert bench.path.dropped_frames / RATE == pytest.approx(stopped, abs=0.2)
    audio, first, second, background = bench.take()
    assert len(audio) / RATE == pytest.approx(2 + stopped, abs=0.02)
    assert delay_of(audio[-RATE // 2 :, 0], NOISE[len(audio) - RATE // 2 : len(audio), 0]) == pytest.approx(0, abs=160)
    assert not audio[round(1.02 * RATE) : round((0.98 + stopped) * RATE)].any()
    np.testing.assert_array_equal(first[:, 0], SHARE * audio[:, 0])
    np.testing.assert_allclose(first + second + background, audio, atol=1e-6)


@pytest.mark.parametrize("late", [0.3, 3])
def test_a_run_that_ends_while_it_is_late_keeps_all_that_had_arrived(late, tmp_path):
    bench = Bench(record=tmp_path)
    bench.run(0.5)
    bench.interface.stall(late)
    audio, first, second, background = bench.take()
    np.testing.assert_array_equal(audio, NOISE[: bench.interface.input.frames])
    np.testing.assert_allclose(first + second + background, audio, atol=1e-6)


def test_audio_that_a_sound_server_kept_through_a_stop_is_no_gap(tmp_path):
    bench = Bench(stream := SimulatedStream(RATE, PERIOD, noise), record=tmp_path)
    bench.run(1)
    bench.interface.now += 1.5
    for seconds in np.linspace(1.1, 2.5, 10):  # in bursts, with the worker looking in between
        stream.run_until(seconds)
        bench.path.step()
    bench.run(1)
    audio, *_ = bench.take()
    np.testing.assert_array_equal(audio, NOISE[: len(audio)])
    assert bench.path.dropouts == 0


def test_learning_is_shed_first_and_taken_up_again():
    bench = Bench()
    bench.run(1)
    bench.cost(lambda: 0.6 if bench.separator.learning.paused else 1.3)
    bench.run(3)
    assert bench.path.shed == Shed.LEARNING
    assert bench.path.unseparated_frames < RATE // 4  # the backlog
    bench.assert_exact_for_the_last(RATE)
    bench.cost(lambda: 0.6)
    bench.run(5)
    assert not bench.separator.learning.paused


@pytest.mark.parametrize(("share", "shed"), [(0.6, Shed.LEARNING), (0.1, Shed.NOTHING)])
def test_dropouts_that_keep_coming_pause_learning_if_the_load_is_high(share, shed):
    bench = Bench()
    bench.cost(lambda: share)
    for _ in range(8):
        bench.run(0.5)
        bench.interface.stall(0.05)
    assert bench.path.shed == shed


@pytest.mark.parametrize("share", [1.1, 3, 10])
def test_under_lasting_overload_the_microphones_pass_through_until_it_is_over(share, tmp_path):
    bench = Bench(record=tmp_path)
    bench.run(0.5)
    bench.cost(lambda: share)
    bench.run(4.5)
    assert bench.path.shed == Shed.SEPARATION
    bench.assert_exact_for_the_last(RATE, share=1)
    start = len(bench.heard())
    bench.run(5)  # with one trial that fails
    assert bench.path.shed == Shed.SEPARATION
    assert 0 < np.count_nonzero(~bench.heard()[start:].any(axis=1)) < 0.6 * RATE
    bench.cost(lambda: 0.1)
    bench.run(11)
    bench.assert_exact_for_the_last(RATE)

    audio, first, second, background = bench.take()
    np.testing.assert_array_equal(audio, NOISE[: len(audio)])
    np.testing.assert_allclose(first + second + background, audio, atol=1e-6)
    separated = first[:, 0] != 0
    np.testing.assert_array_equal(first[separated, 0], SHARE * audio[separated, 0])


def test_if_learning_is_paused_before_anyone_is_found_the_microphones_are_heard():
    bench = Bench()
    bench.separator._owns[:] = 0
    bench.cost(lambda: 0.1 if bench.separator.learning.paused else 2)
    bench.run(3)
    assert bench.path.shed == Shed.SEPARATION
    bench.assert_exact_for_the_last(RATE, share=1)


def test_passing_through_keeps_each_output_as_low_as_it_was_set():
    bench = Bench()
    bench.controls.mute(0)
    bench.controls.set_gain(1, -20)
    bench.cost(lambda: 3)
    bench.run(4)
    np.testing.assert_allclose(np.abs(bench.heard()[-RATE:]).max(axis=0), [0, 0.05], atol=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_the_way_around_the_separator_loses_and_moves_nothing_for_any_blocks(seed):
    rng, detour, pieces = np.random.default_rng(seed), Detour(StandIn(RATE, 2, sources=2)), []
    for block in np.split(NOISE[:RATE], np.sort(rng.choice(RATE, 80))):
        pieces.append((detour.separate if rng.random() < 0.5 else detour.pass_through)(block))
    first = np.concatenate([piece.stems[0, :, 0] for piece in pieces])[StandIn.latency :]
    total = np.concatenate([piece.stems.sum(axis=0) + piece.background for piece in pieces])[StandIn.latency :]
    np.testing.assert_allclose(total, NOISE[: len(total)], atol=1e-6)
    np.testing.assert_allclose(first[first != 0], SHARE * total[first != 0, 0], atol=1e-6)


def test_a_file_that_nobody_hears_keeps_to_the_clock_and_waits_for_a_slow_computer(tmp_path):
    soundfile.write(tmp_path / "in.wav", NOISE[: 4 * RATE], RATE, "FLOAT")
    bench = Bench(SimulatedStream(RATE, PERIOD), None, Recording(tmp_path / "in.wav"), record=tmp_path)
    bench.run(1)
    assert bench.path.frames / RATE == pytest.approx(1, abs=0.01)
    bench.cost(lambda: 3)
    bench.run(20)
    np.testing.assert_array_equal(bench.take()[1][:, 0], SHARE * NOISE[: 4 * RATE, 0])


@pytest.mark.parametrize(("out_rate", "ppm"), [(RATE, 200), (RATE, -200), (22_050, 0), (8_000, 100)])
def test_a_drifting_output_is_followed_without_a_click(out_rate, ppm):
    stream_out = SimulatedStream(out_rate, 256, outputs=2, ppm=ppm)
    bench = Bench(SimulatedStream(RATE, 256, tone), stream_out)
    bench.run(70, longest_sleep=0.006)

    heard = bench.heard()[out_rate:, 0].astype(float)
    turn = 2 * np.pi * 440 / stream_out.true_rate
    assert np.abs(heard[2:] - 2 * np.cos(turn) * heard[1:-1] + heard[:-2]).max() < 5e-4
    assert np.abs(heard[-out_rate:]).max() == pytest.approx(0.5 * SHARE, rel=0.01)
    phase = np.unwrap(
        np.angle(
            (heard * np.exp(-1j * turn * np.arange(len(heard))))[: len(heard) // 800 * 800].reshape(-1, 800).sum(1)
        )
    )
    assert np.ptp(phase) / (2 * np.pi * 440) < 0.002  # seconds of latency; 200 ppm would make 0.014
    assert bench.path.keeper.loop.drift * 1e6 == pytest.approx(ppm, abs=40)
    assert bench.path.dropouts == 0


def test_when_one_of_two_devices_loses_frames_the_latency_comes_back():
    stream_in, stream_out = SimulatedStream(RATE, PERIOD, noise), SimulatedStream(RATE, PERIOD, outputs=2)
    bench = Bench(stream_in, stream_out)
    bench.run(1)
    stream_in.frames += 30 * PERIOD
    bench.run(10)
    heard = bench.heard()
    delay = delay_of(heard[-RATE // 2 :, 0], NOISE[len(heard) - RATE // 2 : len(heard), 0])
    assert delay / RATE == pytest.approx(bench.path.latency_seconds, abs=0.002)
    assert 1 <= bench.path.dropouts <= 3


def test_when_the_server_lengthens_its_period_the_buffer_follows():
    bench = Bench()
    bench.run(1)
    bench.interface.output.period = 2048
    bench.run(2)
    bench.assert_exact_for_the_last(RATE)


def test_the_outputs_never_pass_full_scale_whatever_comes_in():
    def hostile(start, frames):
        block = noise(start, frames) * np.float32(3e38 if start // 2048 % 4 == 0 else 2)
        block[::50] = np.nan
        return block

    bench = Bench(SimulatedStream(RATE, PERIOD, hostile), SimulatedStream(44_100, PERIOD, outputs=2))
    bench.controls.set_gain(0, 24)
    bench.run(2)
    assert np.abs(bench.heard()).max() == pytest.approx(CEILING)
    assert bench.path.monitor.peaks.max() > 1


def test_a_loud_tone_is_turned_down_and_not_clipped():
    stream = SimulatedStream(RATE, PERIOD, tone, outputs=2)
    bench = Bench(stream, stream)
    bench.controls.set_gain(0, 24)
    bench.run(2)
    spectrum = np.abs(np.fft.rfft(bench.heard()[-RATE:, 0])) ** 2
    assert spectrum[440] > 1e4 * (spectrum.sum() - spectrum[440])


def test_input_alone_is_recorded_for_exactly_its_duration(tmp_path):
    bench = Bench(SimulatedStream(RATE, PERIOD, noise), record=tmp_path, duration=1.2345)
    bench.run(5)
    audio, _, second, _ = bench.take()
    np.testing.assert_array_equal(audio, NOISE[: round(1.2345 * RATE)])
    np.testing.assert_array_equal(second, audio * np.float32([0, SHARE]))


@pytest.mark.parametrize("out_rate", [RATE, 44_100])
def test_a_file_plays_from_its_first_sample_to_its_last_at_the_right_pitch(out_rate, tmp_path):
    audio = (tone(0, 6 * RATE) * np.hanning(6 * RATE)[:, None] ** 0.5).astype(np.float32)
    soundfile.write(tmp_path / "in.wav", audio, RATE, "FLOAT")
    bench = Bench(None, SimulatedStream(out_rate, PERIOD, outputs=2), Recording(tmp_path / "in.wav"))
    bench.run(10)
    bench.path.finish()
    bench.interface.stall(0.2)

    heard = bench.heard()[:, 1]
    time = np.arange(len(heard)) / out_rate - bench.path.latency_seconds
    envelope = np.interp(time * RATE, np.arange(6 * RATE), np.hanning(6 * RATE) ** 0.5)
    ideal = SHARE * 0.5 * envelope * np.sin(2 * np.pi * 440 * time)
    assert np.sum((heard - ideal) ** 2) < 1e-4 * np.sum(ideal**2)
    assert bench.path.dropouts == 0
