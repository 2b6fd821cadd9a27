"""From a name or a number to a device.

Windows lists an interface under as many as five hosts, and under all but ASIO its input and output are separate
devices, named like ``Microphone (Scarlett 2i2 USB)`` and ``Speakers (Scarlett 2i2 USB)``.
"""

import re
from itertools import pairwise

from rtbss.devices.hosts.portaudio import ASIO, WASAPI, Device, DeviceError, Direction, list_devices
from rtbss.errors import InputError

WINDOWS_HOSTS = (ASIO, WASAPI, "Windows DirectSound", "MME", "Windows WDM-KS")  # best first; WDM-KS locks others out
_LAST_BRACKETS = re.compile(r"\((?:[^()]|\([^()]*\))+\)?$")  # MME cuts a name off after 31 characters

Name = str | int | None


def matching_devices(name: Name, direction: Direction) -> list[Device]:
    """The devices with that number, or with every word of `name` in their name or host. None: the default."""
    usable = [device for device in list_devices() if device.channels(direction)]
    if name is None:
        return [device for device in usable if getattr(device, f"default_{direction}")]
    wanted = str(name).strip().casefold()
    if wanted.isdecimal():
        return [device for device in usable if device.index == int(wanted)]
    return (
        [device for device in usable if device.name.casefold() == wanted]
        or [device for device in usable if _has_words(device.name, wanted)]
        or [device for device in usable if _has_words(f"{device.name} {device.host}", wanted)]
    )


def find_device(name: Name, direction: Direction, beside: Device | None = None) -> Device:
    """The one device that `name` stands for, on its best host. `beside` is a device that will be open too."""
    found = matching_devices(name, direction)
    if not found:
        missing = f"default {direction} device" if name is None else f"{direction} device like {name!r}"
        raise DeviceError(f"there is no {missing}; `rtbss devices` lists what there is")
    if beside and beside.host == ASIO:
        found = [device for device in found if device.host != ASIO or device == beside]
        if not found:
            raise InputError(f"ASIO runs one device at a time, so {name!r} cannot be used beside {beside.name}")
    found = _on_the_best_host(found)
    if len(found) > 1:
        choices = "; ".join(f"{device.index} ({device.name}, {device.host})" for device in found)
        raise InputError(f"{name!r} fits several {direction} devices, so give its number: {choices}")
    return found[0]


def find_end(name: Name, direction: Direction, beside: Device | None = None) -> Device:
    """As `find_device`, but `name` stands for a whole interface, and so may be that of its other end."""
    opposite: Direction = "output" if direction == "input" else "input"
    if name is not None and not matching_devices(name, direction):
        named = _on_the_best_host(matching_devices(name, opposite))
        if len(named) == 1 and (found := other_end(named[0], direction, name)):
            return found
    return find_device(name, direction, beside)


def other_end(device: Device, direction: Direction, name: Name) -> Device | None:
    """The inputs or outputs of the interface that `device` belongs to, and that `name` found."""
    if device.channels(direction):
        return device
    on_its_host = [other for other in list_devices() if other.host == device.host and other.channels(direction)]
    if siblings := [other for other in on_its_host if _same_adapter(device, other)]:
        return max(siblings, key=lambda other: getattr(other, f"default_{direction}"))
    namesakes = [other for other in matching_devices(name, direction) if other in on_its_host]
    return namesakes[0] if len(namesakes) == 1 else None


def _has_words(text: str, words: str) -> bool:
    return bool(words) and all(word in text.casefold() for word in words.split())


def _on_the_best_host(found: list[Device]) -> list[Device]:
    """The entries of the best host that has any."""
    by_host = {host: [device for device in found if device.host == host] for host in WINDOWS_HOSTS}
    # Few interfaces have an ASIO driver, so only WASAPI shows that a name fits several.
    if not all(_same_adapter(*pair) for pair in pairwise(by_host[WASAPI])):
        return by_host[ASIO] + by_host[WASAPI]
    return next(filter(None, by_host.values()), found)


def _same_adapter(one: Device, other: Device) -> bool:
    """Whether Windows names the same hardware in both names' last brackets."""
    first, second = _LAST_BRACKETS.search(one.name), _LAST_BRACKETS.search(other.name)
    if not (first and second and one.host in WINDOWS_HOSTS):
        return False
    return first[0].startswith(second[0]) or second[0].startswith(first[0])
