"""Decoded audio at the times that its container gives it, so that stems stay in step with the picture.

Timestamps are rounded, jitter, and drift against the samples' own clock. None of that may break the sound. A gap is
told from it as a step: every timestamp of the second after is later, against the samples, than any of the second
before.
"""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from rtbss.storage.track import BLOCK_FRAMES

CONTEXT_SECONDS = 1.0
SHORTEST_GAP_SECONDS = 0.005  # trades a lost packet against a recorder's small correction of its clock
MOST_DRIFT_SECONDS = 0.1  # trades lip sync against breaks in the sound
LONGEST_GAP_SECONDS = 3600  # a longer step is a change of clock, as at a splice in a broadcast
MOST_SILENCE = 100  # times the audio, beyond one longest gap; it bounds what damaged timestamps can cost

GAPS = "gaps in the audio's timestamps were filled with silence"
JUMPS = "the timestamps jump or run back; all of the audio was kept, but it may be out of step with the picture"

Stamped = tuple[int | None, np.ndarray]  # the first frame's time in frames, if stated; and (frames, channels)


def on_timeline(pieces: Iterable[Stamped], origin: int | None, rate: int, faults: set[str]) -> Iterator[np.ndarray]:
    """The pieces with silence between them, from `origin` on.

    Without an origin there is no other stream to keep time with, and the first piece is the start.
    """
    shortest, drift = SHORTEST_GAP_SECONDS * rate, MOST_DRIFT_SECONDS * rate
    allowed = origin  # the lead of the timestamps over the decoded frames that silence has made up for
    affordable = LONGEST_GAP_SECONDS * rate
    for piece, before, after in _with_leads(pieces, round(CONTEXT_SECONDS * rate)):
        lead = min(after)
        allowed = lead if allowed is None else allowed
        missing = lead - allowed
        ran_back = missing < -drift and max(after) - allowed < -drift
        if ran_back or missing > min(affordable, LONGEST_GAP_SECONDS * rate):
            if origin is not None or not ran_back:
                faults.add(JUMPS)
            allowed = lead
        elif not before or missing > drift or (missing > shortest and lead - max(before) > shortest):
            if before:
                faults.add(GAPS)
            for done in range(0, missing, BLOCK_FRAMES):
                yield np.zeros((min(BLOCK_FRAMES, missing - done), piece.shape[1]), np.float32)
            allowed, affordable = max(allowed, lead), affordable - max(0, missing)
        affordable += MOST_SILENCE * len(piece)
        yield piece


def _with_leads(pieces: Iterable[Stamped], context: int) -> Iterator[tuple[np.ndarray, deque[int], deque[int]]]:
    """Each piece, the leads of those before it, and the leads from it on. `context` is in frames."""
    waiting: deque[np.ndarray] = deque()
    before: deque[int] = deque()
    after: deque[int] = deque()
    stream, decoded, released, lead, longest = iter(pieces), 0, 0, 0, 0
    while True:
        while decoded - released <= context and (stamped := next(stream, None)):
            time, piece = stamped
            lead = lead if time is None else time - decoded
            waiting.append(piece)
            after.append(lead)
            decoded += len(piece)
        if not waiting:
            return
        yield waiting[0], before, after
        released, longest = released + len(waiting.popleft()), max(longest, len(after))
        before.append(after.popleft())
        if len(before) > longest:
            before.popleft()
