"""Natural signs and phases found by trying changes: for untraced functions and waves in several variables."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from gradfit.problem.problem import Problem

SAME_CURVE = 1e-6  # Of its range. An untraced function may have noise of its own.


def natural_form(problem: Problem, theta: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Parameters that draw the same curve, with the signs of `start` and phases within π of it.

    A start of 0 asks for a positive value.
    """
    weigh = problem.points.weigh  # Responses may differ in size by many decades.
    curve = weigh(problem.predict(theta))

    def is_same(other: np.ndarray) -> bool:
        return bool(np.abs(weigh(problem.predict(other)) - curve).max() <= SAME_CURVE * np.ptp(curve))

    def will_do(other: np.ndarray) -> bool:
        return bool((other == other.clip(*problem.bounds)).all()) and is_same(other)

    def is_phase(k: int) -> bool:
        turned, nudged = (_changed(theta, k, theta[k] - np.copysign(by, theta[k])) for by in (2 * np.pi, 1))
        return will_do(turned) and not is_same(nudged)

    phases = list(filter(is_phase, range(theta.size)))
    for k in range(theta.size):
        if (wrong := (theta < 0) != (start < 0))[k] and k not in phases:
            theta = next(filter(will_do, _flips(theta, k, phases, wrong)), theta)
    for k in phases:
        wrapped = _changed(theta, k, start[k] + np.pi - (start[k] + np.pi - theta[k]) % (2 * np.pi))
        if abs(theta[k] - start[k]) > np.pi and will_do(wrapped):
            theta = wrapped
    return theta


def _changed(theta: np.ndarray, k: int, value: float) -> np.ndarray:
    return np.where(np.arange(theta.size) == k, value, theta)


def _flips(theta: np.ndarray, k: int, phases: list[int], wrong: np.ndarray) -> Iterator[np.ndarray]:
    """One sign changed: alone, with a phase to make up for it, or with another wrong one."""
    flipped = _changed(theta, k, -theta[k])
    yield flipped
    for phase, (sign, shift) in product(phases, [(1, np.pi), (-1, 0), (-1, np.pi)]):
        yield _changed(flipped, phase, sign * theta[phase] + shift)
    for other in np.flatnonzero(wrong):
        yield _changed(flipped, int(other), -theta[other])
