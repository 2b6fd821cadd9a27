"""The virtual microphone, on a private PulseAudio server."""

import os
import signal
import sys
import time

import numpy as np
import pytest
import soundfile

import rtbss
from rtbss.devices import Controls, DeviceError
from rtbss.devices.call import pipe_source, virtual_microphone
from rtbss.devices.call.pipe_source import PipeSource
from rtbss.devices.call.virtual_microphone import VoiceMix
from rtbss.devices.remote.commands import obey
from rtbss.files.demo import demo_images
from tests.devices.conftest import Program
from tests.devices.serving import HERTZ, RATE, TONES, serving, tones_in
from tests.devices.stand_in import SHARE
from tools import pulse_rig
from tools.jack_rig import Rig, delay_of, wait_until
from tools.osc_traffic import Traffic

NAME, SOURCE = "rtbss microphone", "rtbss.rtbss_microphone"
OWN_SOURCES = ["speakers.monitor", "microphone"]


@pytest.fixture(scope="module")
def private_server():
    if reason := pulse_rig.missing():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
    with pulse_rig.Server() as server:
        yield server


@pytest.fixture
def pulse(private_server, monkeypatch):
    for name, value in private_server.environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(virtual_microphone, "CHECK_SECONDS", 0.1)
    yield private_server
    assert private_server.sources() == OWN_SOURCES


@pytest.fixture
def live(pulse, tmp_path):
    started = []

    def start(module, *options):
        started.append(Program(["-m", module, "live", *options], dict(os.environ), tmp_path, ""))
        started[-1].until_it_says("The virtual microphone")
        return started[-1]

    yield start
    for program in started:
        program.process.kill()
        program.process.wait()


def until_it_carries(pulse, levels, source=SOURCE):
    """Of the two tones."""

    def heard():
        spectrum = np.abs(np.fft.rfft(pulse.record(source, 0.3, RATE)[-RATE // 10 :])) / (RATE // 20)
        return spectrum[HERTZ // 10]

    wait_until(lambda: np.allclose(heard(), levels, rtol=0.02, atol=1e-4), f"tones at {levels}")


def test_a_recorder_hears_the_chosen_person_and_not_the_others(pulse, live, tmp_path):
    images, rate = demo_images()
    result = rtbss.separate(images.sum(axis=0), rate)
    result.profile.save(tmp_path / "room")
    # Each talker's loudest second and a half, all at once and over and over.
    span = 3 * rate // 2
    energy = np.cumsum(images[..., 0] ** 2, axis=1)
    starts = (energy[:, span:] - energy[:, :-span]).argmax(axis=1)
    talkers = np.stack([np.tile(image[start:][:span], (40, 1)) for image, start in zip(images, starts, strict=True)])
    soundfile.write(tmp_path / "talk.wav", talkers.sum(axis=0), rate, "FLOAT")
    stem = np.abs(np.einsum("sfc,fc->s", result.stems, images[1])).argmax()
    (tmp_path / "call.toml").write_text(f"virtual-mic = 'Anna'\n[stems.{stem + 1}]\nname = 'Anna'")

    run = live("rtbss", "--setup", "call.toml", "--file", "talk.wav", "--profile", "room", "--frozen")
    heard = pulse.record(SOURCE, 2, rate)[-span:]
    assert (pulse.ask("get-default-source"), pulse.ask("get-default-sink")) == ("microphone", "speakers")
    run.process.terminate()
    assert "'rtbss microphone' carries Anna" in run.ends()

    delay = delay_of(np.tile(heard, 2), talkers[1, :span, 0])
    voices = np.roll(talkers[:, :span], delay, axis=1)
    weights = np.linalg.lstsq(np.hstack(list(voices)), heard)[0].reshape(3, -1)
    powers = (np.einsum("sfc,sc->sf", voices, weights) ** 2).sum(axis=1)
    assert powers[1] > 10 * (powers[0] + powers[2])
    assert powers[1] > 0.6 * (heard**2).sum()


def test_it_follows_the_choice_and_the_mutes_and_outlasts_its_server(pulse, tmp_path):
    with serving(tmp_path, virtual_mic="voices", strips={0: {"gain_db": -6}}) as supervisor:
        until_it_carries(pulse, SHARE * np.array([0.2, 0.2]))
        obey(supervisor.run, "virtual_mic", 1)
        until_it_carries(pulse, [0, SHARE * 0.2])
        pulse.stop()
        wait_until(lambda: supervisor.notices, "the loss")
        pulse.start()
        wait_until(lambda: "The virtual microphone is back." in supervisor.notices, "the microphone")
        until_it_carries(pulse, [0, SHARE * 0.2])
        obey(supervisor.run, "mute_all")
        until_it_carries(pulse, [0, 0])


def test_a_node_feeds_one_of_its_own_name_and_takes_the_choice_over_osc(pulse, server, python):
    with Rig(server, TONES[:RATE], 0) as rig, Traffic(0) as controller:
        options = "node", "--name", "desk", "--buffer", 600, "--virtual-mic", 1, *controller.options
        run = python("-m", "tests.devices.stand_in", *options, **pulse.environment)
        run.until_it_says("The virtual microphone 'desk microphone' carries Stem 1")
        for number, microphone in enumerate(rig.microphones, 1):
            rig.client.connect(microphone, f"desk:in_{number}")
        controller.send("/rtbss/virtual_mic", 2)
        until_it_carries(pulse, [0, SHARE * 0.2], "rtbss.desk_microphone")
        controller.send("/rtbss/quit")
        run.ends()


def test_solo_and_bypass_let_nobody_else_in_and_nothing_passes_full_scale():
    controls, stems = Controls(np.eye(3, 2)), np.full((2, 4000, 2), 0.5, np.float32)
    controls.virtual_mic, controls.bypass = 0, True
    controls.solo(1)
    mix = VoiceMix(controls, RATE, 2)
    assert mix.process(stems)[-1] == pytest.approx(0.5, abs=1e-3)
    controls.set_gain(0, 24)
    assert 0.9 < mix.process(stems).max() < 1
    controls.mute(0)
    assert mix.process(stems)[-1] == 0


def test_one_that_a_killed_run_left_is_replaced_and_one_in_use_is_not(pulse, live, tmp_path):
    options = "tests.devices.stand_in", "--file", tones_in(tmp_path), "--virtual-mic", "2"
    killed = live(*options)
    with pytest.raises(rtbss.InputError, match="another run has the virtual microphone"):
        PipeSource(NAME)
    killed.process.kill()
    killed.ends(-signal.SIGKILL)
    run = live(*options)
    assert pulse.sources() == [*OWN_SOURCES, SOURCE]
    until_it_carries(pulse, [0, SHARE * 0.2])
    run.process.send_signal(signal.SIGINT)
    run.ends()


def test_it_is_removed_after_an_error(pulse, tmp_path):
    with pytest.raises(rtbss.InputError, match="no stem 'Ana', only 1 to 3"), serving(tmp_path, virtual_mic="Ana"):
        pass


def test_a_name_stays_text_and_several_can_stand_side_by_side(pulse):
    names = ['Zoë\'s "mic" \\ rate=1 $(x)', "a b", "a_b"]
    sources = [PipeSource(name) for name in names]
    shown = {source.description for source in sources[0]._server.source_list()}
    for source in sources:
        source.close()
    assert shown >= {"Zoë’s ”mic” ⧵ rate=1 $(x)", "a b", "a_b"}


def test_a_call_that_joins_late_hears_nothing_old(pulse, monkeypatch):
    monkeypatch.setattr(pipe_source, "MOST_AHEAD", 10)
    source = PipeSource(NAME)
    pulse.ask("suspend-source", SOURCE, "1")
    for second in range(3):
        for _ in range(100):
            source.write(np.full(pipe_source.RATE // 100, second))
    waiting = np.frombuffer(source._pipe.read(2**20) or b"", "<f4")
    source.close()
    assert set(waiting) <= {2}
    assert len(waiting) <= 0.11 * pipe_source.RATE


def test_audio_is_passed_on_no_faster_than_it_could_be_heard(pulse, monkeypatch):
    source, written = PipeSource(NAME), []
    monkeypatch.setattr(source._pipe, "write", written.append)
    began = time.monotonic()
    for _ in range(300):
        source.write(np.zeros(pipe_source.RATE // 10))
    assert 5 <= len(written) <= 6 + 11 * (time.monotonic() - began)
    source.close()


def test_a_long_block_after_a_stall_does_not_put_off_what_follows(pulse, monkeypatch):
    source, written = PipeSource(NAME), []
    monkeypatch.setattr(source._pipe, "write", lambda data: written.append(np.frombuffer(data, "<f4")))
    source.write(np.linspace(0, 1, 3 * pipe_source.RATE))
    source.write(np.full(100, 2))
    source.close()
    assert [(block.min() > 0.9, block[-1]) for block in written] == [(True, 1), (True, 2)]


def test_a_run_that_listens_to_its_own_microphone_is_ended(pulse, tmp_path):
    import pulsectl

    with (
        pytest.raises(DeviceError, match="the input is the virtual microphone"),
        serving(tmp_path, virtual_mic=0) as supervisor,
    ):
        pulse.record(SOURCE, 0.3)  # as another process may
        assert supervisor.connected
        with pulsectl.Pulse() as client:
            while supervisor.connected:
                client.get_peak_sample(SOURCE, 0.3)


def test_without_a_server_or_on_another_system_it_says_what_is_needed(pulse, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("PULSE_SERVER", f"unix:{pulse.folder}/unused")
        with pytest.raises(DeviceError, match="needs PipeWire or PulseAudio to be running"):
            PipeSource(NAME)
        patch.setattr(sys, "platform", "darwin")
        with pytest.raises(rtbss.InputError, match="BlackHole"):
            PipeSource(NAME)
