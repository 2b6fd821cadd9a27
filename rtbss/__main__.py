"""The ``rtbss`` program, and ``python -m rtbss``."""

import gc
import signal
import sys

RETRY_SECONDS = 0.05


def main() -> None:
    """Run the command line so that Ctrl-C ends it quietly, even in the middle of an import."""
    interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        raise KeyboardInterrupt

    try:
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, interrupt)
        sys.unraisablehook = _interrupt_again
        from rtbss import cli

        cli.main(prog_name="rtbss")
    except (KeyboardInterrupt, Exception):  # an import that is cut short may raise any error
        if not interrupted:
            raise
        sys.exit("\nAborted!")
    finally:
        gc.freeze()  # or else Python spends 0.2 s on numba's objects as it exits


def _interrupt_again(lost: "sys.UnraisableHookArgs") -> None:
    """Python drops an exception that strikes in a callback, of which imports and the compiler run many."""
    if lost.exc_type is KeyboardInterrupt:
        import threading

        threading.Timer(RETRY_SECONDS, signal.raise_signal, [signal.SIGINT]).start()
    else:
        sys.__unraisablehook__(lost)


if __name__ == "__main__":
    main()
