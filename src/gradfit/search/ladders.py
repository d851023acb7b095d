"""Starts for a circuit whose elements are nested, as in a ladder.

Drawn from the formula, each inner element is sized against the outer ones, and soon lies far from the data.
Here each has the data's own impedance at some frequency.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gradfit.models import graph
from gradfit.models.functions import compute
from gradfit.models.graph import ZERO, Node
from gradfit.problem.problem import Problem
from gradfit.search.trials import SAME_COST
from gradfit.solvers.marquardt import Settings
from gradfit.solvers.minimise import minimise_each

NESTED = 3  # Reciprocals within one another. Fewer are found without this.
EXPONENTS = 0.6, 1.0  # Of a constant-phase element.
DRAWS, FINALISTS = 240, 8
GLANCE, SETTLE = Settings(1e-4, 16, damping=1e-2, project=1), Settings(1e-7, 200)


def _elements(node: Node, depth: int = 0) -> Iterator[tuple[Node, int]]:
    """Each term of the nested sums, and the number of reciprocals around it."""
    for _, term in graph.summands(node):
        parts = [(power, factor) for power, factor in graph.factors(term) if factor.parameters]
        if len(parts) == 1 and parts[0][1].op in ("add", "sub"):
            yield from _elements(parts[0][1], depth + (parts[0][0] < 0))
        else:
            yield term, depth


@np.errstate(all="ignore")
def rearranged(problem: Problem, theta: np.ndarray, seed: int) -> np.ndarray:
    """A better minimum with positive elements, or else `theta`."""
    curve, points, rng = problem.curve, problem.points, np.random.default_rng(seed)
    elements = list(_elements(graph.total(c.written or ZERO for c in curve.model.components)))
    if max(depth for _, depth in elements) < NESTED or len(points.x) > 2 or problem.bounds[1].min() <= 0:
        return theta
    values, x = curve.named(theta), points.x[0]
    for term, depth in elements:
        at, is_free = rng.choice(x, DRAWS), curve.layout.index.__contains__
        exponents = (node.args[1].value for node in graph.walk(term) if node.op == "pow")
        values |= {name: rng.uniform(*EXPONENTS, DRAWS) for name in filter(is_free, exponents)}
        for power, size in [own for own in graph.factors(term) if is_free(own[1].value)][:1]:
            parts = (np.interp(at, x[own], points.y[own]) for own in (points.x[-1] == k for k in (0, 1)))
            unit = np.abs(compute(term, values | {size.value: 1.0, curve.model.variables[0]: at}))
            values[size.value] = (np.hypot(*parts) ** (-1) ** depth / unit) ** power
    positive = replace(problem, bounds=problem.bounds.clip(0))
    starts = np.atleast_2d(np.nan_to_num(curve.from_user(values))).clip(*positive.bounds)
    ends = minimise_each(positive, starts, GLANCE)
    ends = minimise_each(positive, ends.theta[ends.cost.argsort()[:FINALISTS]], SETTLE)
    is_better = ends.cost.min() < (1 - SAME_COST) * problem.gram(theta)[-1, -1]
    return ends.theta[ends.cost.argmin()] if is_better else theta
