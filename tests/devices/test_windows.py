"""What differs on Windows, against made-up lists in the form that PortAudio gives there. No driver is involved."""

import os
import sys
import threading
from contextlib import ExitStack
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

from rtbss.cli.session import _owns_a_terminal
from rtbss.devices.hosts import portaudio
from rtbss.devices.hosts.interface import PortAudioStream
from rtbss.devices.hosts.patch import choose_devices
from rtbss.devices.path.worker import Worker
from rtbss.errors import InputError

ENDPOINTS = [  # the first input and the first output are the system's
    ("Microphone Array (Realtek(R) Audio)", 4, 0),
    ("Microphone (Scarlett 2i2 USB)", 2, 0),
    ("Line (ZOOM H and F Series Audio)", 6, 0),
    ("Microphone (USB Webcam)", 2, 0),
    ("Speakers (Realtek(R) Audio)", 0, 2),
    ("Digital Output (S/PDIF) (Realtek(R) Audio)", 0, 2),
    ("Speakers (Scarlett 2i2 USB)", 0, 2),
    ("Speakers (ZOOM H and F Series Audio)", 0, 4),
]
HOSTS = {
    "MME": [(name[:31], *channels) for name, *channels in ENDPOINTS],
    "Windows DirectSound": ENDPOINTS,
    "ASIO": [("ZOOM F Series USB ASIO", 8, 4), ("ASIO4ALL v2", 2, 2)],
    "Windows WASAPI": ENDPOINTS[::-1],
    "Windows WDM-KS": [("Line (Scarlett 2i2 USB)", 2, 0), ("Output (Scarlett 2i2 USB)", 0, 2)],
}
LISTED = [(host, *entry) for host, entries in HOSTS.items() for entry in entries]


def number(host, words):
    return next(index for index, entry in enumerate(LISTED) if host in entry[0] and words in entry[1])


@pytest.fixture
def windows(monkeypatch):
    hosts = [{"name": host, "default_input_device": -1, "default_output_device": -1} for host in HOSTS]
    hosts[3] |= {
        "default_input_device": number("WASAPI", "Microphone Array"),
        "default_output_device": number("WASAPI", "Speakers (Realtek"),
    }
    devices = [
        {
            "name": name,
            "hostapi": list(HOSTS).index(host),
            "max_input_channels": inputs,
            "max_output_channels": outputs,
            "default_samplerate": 48000.0,
        }
        for host, name, inputs, outputs in LISTED
    ]
    sounddevice = SimpleNamespace(
        query_hostapis=lambda: hosts, query_devices=lambda: devices, default=SimpleNamespace(device=(0, 4))
    )
    monkeypatch.setattr(portaudio, "load", lambda: sounddevice)


def chosen(device=None, input_device=None, output_device=None, needs_input=True):
    patch = choose_devices(device, input_device, output_device, needs_input=needs_input, default_output=True)
    return tuple(end and end.index for end in (patch.input, patch.output))


@pytest.mark.parametrize(
    ("name", "host", "listens", "plays"),
    [
        ("scarlett", "WASAPI", "Microphone (Scarlett", "Speakers (Scarlett"),
        ("zoom", "ASIO", "ZOOM", "ZOOM"),
        ("zoom wasapi", "WASAPI", "Line (ZOOM", "Speakers (ZOOM"),
        ("microphone array", "WASAPI", "Microphone Array", "Speakers (Realtek"),
        ("scarlett wdm", "WDM", "Line", "Output"),
        (None, "WASAPI", "Microphone Array", "Speakers (Realtek"),
        (number("WASAPI", "Microphone (Scarlett"), "WASAPI", "Microphone (Scarlett", "Speakers (Scarlett"),
        (number("WASAPI", "Speakers (Scarlett"), "WASAPI", "Microphone (Scarlett", "Speakers (Scarlett"),
        (number("MME", "Line (ZOOM"), "MME", "Line (ZOOM", "Speakers (ZOOM"),
    ],
)
def test_an_interface_is_taken_on_its_best_host_with_its_own_outputs(windows, name, host, listens, plays):
    assert chosen(name) == (number(host, listens), number(host, plays))
    assert chosen(name, needs_input=False) == (None, number(host, plays))


def test_a_microphone_alone_gets_no_other_interfaces_output(windows):
    assert chosen("webcam") == (number("WASAPI", "Webcam"), None)


def test_a_name_that_fits_several_interfaces_is_refused_with_each_of_them_once(windows):
    with pytest.raises(InputError, match="fits several input devices") as refusal:
        chosen("usb")
    assert [str(refusal.value).count(word) for word in ("ZOOM", "Scarlett", "Webcam")] == [1, 1, 1]


def test_two_asio_drivers_are_never_opened_together(windows):
    assert chosen(None, "zoom", "zoom") == (number("ASIO", "ZOOM"),) * 2
    assert chosen(None, "asio4all", "zoom") == (number("ASIO", "ASIO4ALL"), number("WASAPI", "Speakers (ZOOM"))
    with pytest.raises(InputError, match="one device at a time"):
        chosen(None, "zoom", "asio4all")


@pytest.mark.parametrize(("host", "opened"), [("WASAPI", (6, 4)), ("DirectSound", (2, 1))])
def test_wasapi_is_opened_with_all_its_channels(windows, host, opened):
    vars(portaudio.load()).update(_StreamBase=(streams := MagicMock()), _ffi=MagicMock())
    streams.return_value.latency = 0.01
    devices = portaudio.list_devices()
    PortAudioStream(devices[number(host, "Line (ZOOM")], 2, None, 0)
    PortAudioStream(None, 0, devices[number(host, "Speakers (ZOOM")], 1)
    assert tuple(call.kwargs["channels"] for call in streams.call_args_list) == opened


def test_asio_is_asked_for_when_portaudio_is_loaded(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr("ctypes.util.find_library", lambda _: None)
    monkeypatch.setitem(sys.modules, "sounddevice", MagicMock())
    portaudio._import.__wrapped__()
    assert "SD_ENABLE_ASIO" in os.environ


@pytest.mark.parametrize("timeout", [None, 3600])
def test_waiting_for_a_run_never_shuts_ctrl_c_out_for_long(timeout, monkeypatch):
    worker = Worker(MagicMock(finished=False, sounding=False, step=bool, poll_seconds=0.001), MagicMock(), ExitStack())
    wait = threading.Event.wait

    def deaf_to_ctrl_c(event, seconds=None):
        worker.stop()
        assert seconds is not None and seconds <= 0.25
        return wait(event, seconds)

    monkeypatch.setattr(threading.Event, "wait", deaf_to_ctrl_c)
    assert worker.wait(timeout)


@pytest.mark.parametrize(("terminals", "draws"), [({0, 1, 2}, True), ({0, 2}, False)])
def test_the_console_does_not_draw_into_a_redirected_output(terminals, draws, monkeypatch):
    monkeypatch.setattr("rtbss.cli.session.sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr("rtbss.cli.session.os", SimpleNamespace(isatty=terminals.__contains__))
    assert _owns_a_terminal() == draws
