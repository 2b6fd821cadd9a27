"""A supervisor on a thread, around a run that needs no device."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import soundfile

from rtbss.devices import Supervisor
from tests.devices.stand_in import StandIn
from tools.jack_rig import wait_until

RATE = 16_000
HERTZ = np.array([400, 1000])  # of the two microphones, and so of the stand-in's first two stems
TONES = 0.4 * np.sin(2 * np.pi * np.arange(60 * RATE)[:, None] * HERTZ / RATE) * [1, 0.5]


def tones_in(folder):
    soundfile.write(folder / "tones.wav", TONES, RATE)
    return folder / "tones.wav"


@contextmanager
def serving(folder, **options):
    supervisor = Supervisor(file=tones_in(folder), default_output=False, make_separator=StandIn, sources=3, **options)
    with ThreadPoolExecutor(1) as pool:
        served = pool.submit(supervisor.serve)
        try:
            wait_until(lambda: supervisor.connected or served.done(), "the run")
            if served.done():
                served.result()
            yield supervisor
        finally:
            supervisor.stop()
        served.result()
