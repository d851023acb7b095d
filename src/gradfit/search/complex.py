"""The start for complex data, which is sought in parameters that are easy to fit.

Check a change with benchmarks/complex_accuracy.py.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import permutations
from math import prod

import numpy as np

from gradfit.models import graph
from gradfit.models.complex import parts_of
from gradfit.models.constraints import Constraints
from gradfit.models.functions import compute
from gradfit.models.graph import IMAGINARY, ONE, ZERO, Node, parameter
from gradfit.models.tracing import graph_model
from gradfit.problem.problem import Problem
from gradfit.search.origin import FAR
from gradfit.search.positive import find_positive
from gradfit.solvers.local import solve_holding

PHASE = "<phase>"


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
    if root is written:
        return find_positive(given, seed, phases, problem, incumbent)

    names = graph.names("parameter", root, *map(parameter, curve.model.parameters))
    names = tuple(name for name in names if name not in replaced)
    bounds = dict(zip(layout.free, map(tuple, problem.bounds.T), strict=True))
    fixed = dict(zip(layout.fixed, curve.constants.tolist(), strict=False))
    easier = replace(problem, blocks=() if replaced else problem.blocks).restated(
        graph_model(root, curve.model.text, names, curve.model.variables),
        Constraints({}, bounds, fixed, layout.ties),
    )
    if (theta := find_positive(given, seed, {*phases, PHASE}, easier, None)) is None:
        return None
    values = easier.curve.named(theta)
    for name, node in reversed(replaced.items()):
        values[name] = float(compute(node, values))
    held = [k for name, k in layout.index.items() if name not in phases and not layout.linear[k]]
    return solve_holding(problem, curve.from_user(values).clip(*problem.bounds), held).theta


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
                product, power = parameter(f"<{own[0]}>"), powers.pop(parameter(own[0]))
                rest = prod((leaf**k for leaf, k in powers.items()), start=-ratio.real * ONE)
                meaning = (product / rest) ** (1 / power)
                others = (term for term in terms if term not in (first, second))
                joined = {node: graph.total(others) + first * (1 - product / x**-order)}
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
