"""Format 1 holds no intervals, but only what they followed from. This is how they followed."""

import math

import numpy as np

from gradfit.inference.estimate import Interval
from gradfit.inference.intervals import estimate
from gradfit.inference.propagation import value_and_stderr
from gradfit.inference.uncertainty import Uncertainty
from gradfit.models.graph import Node
from gradfit.problem.gradients import linearised


@np.errstate(all="ignore")
def intervals_of_format_1(uncertainty: Uncertainty) -> dict[str, Interval]:
    """Of tied and derived values. Those of the free parameters are the tangent's, as they still can be."""
    layout = uncertainty.solution.problem.curve.layout
    return {name: _interval(uncertainty, node) for name, node in (layout.tied | layout.model.derived).items()}


def _interval(uncertainty: Uncertainty, node: Node) -> Interval:
    (value, stderr, gradient), curve = value_and_stderr(uncertainty, node), uncertainty.solution.problem.curve
    (low, high), used, bounds = (
        estimate(uncertainty, node).interval,
        gradient.nonzero()[0],
        uncertainty.limits,
    )
    shapes = [
        k
        for k in used.tolist()
        if curve.free[k] in curve.model.limits and 0 < uncertainty.stderr[k] < math.inf
    ]
    if stderr < math.inf and used.size == 1:  # It ends where the bounds of its leader take it.
        room = value + (bounds[:, used[0]] - uncertainty.solution.theta[used[0]]) * gradient[used[0]]
    elif (
        stderr < math.inf
        and len(shapes) == 1
        and {*uncertainty.free.ends[shapes[0]]} & {*bounds[:, shapes[0]]}
    ):
        room = _reach(uncertainty, node, value, shapes[0])
    else:
        return low, high
    return float(max(low, room.min())), float(min(high, room.max()))


def _reach(uncertainty: Uncertainty, node: Node, value: float, k: int) -> np.ndarray:
    """Where a formula gets over the interval of a shape's parameter, with what error the others have left."""
    layout, root = uncertainty.solution.problem.curve.layout, uncertainty.directions @ uncertainty.factor.root
    follow, values, found = root @ root[k] / (root[k] @ root[k]), np.array(uncertainty.free_values), []
    for end in (values[k], *uncertainty.free.ends[k]):
        moved = dict(zip(layout.free, (values + follow * (end - values[k])).tolist(), strict=True))
        there, gradient = linearised(layout, node, uncertainty.values | moved | {layout.free[k]: end})
        if not np.isfinite([there, *gradient]).all():
            return np.array([-math.inf, math.inf])
        gradient[k] -= gradient @ follow
        distance = math.hypot(
            there - value, uncertainty.half_widths((gradient @ uncertainty.directions)[None])[0]
        )
        found += [value - distance * (there <= value), value + distance * (there >= value)]
    return np.array(found)
