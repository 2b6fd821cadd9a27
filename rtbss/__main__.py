"""The ``rtbss`` program, and ``python -m rtbss``."""

import gc
import signal
import sys
import threading
from collections.abc import Callable

STARTING_SECONDS = 3  # trades the speed of the imports against garbage that stays
RETRY_SECONDS = 0.05


def main() -> None:
    """Run the command line so that it starts and ends quickly, and Ctrl-C is quiet even within an import."""
    interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        raise KeyboardInterrupt

    try:
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, interrupt)
        sys.unraisablehook = _interrupt_again
        # What numba and SciPy import lasts for good. Searching it for garbage would take a third of a short run.
        gc.disable()
        _later(STARTING_SECONDS, _collect_from_now_on)
        from rtbss import cli

        cli.main(prog_name="rtbss")
    except (KeyboardInterrupt, Exception):  # an import that is cut short may raise any error
        if not interrupted:
            raise
        sys.exit("\nAborted!")
    finally:
        gc.freeze()  # Python would search once more as it exits


def _collect_from_now_on() -> None:
    gc.freeze()
    gc.enable()


def _interrupt_again(lost: "sys.UnraisableHookArgs") -> None:
    """Python drops an exception that strikes in a callback, of which imports and the compiler run many."""
    if lost.exc_type is KeyboardInterrupt:
        _later(RETRY_SECONDS, lambda: signal.raise_signal(signal.SIGINT))
    else:
        sys.__unraisablehook__(lost)


def _later(seconds: float, action: Callable[[], None]) -> None:
    timer = threading.Timer(seconds, action)
    timer.daemon = True
    timer.start()


if __name__ == "__main__":
    main()
