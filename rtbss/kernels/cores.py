"""Runs a kernel on several cores, each taking some rows. The result never depends on how many."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import pairwise
from typing import Any

import numba

MOST_CORES = 8  # a band or two each would cost more to hand out than to compute

_team: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("team", default=None)


def core_count(wanted: int | None) -> int:
    """None is all that this process may use."""
    return min(wanted or numba.config.NUMBA_NUM_THREADS, MOST_CORES)  # type: ignore[attr-defined]


@contextmanager
def use_cores(count: int) -> Iterator[None]:
    """Let `share_rows` use `count` cores in this thread. Outside, it uses one."""
    with ThreadPoolExecutor(count, "rtbss-core") as pool:
        token = _team.set((pool, count) if count > 1 else None)
        try:
            yield
        finally:
            _team.reset(token)


def share_rows(rows: int, work: Callable[..., Any], *arguments: Any) -> None:
    """Call ``work(start, stop, *arguments)`` on ranges that together cover `rows`."""
    if not (team := _team.get()):
        work(0, rows, *arguments)
        return
    pool, count = team
    edges = [rows * part // count for part in range(count + 1)]
    ranges = [(start, stop) for start, stop in pairwise(edges[1:]) if stop > start]
    others = [pool.submit(work, start, stop, *arguments) for start, stop in ranges]
    token = _team.set(None)  # the other cores are busy
    try:
        work(0, edges[1], *arguments)
    finally:
        _team.reset(token)
    for other in others:
        other.result()
