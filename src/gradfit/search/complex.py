"""The start for complex data, which is sought in parameters that are easy to fit.

Check a change with benchmarks/complex_accuracy.py.
"""

import math
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from itertools import permutations, product

import numpy as np

from gradfit.models import graph
from gradfit.models.complex import parts_of
from gradfit.models.constraints import Constraints
from gradfit.models.functions import compute
from gradfit.models.graph import IMAGINARY, ONE, ZERO, Node, parameter
from gradfit.models.tracing import graph_model
from gradfit.problem.problem import Problem
from gradfit.search.ladders import rearranged
from gradfit.search.origin import FAR
from gradfit.search.positive import find_positive
from gradfit.search.trials import SAME_COST
from gradfit.solvers.local import solve_holding

PHASE = "<phase>"
EXACT = 1e-18  # Of the data's sum of squares: what rounding leaves of a phase of many turns.


def find_complex(
    given: Mapping[str, float], seed: int, problem: Problem, incumbent: np.ndarray | None
) -> np.ndarray | None:
    curve, layout, (low, high) = problem.curve, problem.curve.layout, problem.points.extent
    written = graph.total(component.written or ZERO for component in curve.model.components)
    x = graph.variable(curve.model.variables[0])
    exponents = {node: parts_of(node.args[0])[1] for node in graph.walk(written) if node.op == "exp"}
    angles = {node: angle for node, angle in exponents.items() if angle is not ZERO}
    phases = {name for angle in angles.values() for name in angle.parameters}
    middle = {x: graph.constant((low + high) / 2)}
    root = _turning_about(written, angles, middle) if low > FAR * (high - low) else written
    sizes = layout.index.keys() - phases - {*graph.names("parameter", *layout.tied.values())}
    root, replaced = _by_resonances(root, x, sorted(sizes, key=lambda name: (name in given, name)))
    easier = problem if root is written else _restated(problem, root, replaced)
    signed, incumbent = {*phases, PHASE}, incumbent if easier is problem else None
    if (theta := find_positive(given, seed, signed, easier, incumbent)) is None:
        return None
    theta = rearranged(easier, theta, seed)
    rates = (term for angle in angles.values() for _, term in graph.summands(angle) if term.varies)
    shifts = phases.difference(graph.names("parameter", *rates))
    values, turning = easier.curve.named(theta), [k for name, k in layout.index.items() if name in shifts]
    for name, node in reversed(replaced.items()):
        values[name] = float(compute(node, values))
    theta = curve.from_user(values).clip(*problem.bounds)
    if PHASE in values:  # It goes to whichever phase takes it best.
        angle = next(angle for angle in angles.values() if angle.varies)
        turn = values[PHASE] - compute(graph.replaced(angle, middle.get), values)
        trials = (_turned(problem, theta, k, sign * turn) for k, sign in product(turning, (1, -1)))
        theta = min([theta, *trials], key=partial(_cost, problem))
        held = [k for k in range(theta.size) if k not in turning and not layout.linear[k]]
        theta = solve_holding(problem, theta, held).theta
    return _natural(problem, theta, turning)


def _restated(problem: Problem, root: Node, replaced: Collection[str]) -> Problem:
    model, layout = problem.curve.model, problem.curve.layout
    names = graph.names("parameter", *map(parameter, model.parameters), root)
    bounds = dict(zip(layout.free, map(tuple, problem.bounds.T), strict=True))
    fixed = dict(zip(layout.fixed, problem.curve.constants.tolist(), strict=False))
    return replace(problem, blocks=() if replaced else problem.blocks).restated(
        graph_model(root, model.text, tuple(name for name in names if name not in replaced), model.variables),
        Constraints({}, bounds, fixed, layout.ties),
    )


def _cost(problem: Problem, theta: np.ndarray) -> float:
    return float(np.nan_to_num(problem.gram(theta)[-1, -1], nan=np.inf))


def _turned(problem: Problem, theta: np.ndarray, k: int, angle: float) -> np.ndarray:
    """With the angle added to a phase, which ends as near to 0 as its bounds allow."""
    middle = max(problem.bounds[0, k] + math.pi, min(problem.bounds[1, k] - math.pi, 0.0))
    phase = middle + math.remainder(theta[k] + angle - middle, math.tau)
    return np.where(np.arange(theta.size) == k, phase, theta).clip(*problem.bounds)


def _natural(problem: Problem, theta: np.ndarray, phases: list[int]) -> np.ndarray:
    """The same curve with phases from -π to π, which also take up the signs of amplitudes."""
    most = _cost(problem, theta) * (1 + SAME_COST) + EXACT * problem.points.power
    for k, negative in product(phases, [None, *np.flatnonzero(theta < 0)]):
        if negative is None or (theta[negative] < 0 and negative not in phases):
            flipped = np.where(np.arange(theta.size) == negative, -theta, theta)
            trial = _turned(problem, flipped, k, 0.0 if negative is None else math.pi)
            theta = trial if _cost(problem, trial) <= most else theta
    return theta


def _turning_about(root: Node, angles: Mapping[Node, Node], middle: Mapping[Node, Node]) -> Node:
    """Far from x = 0, the least change of a delay turns the whole curve. Here it turns about the middle."""
    back = {n: parameter(PHASE) - graph.replaced(a, middle.get) for n, a in angles.items() if a.varies}
    turned = {node: graph.apply("exp", node.args[0] + IMAGINARY * angle) for node, angle in back.items()}
    return graph.replaced(root, turned.get) if turned else root


def _by_resonances(root: Node, x: Node, free: Collection[str]) -> tuple[Node, dict[str, Node]]:
    """Where two terms cancel, as ωL and 1/ωC do, the product LC must be right to one part in Q, and steps
    cannot follow so thin a valley. So it takes the place of one of its factors, which are returned too."""
    for node in graph.walk(root):
        terms = [sign * term for sign, term in graph.summands(node)]
        for first, second in permutations(terms if node.op in ("add", "sub") else (), 2):
            ratio, powers = _monomial(second / first)
            order, own = powers.pop(x, 0), [name for name in free if powers[parameter(name)]]
            is_plain = all(leaf.op == "parameter" for leaf in powers) and len(powers) > 1 - second.varies
            if is_plain and own and order < 0 and ratio.real < 0 and not ratio.imag:
                whole, power = parameter(f"<{own[0]}>"), powers.pop(parameter(own[0]))
                rest = math.prod((leaf**k for leaf, k in powers.items()), start=-ratio.real * ONE)
                meaning = (whole / rest) ** (1 / power)
                others = (term for term in terms if term not in (first, second))
                joined = {node: graph.total(others) + first * (1 - whole / x**-order)}
                root = graph.replaced(graph.replaced(root, joined.get), {parameter(own[0]): meaning}.get)
                root, later = _by_resonances(root, x, [name for name in free if name != own[0]])
                return root, {own[0]: meaning} | later
    return root, {}


@np.errstate(all="ignore")
def _monomial(node: Node) -> tuple[complex, Counter[Node]]:
    """A product's constant factor, and the power of each of its other factors."""
    number, powers = 1 + 0j, Counter[Node]()
    for power, factor in graph.factors(node):
        if not (factor.varies or factor.parameters):
            number *= complex(np.complex128(compute(factor, {})) ** power)
        elif factor.op == "pow" and (k := factor.args[1]).op == "constant" and k.value.is_integer():
            inner, own = _monomial(factor.args[0])
            number *= complex(np.complex128(inner) ** (power * int(k.value)))
            powers.update({leaf: n * power * int(k.value) for leaf, n in own.items()})
        else:
            powers[factor] += power
    return number, Counter({leaf: power for leaf, power in powers.items() if power})
