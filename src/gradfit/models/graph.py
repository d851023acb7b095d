"""Expression graphs. Equal expressions are the same object, so common parts are computed once."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any
from weakref import WeakValueDictionary

MOST_DEPTH, MOST_WRITTEN_OUT = 110, 100_000
_FOLDED: dict[str, Callable[..., float]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
}
_EXISTING: WeakValueDictionary[tuple[Any, ...], Node] = WeakValueDictionary()


class Node:
    """One operation on other nodes, or a leaf: a `constant`, a `parameter` or a `variable`."""

    __slots__ = ("__weakref__", "args", "op", "parameters", "value", "varies")

    def __init__(self, op: str, args: tuple[Node, ...], value: Any) -> None:
        self.op = op
        self.args = args
        self.value = value  # A leaf's number or name; the coefficients of a series.
        self.varies: bool = op == "variable"
        self.parameters: frozenset[str] = frozenset([value] if op == "parameter" else ())
        for arg in args:
            self.varies |= arg.varies
            self.parameters = self.parameters | arg.parameters if self.parameters else arg.parameters

    def __add__(self, other: Node | float) -> Node:
        return apply("add", self, other)

    def __radd__(self, other: float) -> Node:
        return apply("add", other, self)

    def __sub__(self, other: Node | float) -> Node:
        return apply("sub", self, other)

    def __rsub__(self, other: float) -> Node:
        return apply("sub", other, self)

    def __mul__(self, other: Node | float) -> Node:
        return apply("mul", self, other)

    def __rmul__(self, other: float) -> Node:
        return apply("mul", other, self)

    def __truediv__(self, other: Node | float) -> Node:
        return apply("div", self, other)

    def __rtruediv__(self, other: float) -> Node:
        return apply("div", other, self)

    def __pow__(self, other: Node | float) -> Node:
        return apply("pow", self, other)

    def __neg__(self) -> Node:
        return apply("neg", self)

    def __reduce__(self) -> tuple[Any, ...]:
        # Worker processes must get their own unique nodes, not copies.
        return make, (self.op, self.args, self.value)


def make(op: str, args: tuple[Node, ...] = (), value: Any = None) -> Node:
    """The one node with these contents."""
    key = (op, args, value)
    return _EXISTING.get(key) or _EXISTING.setdefault(key, Node(op, args, value))


def constant(value: float) -> Node:
    return make("constant", (), float(value) + 0.0)  # Adding zero turns -0.0 into 0.0, which it equals.


def parameter(name: str) -> Node:
    return make("parameter", (), name)


def variable(name: str) -> Node:
    return make("variable", (), name)


ZERO, ONE = constant(0), constant(1)
IMAGINARY = make("imaginary")  # `models/complex.py` takes it out again.


def apply(op: str, *operands: Node | float) -> Node:
    """An operation's node, after the simplifications that cannot change its value."""
    args = tuple([arg if isinstance(arg, Node) else constant(arg) for arg in operands])
    first, last = args[0], args[-1]
    if op in _FOLDED and first.op == last.op == "constant" and not (op == "div" and last is ZERO):
        folded = _FOLDED[op](*(arg.value for arg in args))
        if not math.isnan(folded):
            return constant(folded)
    if (last is ZERO and op in ("add", "sub")) or (last is ONE and op in ("mul", "div", "pow")):
        return first
    if (first is ZERO and op == "add") or (first is ONE and op == "mul"):
        return last
    if op == "neg" and first.op == "neg":
        return first.args[0]
    return make(op, args)


def total(nodes: Iterable[Node]) -> Node:
    return sum(nodes, ZERO)


def walk(*roots: Node) -> list[Node]:
    """Every node under the roots, once, each after its arguments, left to right."""
    ordered: dict[Node, None] = {}
    pending = list(reversed(roots))
    while pending:
        for arg in pending[-1].args:
            if arg not in ordered:
                pending.append(arg)
                break
        else:
            ordered[pending.pop()] = None
    return list(ordered)


def is_tangled(root: Node) -> bool:
    """Whether the graph is too deep, or repeats its parts too often, to be read like a written formula."""
    depth: dict[Node, int] = {}
    written: dict[Node, int] = {}
    for node in walk(root):
        chain = next((ops for ops in (("add", "sub"), ("mul", "div")) if node.op in ops), ())
        depth[node] = max((depth[arg] + (arg.op not in chain) for arg in node.args), default=0)
        written[node] = 1 + sum(written[arg] for arg in node.args)
        if depth[node] > MOST_DEPTH or written[node] > MOST_WRITTEN_OUT:
            return True
    return False


def names(kind: str, *roots: Node) -> tuple[str, ...]:
    """The names of the `parameter` or `variable` leaves, in the order that they are written."""
    return tuple(node.value for node in walk(*roots) if node.op == kind)


def rebuild(node: Node, args: Iterable[Node]) -> Node:
    """The same operation on other arguments."""
    return apply(node.op, *args) if node.value is None else make(node.op, tuple(args), node.value)


def substitute(root: Node, replacements: Mapping[str, Node]) -> Node:
    """The graph with each named parameter replaced by a graph."""
    if root.parameters.isdisjoint(replacements):
        return root
    new: dict[Node, Node] = {}
    for node in walk(root):
        if node.op == "parameter":
            new[node] = replacements.get(node.value, node)
        else:
            new[node] = rebuild(node, (new[arg] for arg in node.args))
    return new[root]


def replaced(root: Node, rule: Callable[[Node], Node | None]) -> Node:
    """The graph with each node for which the rule has another exchanged for that, as it is."""
    new: dict[Node, Node] = {}
    for node in walk(root):
        new[node] = rule(node) or (rebuild(node, (new[arg] for arg in node.args)) if node.args else node)
    return new[root]


def _flatten(root: Node, same: str, opposite: str) -> list[tuple[int, Node]]:
    parts, pending = [], [(1, root)]
    while pending:
        sign, node = pending.pop()
        if node.op in (same, opposite):
            pending += [(sign if node.op == same else -sign, node.args[1]), (sign, node.args[0])]
        elif node.op == "neg" and same == "add":
            pending.append((-sign, node.args[0]))
        elif node.op == "neg":
            pending += [(sign, node.args[0]), (1, constant(-1))]
        else:
            parts.append((sign, node))
    return parts


def summands(root: Node) -> list[tuple[int, Node]]:
    """The terms of a sum, each with its sign."""
    return _flatten(root, "add", "sub")


def factors(root: Node) -> list[tuple[int, Node]]:
    """The factors of a product, each with its power: 1 or -1."""
    return _flatten(root, "mul", "div")
