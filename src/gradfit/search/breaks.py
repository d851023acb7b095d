"""Steps and corners. Derivatives cannot move one past a point, so every gap between points is tried."""

from functools import lru_cache

import numpy as np

from gradfit.models.functions import JUMPS, KINKS, compute
from gradfit.models.graph import Node, summands, walk
from gradfit.solvers.curve import Layout
from gradfit.solvers.local import solve, solve_holding
from gradfit.solvers.marquardt import Settings
from gradfit.solvers.minimise import minimise_each
from gradfit.solvers.problem import Problem
from gradfit.solvers.solution import Solution

GAPS_AT_A_TIME = 100
_SHORT = Settings(tolerance=1e-8, evaluations=8, project=1)


@lru_cache(maxsize=256)
def breaks_of(layout: Layout) -> list[tuple[int, Node]]:
    """For each step or corner, the parameter that moves it and the formula that is zero there."""
    written = [piece.node for c in layout.model.components if c.kind == "formula" for piece in c.pieces]
    found: dict[int, Node] = {}
    for node in walk(*written):
        if node.varies and node.op in JUMPS | KINKS and node.op != "floor":
            edge = node.args[0] - node.args[1] if len(node.args) == 2 else node.args[0]
            offsets = [
                name for _, term in summands(edge) if not term.varies for name in sorted(term.parameters)
            ]
            for name in [name for name in (*offsets, *sorted(edge.parameters)) if name in layout.free][:1]:
                found.setdefault(layout.free.index(name), edge)
    return list(found.items())


def _moved_to(problem: Problem, theta: np.ndarray, index: int, edge: Node, x: np.ndarray) -> np.ndarray:
    """Copies of `theta` with the break at each x, by the secant rule."""
    name, leaves = (
        problem.curve.free[index],
        problem.curve.named(theta) | dict(zip(problem.curve.model.variables, x, strict=True)),
    )
    old = np.full(x.shape[1], theta[index])
    new = old + (1e-3 * abs(theta[index]) or 1.0)
    with np.errstate(all="ignore"):
        for _ in range(5):
            before, after = (compute(edge, leaves | {name: value}) for value in (old, new))
            old, new = new, np.where(after != before, new - after * (new - old) / (after - before), new)
    starts = np.tile(theta, (x.shape[1], 1))
    starts[:, index] = np.where(np.isfinite(new), new, theta[index])
    return starts


def scan_breaks(problem: Problem, theta: np.ndarray, cost: float) -> tuple[np.ndarray, float]:
    """The best place for each break in turn, from coarse to fine. The points must be in order."""
    breaks = breaks_of(problem.curve.layout)
    if not breaks or not np.isfinite(cost):
        return theta, cost
    x = problem.points.x
    apart = (x[:, 1:] != x[:, :-1]).any(axis=0)
    gaps = ((x[:, 1:] + x[:, :-1]) / 2)[:, apart]
    for _ in range(len(breaks) + 1 if gaps.size else 0):
        before = cost
        for index, edge in breaks:
            low, high, stride = 0, gaps.shape[1], 2
            while stride > 1:
                stride = (high - low) // GAPS_AT_A_TIME + 1
                ends = minimise_each(
                    problem, _moved_to(problem, theta, index, edge, gaps[:, low:high:stride]), _SHORT
                )
                row = int(np.argmin(ends.cost))
                if ends.cost[row] <= cost * (1 + 1e-12):
                    theta, cost = ends.theta[row], float(ends.cost[row])
                low, high = max(0, low + (row - 3) * stride), min(gaps.shape[1], low + (row + 3) * stride + 1)
        if cost > before * (1 - 1e-9):
            break
    return theta, cost


def finish_at_breaks(solution: Solution) -> Solution:
    """Scan the breaks once more on all the points, and tell a minimum in a corner from a stalled fit."""
    problem, breaks = solution.problem, breaks_of(solution.problem.curve.layout)
    if not breaks:
        return solution
    theta, cost = scan_breaks(problem.on(problem.points.in_order()), solution.theta, solution.cost)
    if cost < solution.cost * (1 - 1e-12):
        solution = solve(problem, theta)
    if solution.converged or not np.isfinite(solution.cost):
        return solution
    # A corner that sits on a point has no derivative. It is a minimum if the rest is at one.
    return solve_holding(problem, solution.theta, [index for index, _ in breaks])
