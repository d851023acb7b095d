"""Steps and corners. Derivatives cannot move one past a point, so every gap between points is tried."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from itertools import permutations
from typing import Any

import numpy as np

from gradfit.models.functions import JUMPS, KINKS, compute
from gradfit.models.graph import Node, summands, total, walk
from gradfit.models.structure import linear_parameters
from gradfit.problem.curve import Layout
from gradfit.problem.problem import Problem
from gradfit.solvers.local import solve, solve_holding
from gradfit.solvers.marquardt import Settings
from gradfit.solvers.minimise import minimise_each
from gradfit.solvers.solution import Solution

GAPS_AT_A_TIME, MOST_PASSES = 100, 12
SCANNED_MEANS, SCANNED_POINTS = 250, 1000
_Best = tuple[np.ndarray, float]  # `theta` and its cost.
_SHORT = Settings(tolerance=1e-8, evaluations=8, project=1)
NUDGE, SECANT_STEPS = 1e-3, 5  # The secant rule's first step, as a share of the value, and its steps.
SAME_COST, SMALL_GAIN = 1e-12, 1e-9  # Shares of the cost: rounding, and what is not worth another pass.
NEARBY = 50  # A break that was placed on a sample is sought within one in so many of the points.
# One side of a pulse is tried at so many places, in this share of the points.
PULSE_SHIFTS, PULSE_REACH = 12, 0.1
CORNER_SHIFTS = np.array([-3.0, -1.0, 1.0, 3.0])  # In standard errors.
HAIR = 1e-10  # Across this, a curve without a jump changes by far less than its root.
BREAKING = (JUMPS | KINKS) - {"floor", "not_equal"}  # Those step everywhere, or differ at a point alone.
WRITTEN = ("formula", "broken_line")  # The kinds of component that may hold a break. A named step is smooth.


@lru_cache(maxsize=256)
def breaks_of(layout: Layout) -> list[tuple[int, Node]]:
    """For each step or corner, the parameter that moves it and the formula that is zero there."""
    written = [c.node for c in layout.model.components if c.kind in WRITTEN and c.sketch is None]
    found: dict[int, Node] = {}
    for node in walk(*written):
        if node.varies and node.op in BREAKING:
            edge = node.args[0] - node.args[1] if len(node.args) == 2 else node.args[0]
            offsets = [
                name for _, term in summands(edge) if not term.varies for name in sorted(term.parameters)
            ]
            for name in [name for name in (*offsets, *sorted(edge.parameters)) if name in layout.free][:1]:
                found.setdefault(layout.index[name], edge)
    return list(found.items())


def _leaves(problem: Problem, theta: np.ndarray, x: np.ndarray) -> dict[str, Any]:
    return problem.curve.named(theta) | dict(zip(problem.curve.model.variables, x, strict=True))


def _moved_to(problem: Problem, theta: np.ndarray, index: int, edge: Node, x: np.ndarray) -> np.ndarray:
    """Copies of `theta` with the break at each x, by the secant rule."""
    name, leaves = problem.curve.free[index], _leaves(problem, theta, x)
    old = np.full(x.shape[1], theta[index])
    new = old + (NUDGE * abs(theta[index]) or 1.0)
    with np.errstate(all="ignore"):
        after = compute(edge, leaves | {name: old})
        for _ in range(1 if linear_parameters([edge], [name]) else SECANT_STEPS):
            before, after = after, compute(edge, leaves | {name: new})
            old, new = new, np.where(after != before, new - after * (new - old) / (after - before), new)
    starts = np.tile(theta, (x.shape[1], 1))
    starts[:, index] = np.where(np.isfinite(new), new, theta[index])
    return starts


def _gaps(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The middle of each gap between distinct points, and the row before it."""
    rows = np.flatnonzero((x[:, 1:] != x[:, :-1]).any(axis=0))
    return (x[:, rows] + x[:, rows + 1]) / 2, rows


def _crossings(problem: Problem, theta: np.ndarray, edge: Node) -> np.ndarray:
    """The rows just before a break."""
    above = compute(edge, _leaves(problem, theta, problem.points.x)) > 0
    return np.flatnonzero(above[1:] != above[:-1])


def _best_of(problem: Problem, starts: np.ndarray, best: _Best) -> tuple[int, _Best]:
    ends = minimise_each(problem, starts, _SHORT)
    row = int(np.argmin(ends.cost))
    cost = float(ends.cost[row])
    return row, (ends.theta[row], cost) if cost <= best[1] * (1 + SAME_COST) else best


def _anywhere(problem: Problem, best: _Best, index: int, edge: Node) -> _Best:
    """From coarse to fine."""
    gaps, _ = _gaps(problem.points.x)
    low, high, stride = 0, gaps.shape[1], 2
    while stride > 1 and gaps.size:
        stride = (high - low) // GAPS_AT_A_TIME + 1
        row, best = _best_of(
            problem, _moved_to(problem, best[0], index, edge, gaps[:, low:high:stride]), best
        )
        low, high = max(0, low + (row - 3) * stride), min(gaps.shape[1], low + (row + 3) * stride + 1)
    return best


def _nearby(problem: Problem, best: _Best, index: int, edge: Node) -> _Best:
    """For many points, where a fit for each gap would be slow: only the most promising are fitted.

    As a break moves, the points that it passes go over to the curve's other branch. A running sum of what
    that costs each of them prices all the gaps at once.
    """
    (gaps, rows), x = _gaps(problem.points.x), problem.points.x
    crossings, reach = _crossings(problem, best[0], edge), len(problem.points) // NEARBY
    if not crossings.size:
        return best
    now = int(rows.searchsorted(crossings[0]))
    low, high = max(0, now - reach), min(now + reach, rows.size - 1)
    passed = problem.on(problem.points.take(slice(rows[low] + 1, rows[high] + 1)))
    ends = _moved_to(problem, best[0], index, edge, x[:, [rows[low], rows[high] + 1]])
    early, late = (passed.table(theta)[-1] ** 2 for theta in ends)
    prices = np.append(0.0, np.cumsum(late - early))[rows[low : high + 1] - rows[low]]
    beside = (now + np.arange(-1, 2)).clip(low, high)
    chosen = np.unique([*(low + np.argsort(prices)[:3]), *beside])
    return _best_of(problem, _moved_to(problem, best[0], index, edge, gaps[:, chosen]), best)[1]


def _one_side(problem: Problem, best: _Best, middle: tuple[int, Node], sides: tuple[int, Node]) -> _Best:
    """One side of a pulse, as in abs(x - k) < w, moves alone only if both of those parameters do."""
    x, (centres, ends) = problem.points.x, (_crossings(problem, best[0], b[1]) for b in (middle, sides))
    if centres.size != 1 or ends.size != 2:
        return best
    shifts = np.unique(np.geomspace(1, len(problem.points) * PULSE_REACH + 1, PULSE_SHIFTS).astype(int))
    places = x[:, (centres + np.append(-shifts, shifts)).clip(0, x.shape[1] - 1)]
    shifted = _moved_to(problem, best[0], *middle, places)
    starts = [_moved_to(problem, theta, *sides, (x[:, ends] + x[:, ends + 1]) / 2) for theta in shifted]
    return _best_of(problem, np.vstack(starts), best)[1]


def _scanned(problem: Problem, best: _Best, scan: Callable[[Problem, _Best, int, Node], _Best]) -> _Best:
    """Each break in turn, for as long as that pays."""
    breaks = breaks_of(problem.curve.layout)
    pulses = [(a, b) for a, b in permutations(breaks, 2) if problem.curve.free[a[0]] in b[1].parameters]
    for _ in range(MOST_PASSES):
        before = best[1]
        for index, edge in breaks:
            best = scan(problem, best, index, edge)
        for middle, sides in pulses:
            best = _one_side(problem, best, middle, sides)
        if best[1] > before * (1 - SMALL_GAIN):
            break
    return best


def scan_breaks(problem: Problem, theta: np.ndarray, cost: float) -> _Best:
    """The best place for each break, and the cost there. The points must be in order."""
    if not breaks_of(problem.curve.layout) or not np.isfinite(cost):
        return theta, cost
    points = problem.points
    # Means keep all of the evidence for a faint step, where the loss and the variables allow them.
    averaged = problem.loss.is_quadratic and len(points.x) == 1
    if (stride := len(points) // (SCANNED_MEANS if averaged else SCANNED_POINTS)) < 2:
        return _scanned(problem, (theta, cost), _anywhere)
    rows = np.arange(0, len(points), stride)
    sample = problem.on(points.means(rows) if averaged else points.take(rows))
    elsewhere = _scanned(sample, (theta, sample.gram(theta)[-1, -1]), _anywhere)[0]
    return _scanned(problem, _best_of(problem, elsewhere[None], (theta, cost))[1], _nearby)


@lru_cache(maxsize=256)
@np.errstate(all="ignore")
def _has_one_corner(layout: Layout) -> bool:
    """Whether there is one break, and no jump at it. Any values will do that are not special."""
    (index, edge), *others = breaks_of(layout)
    root, name = total(c.node for c in layout.model.components), layout.free[index]
    leaves = {leaf: 1 + k / 7 for k, leaf in enumerate([*sorted(root.parameters), *layout.model.variables])}
    at_0, at_1 = (compute(edge, leaves | {name: value}) for value in (0.0, 1.0))
    sides = leaves | {name: at_0 / (at_0 - at_1) + np.array([-HAIR, 2 * HAIR])}
    return not others and np.prod(compute(edge, sides)) < 0 < np.ptp(compute(root, sides)) < HAIR**0.5


def finish_at_breaks(solution: Solution, nearby: bool = False) -> Solution:
    """Scan the breaks once more on all the points, and tell a minimum in a corner from a stalled fit.

    Derivatives do move a corner. With `nearby`, it is only tried within a few standard errors.
    """
    problem, breaks = solution.problem, breaks_of(solution.problem.curve.layout)
    if not breaks:
        return solution
    if nearby and solution.variances is not None and _has_one_corner(problem.curve.layout):
        starts, index = solution.theta[None].repeat(CORNER_SHIFTS.size, 0), breaks[0][0]
        starts[:, index] += (
            CORNER_SHIFTS * (solution.variances[index] * solution.cost / problem.n_points) ** 0.5
        )
        theta, cost = _best_of(problem, starts, (solution.theta, solution.cost))[1]
    else:
        theta, cost = scan_breaks(problem.on(problem.points.in_order()), solution.theta, solution.cost)
    if cost < solution.cost * (1 - SAME_COST):
        solution = solve(problem, theta)
    if solution.converged or not np.isfinite(solution.cost):
        return solution
    # A corner that sits on a point has no derivative. It is a minimum if the rest is at one.
    rest = solve_holding(problem, solution.theta, [index for index, _ in breaks])
    was_there = rest.converged and rest.cost >= solution.cost * (1 - SAME_COST)
    return replace(solution, failure=None) if was_there else rest
