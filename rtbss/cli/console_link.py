"""Running the console in a process of its own, so that drawing never holds the audio's GIL.

The console asks and this end answers, so a terminal that stops reading holds up nothing here.
"""

import multiprocessing
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Any

from rtbss.cli.plain_values import patch_of, state_of

if TYPE_CHECKING:
    from rtbss.devices import Session

POLL_SECONDS = 0.1
LEAVE_SECONDS = 5.0  # the longest that the console may take to give the screen back
NICENESS = 10


def serve_console(run: "Session", notices: Sequence[str]) -> None:
    """Show the console until the run ends or the console goes. Errors of the run are raised."""
    from rtbss.devices.remote.commands import obey  # here, as the console's process loads this module too

    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_show, args=(theirs,), daemon=True)
    with _terminal_restored(), ExitStack() as stack:
        process.start()
        theirs.close()
        stack.callback(process.join, LEAVE_SECONDS)
        with ours, suppress(EOFError, ConnectionError):  # without its console, the run goes on
            while not run.wait(0):
                if ours.poll(POLL_SECONDS):
                    for name, stem in ours.recv():
                        obey(run, name, stem)
                    ours.send(snapshot(run, notices))


@contextmanager
def _terminal_restored() -> Iterator[None]:
    """A console that was suspended or killed leaves the terminal without echo and without Ctrl-C."""
    if sys.platform == "win32":
        yield
        return
    import termios

    settings = termios.tcgetattr(sys.stdin)
    try:
        yield
    finally:
        with suppress(termios.error):  # the terminal may have been closed
            termios.tcsetattr(sys.stdin, termios.TCSANOW, settings)


def snapshot(run: "Session", notices: Sequence[str] = ()) -> dict[str, Any]:
    """All that the console shows, as plain values, so that it need not load the audio code."""
    status = run.status()
    return patch_of(run) | state_of(run, status) | {"notices": [*run.notices, *notices, *status.notices]}


def _show(connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the run ends first, and the console follows it
    if hasattr(os, "nice"):
        os.nice(NICENESS)
    # multiprocessing hands a child an empty input, and the console needs the keyboard.
    sys.stdin = sys.__stdin__ = os.fdopen(0, closefd=False)  # type: ignore[misc]

    from rtbss.cli.console import Console

    Console(connection).run()
