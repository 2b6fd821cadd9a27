"""The ``rtbss`` program, and ``python -m rtbss``."""

import gc
import signal
import sys

from rtbss.interrupts import later, raising

STARTING_SECONDS = 3  # trades the speed of the imports against garbage that stays


def main() -> None:
    """Run the command line so that it starts and ends quickly, and Ctrl-C ends it quietly from the start."""
    try:
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, raising(KeyboardInterrupt()))
        # What numba and SciPy import lasts for good. Searching it for garbage would take a third of a short run.
        gc.disable()
        later(STARTING_SECONDS, _collect_from_now_on)
        from rtbss import cli

        cli.main(prog_name="rtbss")
    except KeyboardInterrupt:
        sys.exit("\nAborted!")
    finally:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # nothing is left to tidy up
        gc.freeze()  # Python would search once more as it exits


def _collect_from_now_on() -> None:
    gc.freeze()
    gc.enable()


if __name__ == "__main__":
    main()
