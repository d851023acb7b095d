"""Spreading independent pieces of work over the cores."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from numba import config

Item, Outcome = TypeVar("Item"), TypeVar("Outcome")


@cache
def _pool(workers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(workers, thread_name_prefix="gradfit")


if hasattr(os, "register_at_fork"):  # A forked child has none of its parent's threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)


def in_order(
    work: Callable[[Item], Outcome], items: Sequence[Item], workers: int | None = None
) -> Iterator[Outcome]:
    """The outcome for each item, in the items' order, so that no result depends on the number of threads.

    Only a few items are under way at a time: memory stays small, and Ctrl-C leaves little running.
    """
    workers = workers or config.NUMBA_NUM_THREADS
    if workers == 1 or len(items) == 1:
        yield from map(work, items)
        return
    under_way: deque[Future[Outcome]] = deque()
    for item in items:
        under_way.append(_pool(workers).submit(work, item))
        if len(under_way) > 2 * workers:
            yield under_way.popleft().result()
    while under_way:
        yield under_way.popleft().result()


def spans(total: int, size: int) -> list[tuple[int, int]]:
    return [(begin, min(begin + size, total)) for begin in range(0, total, size)]
