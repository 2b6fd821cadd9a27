"""`rtbss live` on a private JACK server, around a separator whose every sample is known."""

import signal
import time

import numpy as np
import pytest
import soundfile

from rtbss.devices import Live
from tests.devices.stand_in import SHARE, StandIn
from tools.jack_rig import Rig, delay_of, wait_until

RATE = 16_000
NOISE = np.random.default_rng(0).uniform(-0.5, 0.5, (60 * RATE, 4)).astype(np.float32)
ROUND_TRIP = StandIn.latency + 600 * RATE // 1000 + 256  # with the buffer, and a period for the graph's loop


def sounds(rig, frames=RATE // 2):
    """Wait for this much sound past the fade-in, and return its first frame."""
    wait_until(lambda: rig.frames and rig.captured().any(), "sound")
    start = np.flatnonzero(rig.captured().any(axis=1))[0] + RATE // 10
    wait_until(lambda: rig.frames > start + frames, "more sound")
    return start


def assert_exact(rig, start, routes, frames=RATE // 2, delay=ROUND_TRIP):
    """`routes` is (microphones, outputs)."""
    expected = rig.sent(start - delay, frames) @ np.float32(routes)
    np.testing.assert_allclose(rig.captured()[start : start + frames], expected, atol=1e-7)


def read_take(folder):
    files = {path.stem: soundfile.read(path, dtype="float32")[0] for path in folder.glob("take_001/*.wav")}
    assert {"input", "source_1", "source_2", "background"} <= files.keys()
    return files


def assert_whole(take):
    assert len(take["input"]) > 0
    assert len({len(audio) for audio in take.values()}) == 1
    np.testing.assert_array_equal(take["source_1"][:, 0], SHARE * take["input"][:, 0])


def test_devices_lists_the_rig(server, python):
    with Rig(server, NOISE[:, :2], 4, name="Studio Rig"):
        rows = [line.split() for line in python("-m", "rtbss", "devices").ends().splitlines()]
    assert ["Studio", "Rig", "2", "4", "16000", "JACK"] in [row[1:7] for row in rows]


def test_inputs_with_signal_go_to_the_mapped_outputs_and_into_the_take(server, stand_in, tmp_path):
    with Rig(server, NOISE * [0, 1, 0, 1], 4, name="Studio Rig") as rig:
        said = stand_in("--device udio --sources 2 --outputs 4,2 --duration 1.5 --record takes").ends()
        routes = np.zeros((4, 4))
        routes[1, 3] = routes[3, 1] = SHARE
        assert_exact(rig, sounds(rig), routes)
    assert "Inputs 2, 4 carry signal" in said
    assert f"about {1000 * (ROUND_TRIP + 256) / RATE:.0f} ms later" in said  # PortAudio itself says a day
    assert "0 dropouts" in said
    assert "muted" not in said
    assert_whole(take := read_take(tmp_path / "takes"))
    start = -delay_of(take["input"][:, 0], NOISE[:, 1])
    np.testing.assert_array_equal(take["input"], rig.sent(start, 3 * RATE // 2)[:, [1, 3]])


def test_the_take_keeps_a_microphone_that_was_muted_at_the_start(server, stand_in, tmp_path):
    with Rig(server, NOISE[:, :3], 0) as rig:
        rig.gains[1] = 0
        run = stand_in("--device rig --sources 2 --record .")
        run.until_it_says("all_inputs.wav keeps inputs 1 to 3")
        rig.gains[1] = 1
        kept = tmp_path / "take_001/all_inputs.wav"
        wait_until(lambda: np.count_nonzero(soundfile.read(kept)[0][:, 1]) > RATE // 4, "the microphone")
        run.process.terminate()
        assert "Inputs 1, 3 carry signal" in run.ends()
    assert_whole(take := read_take(tmp_path))
    np.testing.assert_array_equal(take["input"], take["all_inputs"][:, [0, 2]])
    end = take["all_inputs"][-RATE // 4 :]
    np.testing.assert_array_equal(end, rig.sent(-delay_of(end[:, 0], NOISE[:, 0]), len(end)))


def test_time_in_which_the_process_was_stopped_is_in_the_take_and_is_counted(server, stand_in, tmp_path):
    with Rig(server, NOISE[:, :2], 2):
        run = stand_in("--device rig --sources 2 --record .", STAND_IN_GAPS="1")
        run.until_it_says("Recording to")
        wait_until(lambda: soundfile.info(tmp_path / "take_001/input.wav").frames, "a write")
        run.process.send_signal(signal.SIGSTOP)
        time.sleep(1.5)
        run.process.send_signal(signal.SIGCONT)
        run.until_it_says("Dropout")
        run.process.terminate()
        assert "0 dropouts" not in run.ends()
    assert_whole(take := read_take(tmp_path))
    assert np.count_nonzero(~take["input"].any(axis=1)) > RATE


def test_under_lasting_overload_the_microphones_are_heard_and_the_run_is_no_success(server, stand_in):
    with Rig(server, NOISE[:, :2], 2) as rig:
        run = stand_in("--device rig --sources 2 --duration 4.5", STAND_IN_COST="5")
        said = run.ends(1)
        heard = rig.captured()
    assert "Warning, at second" in said
    assert "the microphones pass through unseparated" in said
    assert said.splitlines()[-1].startswith("Error: the computer could not keep up")
    end = np.flatnonzero(heard.any(axis=1))[-1] - RATE // 10
    assert_exact(rig, end - RATE // 2, np.eye(2))


def test_an_input_of_nothing_but_zeros_is_reported_while_it_runs_and_is_no_success(server, stand_in):
    run = stand_in("--device system --record .")
    run.until_it_says("The input is all zeros")
    run.process.terminate()
    assert run.ends(1).splitlines()[-1].startswith("Error: the input was all zeros from start to end")


def test_a_file_is_recorded_with_no_device_at_all(tmp_path, monkeypatch):
    monkeypatch.setattr("rtbss.devices.hosts.portaudio.load", lambda: pytest.fail("PortAudio was loaded"))
    soundfile.write(tmp_path / "talk.wav", NOISE[: RATE // 2, :2], RATE, "FLOAT")
    with Live(file=tmp_path / "talk.wav", record=tmp_path, sources=2, make_separator=StandIn) as live:
        live.wait()
    assert (live.output_name, live.status().dropouts) == (None, 0)
    assert_whole(take := read_take(tmp_path))
    np.testing.assert_array_equal(take["input"], NOISE[: RATE // 2, :2])


def test_it_is_a_named_node_that_can_be_repatched_and_survives_its_old_device(server, stand_in, tmp_path):
    with Rig(server, NOISE[:, :2], 2) as rig:
        with Rig(server, NOISE[:, 2:], 0, name="first") as first:
            run = stand_in("--input-device first --output-device rig --sources 2 --record .")
            sounds(rig, 0)
            assert {port.shortname for port in rig.client.get_ports("^rtbss:")} == {"in_0", "in_1", "out_0", "out_1"}
            for old, new, ours in zip(first.microphones, rig.microphones, ["in_1", "in_0"], strict=True):
                rig.client.connect(new, f"rtbss:{ours}")
                old.disconnect()
        start = rig.frames + 2 * ROUND_TRIP
        wait_until(lambda: rig.frames > start + RATE // 2, "the new patch")
        run.process.send_signal(signal.SIGINT)
        run.ends()
        delay = delay_of(rig.captured()[start : start + RATE // 2, 0], rig.sent(start - RATE, 2 * RATE)[:, 1]) + RATE
        assert_exact(rig, start, SHARE * np.eye(2)[::-1], delay=delay)
    assert_whole(read_take(tmp_path))  # after Ctrl-C


def test_with_no_output_named_it_starts_muted_and_says_so(server, stand_in):
    with Rig(server, NOISE[:, :2], 2) as rig:
        run = stand_in("--input-device rig", STAND_IN_DEFAULT_OUTPUT="rig")
        run.until_it_says("Monitoring starts muted")
        assert all(port.number_of_connections for port in rig.speakers)
        rig.run_for(1.2)
        run.process.terminate()
        run.ends()
        assert not rig.captured().any()


def test_input_alone_is_recorded_and_the_take_outlives_a_kill(server, stand_in, tmp_path):
    with Rig(server, NOISE[:, :3], 2) as rig:
        run = stand_in("--input-device rig --channels 3,1 --record . --sources 2")
        run.until_it_says("No output is named, so monitoring stays muted")
        assert not rig.client.get_ports("^rtbss:out")
        wait_until(lambda: soundfile.info(tmp_path / "take_001/background.wav").frames, "a write")
        for theirs, ours in zip(rig.microphones, rig.client.get_ports("^rtbss:in"), strict=True):
            rig.client.disconnect(theirs, ours)
            rig.client.connect("system:capture_1", ours)
    run.process.kill()  # only now: a killed client holds up the server, and with it the rig's leaving
    run.ends(-signal.SIGKILL)
    server.process.kill()
    take = read_take(tmp_path)
    assert_whole({name: audio[: len(take["background"])] for name, audio in take.items()})
    assert take["input"].any()


@pytest.mark.parametrize("server", [48_000], indirect=True)
def test_a_file_at_another_rate_plays_as_a_monitor_mix(server, stand_in, tmp_path):
    tones = 0.5 * np.sin(2 * np.pi * np.arange(RATE)[:, None] * [400, 1000] / RATE)
    soundfile.write(tmp_path / "talk.flac", tones, RATE)
    with Rig(server, NOISE[:, :0], 2) as rig:
        said = stand_in("--device rig --file talk.flac").ends()
        sounding = np.flatnonzero(np.abs(rig.captured()).max(axis=1) > 0.01)
        levels = np.abs(np.fft.rfft(rig.captured()[sounding[0] + 12_000 :][:24_000], axis=0)) / 6000
    assert "monitor mix of 4 stems" in said
    assert sounding[-1] - sounding[0] == pytest.approx(48_000, abs=30)
    background = (1 - SHARE) / 2**0.5
    np.testing.assert_allclose(levels[[200, 500]], [[SHARE + background, background], [0, SHARE]], atol=0.002)


def test_two_streams_on_separate_clocks_carry_the_sound(server, stand_in, tmp_path):
    tones = 0.5 * np.sin(2 * np.pi * np.arange(RATE)[:, None] * [400, 1000] / RATE)
    with Rig(server, tones, 0, name="mics"), Rig(server, NOISE[:, :0], 2, name="speakers") as speakers:
        run = stand_in("--input-device mics --output-device speakers --sources 2 --record .", STAND_IN_TWO_CLOCKS="1")
        start = sounds(speakers, RATE)
        run.process.terminate()
        run.ends()
        heard = speakers.captured()[start : start + RATE]
    residue = heard[2:] - 2 * np.cos(2 * np.pi * np.array([400, 1000]) / RATE) * heard[1:-1] + heard[:-2]
    assert np.abs(residue).max() < 1e-3
    np.testing.assert_allclose(heard.std(axis=0), 0.5 * SHARE / 2**0.5, rtol=0.01)
    assert_whole(read_take(tmp_path))  # after SIGTERM


def test_after_a_stall_that_outlasts_the_rings_it_is_back_at_the_same_latency(server, stand_in):
    with Rig(server, NOISE[:, :2], 2) as rig:
        run = stand_in("--device rig --sources 2", STAND_IN_STALL="2.3", STAND_IN_RING="2")
        run.until_it_says("Dropout 1")
        start = rig.frames + 3 * ROUND_TRIP // 2
        wait_until(lambda: rig.frames > start + RATE // 2, "sound after the gap")
        run.process.terminate()
        assert "1 dropout (" in run.ends()
        assert_exact(rig, start, SHARE * np.eye(2))


@pytest.mark.parametrize(
    ("fault", "message"),
    [(signal.SIGKILL, "its sound server stopped"), (signal.SIGSTOP, "stalled")],
    ids=["server dies", "server stalls"],
)
def test_a_lost_server_ends_the_run_with_a_message_and_a_whole_take(fault, message, server, stand_in, tmp_path):
    run = stand_in("--device system --record . --sources 2")
    run.until_it_says("Recording to")
    wait_until(lambda: soundfile.info(tmp_path / "take_001/input.wav").frames, "a write")
    server.process.send_signal(fault)
    said = run.ends(1)
    server.process.kill()
    assert said.splitlines()[-1].startswith("Error: lost system")
    assert message in said
    assert_whole(read_take(tmp_path))


def test_a_device_that_leaves_the_graph_ends_the_run(server, stand_in, tmp_path):
    with Rig(server, NOISE[:, :2], 2) as rig:
        run = stand_in("--device rig --record . --sources 2")
        sounds(rig, 0)
    assert "Error: lost rig: it left the JACK graph" in run.ends(1)
    assert_whole(read_take(tmp_path))


def test_an_error_in_the_worker_reaches_the_user_and_the_input_is_kept(server, stand_in, tmp_path):
    said = stand_in("--device system --record . --sources 2", STAND_IN_FAIL="1").ends(1)
    assert "ZeroDivisionError: the renderer broke" in said
    assert len(read_take(tmp_path)["input"]) >= 0.9 * RATE


REFUSALS = """
from click.testing import CliRunner
import rtbss
from rtbss.cli import main
from tests.devices.stand_in import StandIn

rtbss.Separator = StandIn
open("taken", "w").close()
for options, message in {
    "--device nonesuch": "no input device like 'nonesuch'",
    "--device rig": "fits several input devices",
    "--device mono": "has one input",
    "--device system --channels 2,3": "has no input 3",
    "--device system --channels 2": "needs 2 to 16 microphones",
    "--device system --outputs 1,5": "numbered from 1 to 2",
    "--input-device system --output-device mono": "no output device like",
    "--device system --duration 0": "duration",
    "--device system --buffer nan": "buffer",
    "--device system --record taken": "taken",
    "--device system --file nowhere.wav": "nowhere.wav",
    "--device system --frozen": "needs --profile",
    "--device system --profile taken": "taken",
    "--device system --method mdct --filters a --save-profile b": "no profile to save",
    "--device system --save-profile taken": "--force",
    "--device system --save-profile no/where": "cannot save",
}.items():
    result = CliRunner().invoke(main, ["live", *options.split()], catch_exceptions=False)
    assert result.exit_code and message in result.output and result.output.count("Error") == 1, result.output
"""


def test_what_cannot_work_is_refused_in_one_line(server, python):
    with Rig(server, NOISE[:, :2], 2, name="rig one"), Rig(server, NOISE[:, :1], 0, name="mono rig"):
        python("-c", REFUSALS).ends()


WITHOUT_PORTAUDIO = """
import ctypes.util, sys
real = ctypes.util.find_library
ctypes.util.find_library = lambda name: None if "portaudio" in name else real(name)
import rtbss.devices, rtbss.files
assert "sounddevice" not in sys.modules
from rtbss.cli import main
main(["live"])
"""


def test_without_portaudio_it_says_how_to_install_it(python):
    said = python("-c", WITHOUT_PORTAUDIO).ends(1)
    assert said.startswith("Error: live audio needs the PortAudio library: `sudo apt install libportaudio2`")


TRAPS = """
import dataclasses, gc, sys, numpy as np, pytest, rtbss.devices
from rtbss.devices.hosts.interface import Interface
from rtbss.devices.hosts.lookup import find_device
from tests.devices.stand_in import StandIn

system = find_device("system", "input")
with pytest.raises(rtbss.devices.DeviceError, match="could not open system"):
    Interface(system, 3, system, 2)
interface = Interface(system, 2, system, 2)
for wrong in np.zeros((8, 2)), np.zeros((2, 8), np.float32).T:
    with pytest.raises(TypeError):
        interface.input.record(wrong, [1, 2])
for channels in [1, 3], [0, 1], [1]:
    with pytest.raises(ValueError, match="cannot take channels"):
        interface.output.play(np.zeros((8, 2), np.float32), channels)
interface.close()
assert not system.shares_clock_with(dataclasses.replace(system, index=99, host="ALSA"))  # two streams

interval = sys.getswitchinterval()
numbers = np.array([2, 1])
first = rtbss.devices.Live("system", channels=numbers, outputs=numbers, make_separator=StandIn)
with rtbss.devices.Node("second", make_separator=StandIn):
    first.close()
    assert sys.getswitchinterval() < 0.001 and gc.get_freeze_count()
assert (sys.getswitchinterval(), gc.get_freeze_count()) == (interval, 0)
rtbss.devices.Live("system", make_separator=StandIn)  # and never closed
"""


def test_the_callback_is_kept_from_its_traps_and_the_interpreter_is_left_as_found(python):
    assert python("-c", TRAPS).ends() == ""
