"""What can be read off a graph: its linear parameters and its polynomial part."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from gradfit.models.graph import ZERO, Node, factors, rebuild, summands, walk


def linear_parameters(roots: Sequence[Node], candidates: Sequence[str]) -> list[str]:
    """Parameters in which the sum of the roots is linear, all at once, so that they can be solved for."""
    nonlinear: set[str] = set()
    products = []
    for node in walk(*roots):
        if node.op == "mul":
            products.append((node.args[0].parameters, node.args[1].parameters))
        elif node.op == "div":
            nonlinear |= node.args[1].parameters
        elif node.op == "where":
            nonlinear |= node.args[0].parameters
        elif node.op not in ("add", "sub", "neg", "parameter"):
            nonlinear |= node.parameters
    partners: dict[str, set[str]] = {name: set() for name in candidates if name not in nonlinear}
    for left, right in products:
        for one, other in ((left, right), (right, left)):
            for name in partners.keys() & one:
                partners[name] |= other
    chosen: list[str] = []
    for name in sorted(partners, key=lambda name: len(partners[name] & partners.keys())):
        if name not in partners[name] and partners[name].isdisjoint(chosen):
            chosen.append(name)
    return chosen


class Polynomial(NamedTuple):
    """The sum over k of `multipliers[k] * names[k] * x**k`."""

    names: tuple[str, ...]
    multipliers: tuple[float, ...]


def find_polynomial(roots: Sequence[Node], x: Node, free: Collection[str]) -> Polynomial | None:
    """A full polynomial in x, however it is written, whose coefficients are free and used nowhere else."""
    found: dict[int, tuple[str, float]] = {}
    elsewhere: set[str] = set()
    for root in roots:
        for multiplier, power, rest in _monomials(root, x):
            if rest is not None and rest.op == "parameter" and rest.value in free and power not in found:
                elsewhere |= {rest.value} & {name for name, _ in found.values()}
                found[power] = (rest.value, multiplier)
            elif rest is not None:
                elsewhere |= rest.parameters
    degree = 0
    while degree in found and found[degree][0] not in elsewhere and found[degree][1] != 0:
        degree += 1
    if degree < 2:
        return None
    names, multipliers = zip(*(found[k] for k in range(degree)), strict=True)
    return Polynomial(names, multipliers)


def _monomials(root: Node, x: Node) -> list[tuple[float, int, Node | None]]:
    """The root as a sum of `number * x**power * rest`."""
    found: list[tuple[float, int, Node | None]] = []
    for sign, summand in summands(root):
        number, power, others = float(sign), 0, []
        for exponent, factor in factors(summand):
            base, raised = factor.args if factor.op == "pow" else (factor, None)
            if factor.op == "constant" and factor.value != 0:
                number *= factor.value**exponent
            elif base is x and raised is None:
                power += exponent
            elif base is x and raised and raised.op == "constant" and raised.value in range(64):
                power += exponent * int(raised.value)
            else:
                others.append((exponent, factor))
        if len(others) == 1 and others[0][0] == 1 and others[0][1].op in ("add", "sub"):
            found += [(number * n, power + p, rest) for n, p, rest in _monomials(others[0][1], x)]
        elif len(others) == 1 and others[0][0] == 1:
            found.append((number, power, others[0][1]))
        else:
            found.append((number, power, summand if others else None))
    return found


def without(root: Node, names: Collection[str]) -> Node:
    """The graph with these linear parameters at zero, and the terms that they multiply gone."""
    new: dict[Node, Node] = {}
    for node in walk(root):
        args = [new[arg] for arg in node.args]
        if node.parameters.isdisjoint(names):
            new[node] = node
        elif not args or (node.op in ("mul", "div") and ZERO in args):
            new[node] = ZERO
        else:
            new[node] = rebuild(node, args)
    return new[root]
