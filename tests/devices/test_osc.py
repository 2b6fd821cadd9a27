"""Remote control, on loopback ports of the test's own."""

import math
import struct
import time
from contextlib import suppress
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pythonosc.osc_message_builder import build_msg

from rtbss import InputError
from rtbss.devices import Controls, Strip
from rtbss.devices.remote import osc, osc_addresses, osc_link
from tests.devices.serving import serving
from tests.devices.stand_in import SHARE, StandIn
from tools.jack_rig import wait_until
from tools.osc_traffic import Traffic


def bundle(*elements):
    return b"#bundle\0" + bytes([255] * 8) + b"".join(struct.pack(">i", len(each)) + each for each in elements)


def message(address, *values):
    return build_msg(address, list(values)).dgram


def desk():
    controls = Controls(np.eye(4, 2))
    controls.rename(1, "Anna")
    controls.virtual_mic = "voices"
    return SimpleNamespace(controls=controls, separator=StandIn(8000, 2))


def receive(run, datagram):
    for each in osc_link.unpack(datagram):
        osc_addresses.apply(run, *osc_link.parse(each))


@pytest.fixture
def remote(tmp_path):
    with (
        Traffic(0) as controller,
        serving(tmp_path, osc=controller.port, osc_send=controller.own_port, strips={1: {"name": "Anna"}}) as running,
    ):
        yield controller, running


def until_it_reports(controller, **expected):
    wanted = {f"/rtbss/{name.replace('_', '/')}": value for name, value in expected.items()}
    wait_until(lambda: wanted == {address: controller.latest.get(address) for address in wanted}, str(wanted))


def test_a_controller_sees_the_meters_and_who_speaks_and_its_commands_come_back(remote):
    controller, supervisor = remote
    assert supervisor.remote.listening == f"127.0.0.1:{controller.port}"
    until_it_reports(controller, connected=1, speaker=1, stem_2_active=1, stem_3_active=0, stem_2_name="Anna")
    until_it_reports(controller, stem_3_level=-90, stem_2_level=pytest.approx(20 * math.log10(0.2 * SHARE), abs=1))
    controller.send_raw(bundle(message("/rtbss/stem/anna/gain", -6), bundle(message("/rtbss/freeze", True))))
    until_it_reports(controller, stem_2_gain=-6, freeze=1)
    assert supervisor.run.separator.frozen
    controller.send("/rtbss/quit", 1.0)
    until_it_reports(controller, connected=0, speaker=0, stem_2_active=0)


def test_every_key_of_the_console_has_an_address():
    run = desk()
    for address, *values in [
        ("stem/*/mute", 1),
        ("stem/[23]/mute", 0.0),
        ("stem/2/solo",),
        ("stem/1/gain", -math.inf),
        ("stem/1/louder", 1),
        ("stem/1/louder", 0),  # the button is let go
        ("stem/3/gain", 5.0),
        ("stem/3/unity",),
        ("background/softer",),
        ("mute", True),
        ("bypass",),
        ("freeze", 1),
        ("relearn", 1),
        ("relearn", 0),
        ("virtual_mic", "Anna"),
    ]:
        receive(run, message(f"/rtbss/{address}", *values))
    assert run.controls.strips == [Strip(-59, muted=True), Strip(soloed=True, name="Anna"), Strip(), Strip(-1)]
    assert (run.controls.muted, run.controls.bypass, run.controls.virtual_mic) == (True, True, 1)
    assert (run.separator.frozen, run.separator.relearned) == (False, 1)
    for value, voice in (3.0, 2), (0, "voices"):
        receive(run, message("/rtbss/virtual_mic", value))
        assert run.controls.virtual_mic == voice


GAIN = "/rtbss/stem/1/gain"
MALFORMED = [
    *(message(GAIN, value) for value in (math.nan, math.inf, 1e30, 25, 2**40, "6", True, None, b"blob")),
    message(GAIN, 1.0, 2.0),
    message(GAIN, 6.0)[:-2],
    message(GAIN, 6.0)[:-4],
    message(GAIN, 6.0).replace(b",f", b",Q"),
    *(message("/rtbss/mute", value) for value in (math.nan, 0.5, "1")),
    *(message(f"/rtbss/stem/{who}/mute") for who in ("0", "4", "-1", "", "*" * 4000 + "x", "../x")),
    *(message("/rtbss/virtual_mic", value) for value in (9, 1.5, "background", math.inf)),
    message("/rtbss/*"),
    b"",
    b"/\xff\xfe\0",
    bundle() + struct.pack(">i", -4),
    bundle(message(GAIN, 6.0))[:-1],
    bundle(*[message(GAIN, 6.0)] * 400),
]


@pytest.mark.parametrize("datagram", MALFORMED, ids=range(len(MALFORMED)))
def test_a_malformed_message_changes_nothing_and_prints_nothing(datagram, caplog):
    run = desk()
    with pytest.raises(InputError):
        receive(run, datagram)
    assert (run.controls.strips, run.controls.virtual_mic) == (desk().controls.strips, "voices")
    assert not (run.controls.muted or caplog.records)


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(st.dictionaries(st.integers(0, 79), st.integers(0, 255), max_size=4), st.integers(0, 8))
def test_no_damage_to_a_datagram_gives_a_gain_out_of_range(changes, cut):
    run, datagram = desk(), bytearray(bundle(message(GAIN, 6.0), message("/rtbss/virtual_mic", "Anna")))
    for place, byte in changes.items():
        datagram[place] = byte
    with suppress(InputError):
        receive(run, bytes(datagram[: len(datagram) - cut]))
    assert 0 <= run.controls.now.gains.min() <= run.controls.now.gains.max() <= 10 ** (24 / 20)


def test_a_flood_is_taken_at_a_bounded_rate_and_reported_briefly(remote):
    controller, supervisor = remote
    began = time.monotonic()
    for number in range(3000):
        controller.send_raw(bundle(message(f"/x/{number}"), message(GAIN, 0.0)))
    wait_until(lambda: controller.send("/rtbss/bypass", 1) or supervisor.run.controls.bypass, "a later command")
    handled = supervisor.remote.obeyed + supervisor.remote.ignored
    assert osc.MOST_NOTES < handled <= 1 + (time.monotonic() - began) * osc.MESSAGES_PER_SECOND
    assert len(supervisor.notices) == osc.MOST_NOTES


def test_a_sender_gets_no_reply_and_its_own_reports_are_not_obeyed(tmp_path):
    with Traffic(0) as controller, serving(tmp_path, osc=controller.port, osc_send=controller.port) as supervisor:
        controller.send("/rtbss/mute", 1)
        wait_until(lambda: supervisor.run.controls.muted and supervisor.run.status().seconds > 0.3, "some reports")
    assert (controller.received, supervisor.remote.obeyed, supervisor.remote.ignored) == (0, 1, 0)


def test_a_network_that_is_down_is_noted_once_and_reports_go_on_when_it_is_back(remote, monkeypatch):
    controller, supervisor = remote
    with monkeypatch.context() as patch:
        patch.setattr(osc_link.Outlet, "send", failing := Mock(side_effect=OSError(101, "Network is unreachable")))
        wait_until(lambda: failing.call_count > 2, "some reports")
    controller.send("/rtbss/bypass", 1)
    until_it_reports(controller, bypass=1)
    assert ["Network is unreachable" in notice for notice in supervisor.notices] == [True]


def test_an_address_that_is_wrong_or_taken_is_refused():
    for address in "0", "65536", "127.0.0.1", ":9000", "::1:9000":
        with pytest.raises(InputError, match="HOST:PORT"):
            osc_link.listening_socket(address)
    with Traffic(0) as other, pytest.raises(InputError, match=f"cannot listen for OSC on {other.own_port}"):
        osc_link.listening_socket(other.own_port)


def test_reports_are_split_to_fit_any_network():
    messages = [(f"/rtbss/stem/{number}/name", "é" * 40) for number in range(50)]
    datagrams = list(osc_link.pack(messages))
    assert max(map(len, datagrams)) <= osc_link.LARGEST_OUT
    assert [osc_link.parse(each) for datagram in datagrams for each in osc_link.unpack(datagram)] == messages
