"""Runs a kernel on several cores, each taking some rows. The result never depends on how many."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import pairwise
from typing import Any, TypeVar

import numba

MOST_CORES = 8  # a band or two each would cost more to hand out than to compute
AT_ONCE = 2  # items in `work_ahead`; each holds its own memory
Item = TypeVar("Item")
Result = TypeVar("Result")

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


def on_cores(items: Iterator[Item], count: int) -> Iterator[Item]:
    """`items`, each made with `use_cores`, which must not last into the caller's code."""
    while True:
        with use_cores(count):
            item = next(items, None)
        if item is None:
            return
        yield item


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


def work_ahead(
    work: Callable[[Item], Result], items: Iterable[Item], cores: int, several: bool
) -> Iterator[tuple[Item, Result]]:
    """Each item with its result, in order. Whole items side by side keep cores busier than shared rows do."""

    def on_its_cores(item: Item) -> tuple[Item, Result]:
        with use_cores(cores):
            return item, work(item)

    if cores == 1 or not several:
        yield from map(on_its_cores, items)
        return
    with ThreadPoolExecutor(AT_ONCE, "rtbss-piece") as pool:
        pending: deque[Future[tuple[Item, Result]]] = deque()
        for item in items:
            pending.append(pool.submit(on_its_cores, item))
            if len(pending) > AT_ONCE:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
