"""Spreading work: over threads, as Arrow and the kernels release the GIL, or over a pool."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, count, islice, takewhile
from operator import call

from idsctl.parallel.pool import Item, Result


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def ordered_map(
    work: Callable[[Item], Result], items: Iterable[Item], workers: int
) -> Iterator[Result]:
    """Like `map`, with `work` running in threads while the caller's thread draws the next item.

    At most `workers + 1` items are in flight, so memory stays level. One worker takes the items
    in order, so its `work` may keep state. With none, nothing is read ahead.
    """
    if workers < 1:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(workers) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def read_ahead(items: Iterator[Item], threaded: bool) -> Iterator[Item]:
    """Draw the items in a thread of their own, while the caller's works on the one before."""
    if not threaded:
        return items
    drawn = ordered_map(lambda _: list(islice(items, 1)), count(), workers=1)
    return chain.from_iterable(takewhile(bool, drawn))


def run_parallel(tasks: Iterable[Callable[[], Result]], jobs: int) -> list[Result]:
    return [*ordered_map(call, tasks, jobs if jobs > 1 else 0)]
