"""What a benchmark case is, and how one is timed."""

import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


def same_rss(ours, theirs):
    """Ours is at least as good a fit."""
    return bool(np.mean(ours) <= np.mean(theirs) * (1 + 1e-6))


@dataclass
class Case:
    """Two calls that do the same job. Each returns its answer, and `agree` compares the two."""

    name: str
    ours: Callable[[], Any]
    peer_name: str
    peer: Callable[[], Any]
    agree: Callable[[Any, Any], bool] = same_rss
    goal: float = 2.0  # The peer's time over ours.
    peer_share: float = 1.0  # The share of the job that a slow peer is given; its time is scaled up.


@dataclass
class Timed:
    """What a call returns when it has timed itself, as a program does that must first load its input."""

    seconds: float
    answer: Any


@dataclass
class Measurement:
    case: Case
    seconds: float
    peer_seconds: float
    agrees: bool
    megabytes: float

    @property
    def ratio(self):
        return self.peer_seconds / self.seconds


def _once(call):
    began = time.perf_counter()
    answer = call()
    return answer if isinstance(answer, Timed) else Timed(time.perf_counter() - began, answer)


def _best(call, budget):
    runs, deadline = [], time.perf_counter() + budget
    while not runs or time.perf_counter() < deadline:
        runs.append(_once(call).seconds)
    return min(runs)


def measure(case, budget=0.15):
    """The best time of each side, in turns, after a first call. Memory is the peak that Python traces."""
    ours, theirs = _once(case.ours), _once(case.peer)
    seconds, peer_seconds = [ours.seconds], [theirs.seconds]
    for _ in range(2):
        seconds.append(_best(case.ours, budget))
        if theirs.seconds < 2:
            peer_seconds.append(_best(case.peer, budget))
    tracemalloc.start()
    case.ours()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    agrees = case.agree(ours.answer, theirs.answer)
    return Measurement(case, min(seconds), min(peer_seconds) / case.peer_share, agrees, peak / 1e6)
