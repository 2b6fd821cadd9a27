"""A busy OSC controller on this computer, for tests and benchmarks."""

import socket
import threading
from contextlib import suppress
from typing import Any, Self

from pythonosc.osc_message_builder import build_msg
from pythonosc.osc_packet import OscPacket

LOOPBACK = "127.0.0.1"


class Traffic:
    """Sends `per_second` messages that leave the sound as it is, every tenth malformed, and takes in the meters.

    Attributes:
        port, own_port: Where rtbss is to listen, and to send.
        options: The same, for its command line.
        sent, received: How many messages.
        latest: The last value at each address.
    """

    def __init__(self, per_second: float = 200) -> None:
        self.sent = self.received = 0
        self.latest: dict[str, Any] = {}
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.bind((LOOPBACK, 0))
        self._socket.settimeout(0.1)
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as free:
            free.bind((LOOPBACK, 0))
            self.port, self.own_port = free.getsockname()[1], self._socket.getsockname()[1]
        self.options = ["--osc", str(self.port), "--osc-send", str(self.own_port)]
        self._closing = threading.Event()
        self._threads = [threading.Thread(target=self._receive)]
        if per_second:
            self._threads.append(threading.Thread(target=self._chatter, args=(1 / per_second,)))
        for thread in self._threads:
            thread.start()

    def send(self, address: str, *values: Any) -> None:
        self.send_raw(build_msg(address, list(values)).dgram)

    def send_raw(self, datagram: bytes) -> None:
        self._socket.sendto(datagram, (LOOPBACK, self.port))
        self.sent += 1

    def _chatter(self, pause: float) -> None:
        while not self._closing.wait(pause):
            if not self.received:  # rtbss does not have the port yet
                continue
            if self.sent % 10 == 9:
                self.send_raw(b"/rtbss/stem/1/gain\0\0,f")
            else:
                self.send(f"/rtbss/stem/{1 + self.sent % 2}/gain", 0.0)

    def _receive(self) -> None:
        while not self._closing.is_set():
            with suppress(TimeoutError, ConnectionError):
                for _, message in OscPacket(self._socket.recv(2**16)).messages:
                    self.latest[message.address] = message.params[0]
                    self.received += 1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        for thread in self._threads:
            thread.join()
        self._socket.close()
