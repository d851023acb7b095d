"""Exact derivatives, each as a uniform scale times a varying part.

The scale is applied once to the sums of JᵀJ instead of to every point. The part of the graph that varies
with x is differentiated in reverse, so that parameters share their work; the uniform part forwards.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator

from gradfit.models.functions import FUNCTIONS
from gradfit.models.graph import ONE, ZERO, Node, apply, constant, make, total, walk

Combination = dict[Node, Node]  # From a varying part to its uniform scale; the whole is their sum.


# Functions made of these alone have finite slopes wherever they are finite themselves.
_TAME = frozenset(
    {"constant", "parameter", "variable", "add", "sub", "mul", "neg", "abs", "exp", "sin", "cos"}
)


def _is_tame(node: Node) -> bool:
    last = node.args[-1] if node.args else node
    if node.op == "pow":
        return last.op == "constant" and last.value.is_integer() and last.value > 0
    return node.op in _TAME or (node.op == "div" and not last.varies)


def _guarded_product(a: Node, b: Node) -> Node:
    """At the edge of a domain, as for x**n at x = 0, a slope is 0 × ∞ and should be 0."""
    return a * b if "constant" in (a.op, b.op) else make("times", (a, b))


def _partials(
    node: Node, free: Collection[str], times: Callable[[Node, Node], Node]
) -> Iterator[tuple[Node, Node, list[Node]]]:
    """For each argument that holds a free parameter: the argument, a uniform factor and varying factors."""
    for arg, factors in zip(node.args, FUNCTIONS[node.op].partials(node, *node.args), strict=True):
        if factors is None or arg.parameters.isdisjoint(free):
            continue
        scale, varying = ONE, []
        for factor in (f if isinstance(f, Node) else constant(f) for f in factors):
            if factor.varies:
                varying.append(factor)
            else:
                scale = times(scale, factor)
        yield arg, scale, varying


def _collapse(combination: Combination) -> tuple[Node, Node]:
    if len(combination) == 1:
        [(part, scale)] = combination.items()
        return scale, part
    return ONE, total(scale * part for part, scale in combination.items())


def _add(combination: Combination, part: Node, scale: Node) -> None:
    combination[part] = combination.get(part, ZERO) + scale


def gradient(root: Node, free: Collection[str]) -> dict[str, tuple[Node, Node]]:
    """The derivative by each free parameter that the root depends on, as (scale, varying part)."""
    nodes = walk(root)
    tame = all(map(_is_tame, nodes))
    times = Node.__mul__ if tame else _guarded_product
    finite = set(nodes)  # Where one of these is not finite, neither is the root, and the trial is dropped.
    adjoints: defaultdict[Node, Combination] = defaultdict(dict, {root: {ONE: ONE}})
    for node in reversed(nodes):
        if not node.varies or not node.args or node not in adjoints:
            continue
        adjoint = adjoints.pop(node)
        for arg, factor, varying in _partials(node, free, times):
            terms = [_collapse(adjoint)] if varying else [(scale, part) for part, scale in adjoint.items()]
            for scale, part in terms:
                for other in varying:
                    guard = not tame and part is ONE and other not in finite and len(varying) == 1
                    part = make("times", (part, other)) if guard else times(part, other)
                _add(adjoints[arg], part, times(scale, factor))

    slopes: dict[Node, dict[str, Node]] = {}
    columns: defaultdict[str, Combination] = defaultdict(dict)
    for node in nodes:
        if node.varies:
            continue
        slopes[node] = {node.value: ONE} if node.op == "parameter" and node.value in free else {}
        for arg, factor, _ in _partials(node, free, times) if node.args else ():
            for name, slope in slopes[arg].items():
                slopes[node][name] = slopes[node].get(name, ZERO) + times(factor, slope)
        for part, scale in adjoints.get(node, {}).items():
            for name, slope in slopes[node].items():
                _add(columns[name], part, times(scale, slope))
    found = {name: _collapse(column) for name, column in columns.items()}
    if tame:
        return found
    # An infinite slope, as of sqrt(a) at a = 0, counts as none.
    return {
        name: (apply("times", s, ONE) if s.args and s.op != "times" else s, part)
        for name, (s, part) in found.items()
    }
