"""Remote control over OSC, on threads of its own. Nothing is ever sent to where a message came from."""

import math
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from select import select
from socket import socket
from typing import TYPE_CHECKING, Any, Self

from rtbss.devices.remote import osc_addresses, osc_link
from rtbss.devices.remote.osc_addresses import ROOT
from rtbss.devices.remote.osc_link import Address
from rtbss.errors import InputError

if TYPE_CHECKING:
    from rtbss.devices.supervisor import Supervisor

MESSAGES_PER_SECOND = 1000  # at most; a flood beyond it is dropped by the system, at no cost here
ROUND_SECONDS = 0.02  # in which messages gather; shorter obeys sooner, and a moving fader then costs more
SEND_SECONDS = 0.05  # between meters
REPEAT_SECONDS = 1.0  # all state is sent again this often, for a controller that joins late
POLL_SECONDS = 0.1
MOST_NOTES = 5  # on messages that were ignored
LONGEST_NOTE = 160


class OscRemote:
    """Obeys what arrives at `listen`, and sends meters and state to each of `send`.

    Attributes:
        listening, sending: The addresses in use.
        obeyed, ignored: How many messages.
    """

    def __init__(self, supervisor: "Supervisor", listen: Address | None, send: Sequence[Address]) -> None:
        self._supervisor = supervisor
        self.obeyed = self.ignored = 0
        self._noted: set[str] = set()
        self._failed: set[osc_link.Outlet] = set()
        self._closing = threading.Event()
        with ExitStack() as stack:
            self._inlet = None if listen is None else stack.enter_context(osc_link.listening_socket(listen))
            self._outlets = [stack.enter_context(closing(osc_link.Outlet(address))) for address in send]
            self.listening = osc_link.place_of(self._inlet.getsockname()) if self._inlet else None
            self.sending = [osc_link.place_of(outlet.place) for outlet in self._outlets]
            for work in [self._listen] * bool(self._inlet) + [self._report] * bool(send):
                thread = threading.Thread(target=work, name="rtbss-osc", daemon=True)
                thread.start()
                stack.callback(thread.join)
            self._open = stack.pop_all()

    def close(self) -> None:
        self._closing.set()
        self._open.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _listen(self) -> None:
        assert self._inlet
        self._inlet.setblocking(False)
        waiting: deque[bytes] = deque()
        while not self._closing.is_set():
            if (waiting or select([self._inlet], [], [], POLL_SECONDS)[0]) and not self._closing.wait(ROUND_SECONDS):
                with suppress(OSError):  # no more came or, on Windows, too much
                    for _ in range(round(ROUND_SECONDS * MESSAGES_PER_SECOND)):
                        waiting.extend(() if waiting else self._receive(self._inlet))
                        if waiting:
                            self._handle(waiting.popleft())

    def _receive(self, inlet: socket) -> list[bytes]:
        datagram, sender = inlet.recvfrom(osc_link.LARGEST_IN + 1)
        if any(sender[:2] in outlet.origins for outlet in self._outlets):  # our own reports would undo commands
            return []
        try:
            return osc_link.unpack(datagram)
        except InputError as error:
            self._ignore(str(error))
            return []

    def _handle(self, message: bytes) -> None:
        address = None
        try:
            address, value = osc_link.parse(message)
            if address == f"{ROOT}/quit":
                if osc_addresses.is_pressed(value):
                    self._supervisor.stop()
            elif (run := self._supervisor.run) and (self._supervisor.connected or address != f"{ROOT}/relearn"):
                osc_addresses.apply(run, address, value)
            else:
                raise InputError("no device is connected")
            self.obeyed += 1
        except InputError as error:
            self._ignore(str(error) if address is None else f"{address}: {error}")

    def _ignore(self, what: str) -> None:
        self.ignored += 1
        if len(self._noted) < MOST_NOTES and what not in self._noted:
            self._noted.add(what)
            last = " No more are reported." * (len(self._noted) == MOST_NOTES)
            self._supervisor.note(f"OSC ignored {what[:LONGEST_NOTE]}.{last}")

    def _report(self) -> None:
        sent: dict[str, Any] = {}
        repeated_at = -math.inf
        while not self._closing.wait(SEND_SECONDS):
            if time.monotonic() - repeated_at >= REPEAT_SECONDS:
                sent, repeated_at = {}, time.monotonic()
            meters, state = {}, {"connected": self._supervisor.connected}
            if state["connected"] and (run := self._supervisor.run):
                status = run.status()
                meters, state = osc_addresses.meters(run, status), state | osc_addresses.state(run, status)
            else:
                state |= self._at_rest(sent)
            self._send(meters | {name: value for name, value in state.items() if sent.get(name) != value})
            sent = state
        self._send({"connected": False} | self._at_rest(sent))

    def _at_rest(self, sent: dict[str, Any]) -> dict[str, Any]:
        """Or a controller would go on showing whoever spoke last."""
        return {"speaker": 0} | {name: False for name in sent if name.endswith("/active")}

    def _send(self, values: dict[str, Any]) -> None:
        for datagram in osc_link.pack((f"{ROOT}/{name}", value) for name, value in values.items()):
            for outlet in self._outlets:
                try:
                    outlet.send(datagram)
                except OSError as error:
                    if outlet not in self._failed:
                        self._failed.add(outlet)
                        place = osc_link.place_of(outlet.place)
                        self._supervisor.note(
                            f"OSC could not be sent to {place} ({error.strerror}). It is tried again."
                        )
