"""Spreading independent pieces of work over the cores."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
_NAME = "gradfit"
_worker = threading.local()


def cores() -> int:
    """Those that this process may use, or as many as Numba's usual setting allows."""
    if (setting := os.environ.get("NUMBA_NUM_THREADS", "")).isdigit():
        return max(1, int(setting))
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool(workers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(workers, thread_name_prefix=_NAME)


if hasattr(os, "register_at_fork"):  # A forked child has none of its parent's threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)


def in_order(
    work: Callable[[Item], Outcome], items: Sequence[Item], workers: int | None = None
) -> Iterator[Outcome]:
    """The outcome for each item, in the items' order, so that no result depends on the number of threads.

    Only a few items are under way at a time: memory stays small, and Ctrl-C leaves little running.
    """
    workers = 1 if len(items) <= 1 else workers or cores()
    # A worker that waited for its own pool could wait for ever.
    if workers == 1 or threading.current_thread().name.startswith(f"{_NAME}_"):
        yield from map(work, items)
        return
    under_way: deque[Future[Outcome]] = deque()
    abandoned = threading.Event()

    def watched(item: Item) -> Outcome:
        abandon_when(abandoned.is_set)
        return work(item)

    try:
        for item in items:
            stop_if_abandoned()
            under_way.append(_pool(workers).submit(watched, item))
            if len(under_way) > 2 * workers:
                yield under_way.popleft().result()
        while under_way:
            yield under_way.popleft().result()
    finally:
        abandoned.set()
        for future in under_way:
            future.cancel()


def abandon_when(is_abandoned: Callable[[], bool]) -> None:
    """For the work of this thread."""
    _worker.is_abandoned = is_abandoned


def stop_if_abandoned() -> None:
    """For long work. Ctrl-C reaches only the main thread, and Python does not exit until the others end."""
    if (is_abandoned := _worker.__dict__.get("is_abandoned")) and is_abandoned():
        raise CancelledError


def spans(total: int, size: int) -> list[tuple[int, int]]:
    return [(begin, min(begin + size, total)) for begin in range(0, total, size)]
