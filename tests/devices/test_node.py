"""`rtbss node`, and `rtbss live` without a buffer, on a private JACK server."""

import signal

import numpy as np
import soundfile

from tests.devices.stand_in import SHARE, StandIn
from tools.jack_rig import Rig, wait_until

RATE, LATENCY, PERIOD = 16_000, 256, 256
NOISE = np.random.default_rng(0).uniform(-0.5, 0.5, (10 * RATE, 2)).astype(np.float32) * np.float32([1, 0.3])


def assert_delayed(rig, delay, routes=None):
    """For half a second from a little later on. Without `routes`, the outputs add up to the first microphone."""
    start = rig.frames + delay + RATE // 5
    wait_until(lambda: rig.frames > start + RATE // 2, "sound")
    heard, sent = rig.captured()[start : start + RATE // 2], rig.sent(start - delay, RATE // 2)
    if routes is None:
        np.testing.assert_allclose(heard.sum(axis=1), sent[:, 0], atol=1e-6)
    else:
        np.testing.assert_allclose(heard, sent @ routes, atol=1e-6)


def ports(rig, node):
    return [port.shortname for port in rig.client.get_ports(f"^{node}:")]


def test_nodes_start_unconnected_state_their_latency_follow_the_period_and_end_with_the_server(
    server, python, tmp_path
):
    def node(options):
        return python("-m", "rtbss", "node", *options.split())

    with Rig(server, NOISE, 3) as rig:
        first, second = (
            node("--name one --sources 2 --record one"),
            node("--name two --inputs 3 --debleed --record two"),
        )
        first.until_it_says("gives stem_1, stem_2, background, 16 ms later")
        second.until_it_says("Nothing is connected to two:in_1")
        assert ports(rig, "one") == ["in_1", "in_2", "stem_1", "stem_2", "background"]
        assert ports(rig, "two") == ["in_1", "in_2", "in_3", "out_1", "out_2", "out_3"]
        assert not any(map(rig.client.get_all_connections, rig.client.get_ports()))
        assert server.stated_latency("one") == LATENCY
        rig.patch("one")
        for period in PERIOD, 64, 2048:
            server.ask("jack_bufsize", period)
            assert_delayed(rig, LATENCY + period)
        first.process.send_signal(signal.SIGINT)
        first.ends()
        assert not ports(rig, "one")
    server.process.terminate()
    assert second.ends(1).splitlines()[-1] == "Error: lost the sound server: it stopped"
    take = {path.stem: soundfile.read(path)[0] for path in tmp_path.glob("one/take_001/*.wav")}
    assert take["input"].any()
    np.testing.assert_allclose(take["source_1"] + take["source_2"] + take["background"], take["input"], atol=1e-6)
    tracks = [soundfile.info(path) for path in tmp_path.glob("two/take_001/source_*.wav")]
    assert [(track.channels, track.frames > RATE) for track in tracks] == [(1, True)] * 3


def test_a_separator_that_needs_python_gets_a_buffer_which_is_stated_and_grows_with_the_period(server, python):
    with Rig(server, NOISE, 2) as rig:
        run = python("-m", "tests.devices.stand_in", "node", "--sources", 2, "--buffer", 208)
        run.until_it_says("224 ms later")
        assert server.stated_latency("rtbss") == (stated := StandIn.latency + 208 * RATE // 1000)
        server.ask("jack_bufsize", 4096)
        wait_until(lambda: server.stated_latency("rtbss") > stated, "a longer buffer")
        stated = server.stated_latency("rtbss")
        rig.patch("rtbss")
        wait_until(lambda: rig.frames and rig.captured().any(), "the outputs to settle")
        assert_delayed(rig, stated + 4096, SHARE * np.eye(2))
    server.process.send_signal(signal.SIGSTOP)
    assert "stalled" in run.ends(1).splitlines()[-1]
    server.process.kill()


GIL_HELD = """
import ctypes, time, numpy as np, pytest
from rtbss import InputError
from rtbss.devices import DeviceError, Live, Node
from rtbss.devices.hosts import lookup, portaudio

with Node("taken", mix=True, outputs=1) as node:
    assert node.output_ports == ["mix_1"]
    for options, error, message in [
        ({"name": "taken"}, DeviceError, "named taken already"),
        ({"name": "a:b"}, InputError, "no colon"),
        ({"name": "x" * 200}, InputError, "printable bytes"),
        ({"inputs": 1}, InputError, "mono"),
        ({"debleed": True, "sources": 2}, InputError, "takes no --sources"),
        ({"reduction_db": 6}, InputError, "so it needs that"),
    ]:
        with pytest.raises(error, match=message):
            Node(**options)
portaudio.load().default.device = None, lookup.find_device("rig", "output").index
with Live(input_device="rig", debleed=True) as live:
    assert live.controls.muted and live.mix and live.controls.strips[-1].muted
with Live("rig", sources=2, outputs=[1, 2, 3]) as live:
    assert live.status().latency_ms == 16 + 2 * 16
    time.sleep(0.5)
    assert 0 < np.median(live._interface.input.wiring.watch.durations) and live.status().load > 0
    print("holding the GIL", flush=True)
    ctypes.PyDLL(None).system(b"while [ ! -e done ]; do sleep 0.05; done")
"""


def test_live_needs_no_buffer_and_no_gil_and_what_cannot_work_is_refused(server, python, tmp_path):
    with Rig(server, NOISE, 3) as rig:
        run = python("-c", GIL_HELD)
        try:
            run.until_it_says("holding the GIL")
            assert_delayed(rig, LATENCY + PERIOD)
        finally:
            (tmp_path / "done").touch()
        run.ends()


def test_without_a_server_it_says_so_in_one_line(python):
    said = python("-m", "rtbss", "node", JACK_DEFAULT_SERVER="rtbss-test-absent").ends(1)
    assert said.splitlines()[-1].startswith("Error: no JACK server is running")
    assert "Cannot connect" not in said  # as the library would print
