"""Natural signs and phases found by trying changes: for untraced functions and waves in several variables."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from gradfit.solvers.problem import Problem


def natural_form(problem: Problem, theta: np.ndarray) -> np.ndarray:
    """Parameters that draw the same curve, with phases in (-π, π] and as few others negative as can be."""
    curve = problem.predict(theta)

    def is_same(other: np.ndarray) -> bool:
        return bool(np.abs(problem.predict(other) - curve).max() <= 1e-6 * np.ptp(curve))

    def is_allowed(other: np.ndarray) -> bool:
        return bool((other == other.clip(*problem.bounds)).all())

    def is_phase(k: int) -> bool:
        turned, nudged = (_changed(theta, k, theta[k] - np.copysign(by, theta[k])) for by in (2 * np.pi, 1))
        return is_allowed(turned) and is_same(turned) and not is_same(nudged)

    phases = list(filter(is_phase, range(theta.size)))
    for k in range(theta.size):
        if theta[k] < 0 and k not in phases:
            theta = next(filter(is_same, filter(is_allowed, _flips(theta, k, phases))), theta)
    for k in phases:
        wrapped = _changed(theta, k, np.pi - (np.pi - theta[k]) % (2 * np.pi))
        theta = wrapped if abs(theta[k]) > np.pi and is_allowed(wrapped) and is_same(wrapped) else theta
    return theta


def _changed(theta: np.ndarray, k: int, value: float) -> np.ndarray:
    return np.where(np.arange(theta.size) == k, value, theta)


def _flips(theta: np.ndarray, k: int, phases: list[int]) -> Iterator[np.ndarray]:
    """One parameter made positive: alone, with a phase to make up for it, or with another negative one."""
    flipped = _changed(theta, k, -theta[k])
    yield flipped
    for phase, (sign, shift) in product(phases, [(1, np.pi), (-1, 0), (-1, np.pi)]):
        yield _changed(flipped, phase, sign * theta[phase] + shift)
    for other in np.flatnonzero(flipped < 0):
        yield _changed(flipped, int(other), -theta[other])
