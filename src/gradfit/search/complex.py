"""The start for complex data: with positive elements if they will do, and with phases counted nearby.

Check a change with benchmarks/complex_accuracy.py.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gradfit.models import graph
from gradfit.models.complex import parts_of
from gradfit.models.constraints import Constraints
from gradfit.models.graph import IMAGINARY, ZERO, Node
from gradfit.models.tracing import graph_model
from gradfit.problem.problem import Problem
from gradfit.search.features import CHANCE_MARGIN, looks_like_noise
from gradfit.search.origin import FAR
from gradfit.search.trials import find_start
from gradfit.solvers.local import solve, solve_holding

PHASE = "<phase>"


def find_complex(
    given: Mapping[str, float], seed: int, problem: Problem, incumbent: np.ndarray | None
) -> np.ndarray | None:
    """An arc of negative elements can draw the same curve as a real one, so positive values go first."""
    curve, (low, high) = problem.curve, problem.points.extent
    root = graph.total(component.written or ZERO for component in curve.model.components)
    exponents = {node: parts_of(node.args[0])[1] for node in graph.walk(root) if node.op == "exp"}
    angles = {node: angle for node, angle in exponents.items() if angle is not ZERO}
    phases = {name for angle in angles.values() for name in angle.parameters}
    is_far = low > FAR * (high - low) and any(angle.varies for angle in angles.values())
    easier = _about_the_middle(problem, root, angles) if is_far else problem

    is_size = [name not in {*phases, PHASE} and given.get(name, 1) > 0 for name in easier.curve.free]
    positive = np.where(is_size & (easier.bounds[1] > 0), easier.bounds.clip(0), easier.bounds)
    best, margin = None, 1 - CHANCE_MARGIN / (len(easier.points) + CHANCE_MARGIN)
    for bounds in (positive, easier.bounds):
        bounded = replace(easier, bounds=bounds)
        if (start := find_start(bounded, given, seed, incumbent=None if is_far else incumbent)) is None:
            continue
        found = solve(easier, start)
        best = found if best is None or found.cost < margin * best.cost else best
        residuals, is_imaginary = easier.residuals(best.theta), easier.points.x[-1] != 0
        if looks_like_noise(np.append(residuals[~is_imaginary], residuals[is_imaginary])):
            break
    if best is None or not is_far:
        return None if best is None else best.theta
    held = [k for name, k in curve.layout.index.items() if name not in phases and not curve.layout.linear[k]]
    return solve_holding(problem, curve.from_user(easier.curve.named(best.theta)), held).theta


def _about_the_middle(problem: Problem, root: Node, angles: Mapping[Node, Node]) -> Problem:
    """Far from x = 0, the least change of a delay turns the whole curve. Here it turns about the middle."""
    model, layout = problem.curve.model, problem.curve.layout
    middle = {graph.variable(model.variables[0]): graph.constant(sum(problem.points.extent) / 2)}
    back = {n: graph.parameter(PHASE) - graph.replaced(a, middle.get) for n, a in angles.items() if a.varies}
    turned = {node: graph.apply("exp", node.args[0] + IMAGINARY * angle) for node, angle in back.items()}
    names = (*model.parameters, PHASE)
    other = graph_model(graph.replaced(root, turned.get), model.text, names, model.variables)
    bounds = dict(zip(layout.free, map(tuple, problem.bounds.T), strict=True))
    fixed = dict(zip(layout.fixed, problem.curve.constants.tolist(), strict=False))
    return problem.restated(other, Constraints({}, bounds, fixed, layout.ties))
