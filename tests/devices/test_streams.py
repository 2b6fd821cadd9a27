"""The watch for a device that stalls, on a made-up clock."""

from types import SimpleNamespace

import pytest

from rtbss.devices import DeviceError
from rtbss.devices.hosts import streams


def device(monkeypatch, callbacks):
    """One that has made so many `callbacks(seconds)`, and its clock."""
    clock = SimpleNamespace(seconds=0.0, monotonic=lambda: clock.seconds)

    def sleep(seconds):
        clock.seconds += seconds
        stream.wiring.watch.callbacks[0] = callbacks(clock.seconds)

    clock.sleep = sleep
    monkeypatch.setattr(streams, "time", clock)
    stream = streams.Stream("the headset", 16_000)
    stream.wire(2, 2)
    stream._check_host = lambda: None
    return streams.Streams(stream), clock


def test_a_device_may_take_seconds_to_wake_and_is_soon_given_up_once_it_has_run(monkeypatch):
    interface, clock = device(monkeypatch, lambda seconds: 8 + 100 * min(max(seconds - 2, 0), 1))
    interface.settle()
    assert 2 < clock.seconds < 2.2
    with pytest.raises(DeviceError, match=r"no audio for 1\.6 s"):
        for _ in range(30):
            interface.wait()


def test_a_device_that_never_wakes_is_given_up(monkeypatch):
    with pytest.raises(DeviceError, match="no audio for 5 s"):
        device(monkeypatch, lambda _: 8)[0].settle()
