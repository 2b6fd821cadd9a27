"""OSC over UDP: the sockets, and the way from a datagram to its messages."""

import ipaddress
import re
import socket
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from pythonosc import osc_message
from pythonosc.osc_bundle import OscBundle
from pythonosc.osc_bundle_builder import IMMEDIATELY, OscBundleBuilder
from pythonosc.osc_message_builder import OscMessageBuilder
from pythonosc.parsing import osc_types

from rtbss.errors import InputError

LOOPBACK = "127.0.0.1"
LARGEST_IN = 8192  # bytes of a datagram; bounds the work that one can ask for
LARGEST_OUT = 1400  # which no usual network has to split
WAITING_BYTES = 2**16  # that the system keeps for us; more would only make commands late after a flood
_BUNDLE_HEADER, _SIZE = 16, 4  # bytes

Address = int | str  # a port on this computer, or "HOST:PORT"
Message = tuple[str, Any]  # an address, and its one value or None


def listening_socket(address: Address) -> socket.socket:
    """A bare port is open to this computer only."""
    with _failing_to("listen for OSC on", address):
        link = _bound(*_find(address))
    link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, WAITING_BYTES)
    return link


class Outlet:
    """Sends to one address, and never waits. It is not connected, so the network may come, go and change.

    Attributes:
        place: That address.
        origins: Where its datagrams seem to come from, should they arrive on this computer.
    """

    def __init__(self, address: Address) -> None:
        with _failing_to("send OSC to", address):
            family, self.place = _find(address)
            host = self.place[0]
            self._link = _bound(family, (host if ipaddress.ip_address(host).is_loopback else "", 0))
        self._link.setblocking(False)
        self.origins = {(origin, self._link.getsockname()[1]) for origin in (host, LOOPBACK)}

    def send(self, datagram: bytes) -> None:
        self._link.sendto(datagram, self.place)

    def close(self) -> None:
        self._link.close()


def _find(address: Address) -> tuple[int, tuple[Any, ...]]:
    found = re.fullmatch(r"(?:(?:\[(.+)\]|([^:]+)):)?([0-9]{1,5})", str(address).strip())
    if not found or not 0 < int(found[3]) < 2**16:
        raise InputError(f"an OSC address is a port from 1 to 65535, or HOST:PORT, unlike {address!r}")
    choices = socket.getaddrinfo(found[1] or found[2] or LOOPBACK, int(found[3]), type=socket.SOCK_DGRAM)
    family, _, _, _, place = min(choices, key=lambda choice: choice[0] != socket.AF_INET)  # most know no IPv6
    return family, place


def _bound(family: int, place: tuple[Any, ...]) -> socket.socket:
    with ExitStack() as stack:
        (link := stack.enter_context(socket.socket(family, socket.SOCK_DGRAM))).bind(place)
        stack.pop_all()
    return link


@contextmanager
def _failing_to(verb: str, address: Address) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot {verb} {address}: {getattr(error, 'strerror', 'no such host')}") from error


def place_of(place: tuple[Any, ...]) -> str:
    """A socket's address, as the options spell it."""
    return f"[{place[0]}]:{place[1]}" if ":" in place[0] else f"{place[0]}:{place[1]}"


def unpack(datagram: bytes) -> list[bytes]:
    """The messages of a datagram, in order. A bundle's time is disregarded.

    python-osc would never return from a bundle with a negative size in it, so bundles are opened here.
    """
    if len(datagram) > LARGEST_IN:
        raise InputError(f"a datagram of more than {LARGEST_IN} bytes")
    messages, waiting = [], [datagram]
    while waiting:
        if not OscBundle.dgram_is_bundle(element := waiting.pop()):
            messages.append(element)
            continue
        inside, start = [], _BUNDLE_HEADER
        while start < len(element):
            end = start + _SIZE + int.from_bytes(element[start : start + _SIZE])
            if end > len(element):
                raise InputError("a bundle that is cut short")
            inside.append(element[start + _SIZE : end])
            start = end
        waiting += reversed(inside)
    return messages


def parse(message: bytes) -> Message:
    """The value is a number, a string or a truth value. Nil and impulse count as none."""
    try:
        address, end = osc_types.get_string(message, 0)
        types = osc_types.get_string(message, end)[0] if message[end:] else ","
        if types in (",", ",N", ",I"):
            return address, None
        if not re.fullmatch(",[ihfdsTF]", types):  # python-osc would also print about a type that it lacks
            raise InputError(f"{address}, which takes one number or string at most")
        if len(message) % 4 or (types[1] in "fd" and len(message) < end + 8):  # python-osc would fill in zeros
            raise InputError(f"{address}, which is cut short")
        return address, osc_message.OscMessage(message).params[0]
    except (osc_types.ParseError, osc_message.ParseError, UnicodeError) as error:
        raise InputError("a datagram that is not OSC") from error


def pack(messages: Iterable[Message]) -> Iterator[bytes]:
    """As few bundles as hold them."""
    bundle, size = OscBundleBuilder(IMMEDIATELY), _BUNDLE_HEADER
    for address, value in messages:
        builder = OscMessageBuilder(address)
        builder.add_arg(int(value) if isinstance(value, bool) else value)  # many controllers lack true and false
        message = builder.build()
        if size + _SIZE + message.size > LARGEST_OUT:
            yield bundle.build().dgram
            bundle, size = OscBundleBuilder(IMMEDIATELY), _BUNDLE_HEADER
        bundle.add_content(message)
        size += _SIZE + message.size
    if size > _BUNDLE_HEADER:
        yield bundle.build().dgram
