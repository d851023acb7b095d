"""A graph with the imaginary unit in it, as two real graphs, so that the engine stays real."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

from gradfit.data.points import RESPONSE
from gradfit.errors import InputError
from gradfit.models.functions import COMPLEX
from gradfit.models.graph import IMAGINARY, ONE, ZERO, Node, apply, factors, rebuild, total, variable, walk
from gradfit.models.model import Component, Piece

MOST_PRODUCTS = 8  # A whole power up to this is multiplied out, which is exact where the base is 0.

Parts = tuple[Node, Node]


def lowered(components: Sequence[Component], variables: tuple[str, ...], text: str) -> tuple[Component, ...]:
    """For complex data, each gives its real part where RESPONSE is 0 and its imaginary part where it is 1."""
    is_complex = any(parts_of(component.node)[1] is not ZERO for component in components)
    if is_complex and RESPONSE not in variables:
        raise InputError(
            f"{text} is complex, but y is real. Give complex y, or fit its abs(...) or real(...)."
        )
    if RESPONSE in variables and not is_complex:
        raise InputError(
            f"y is complex, but the model {text} is real. Write the imaginary unit as 1j, or fit the real "
            "part, the imaginary part or the magnitude of y."
        )

    def selected(piece: Piece) -> Piece:
        real, imaginary = parts_of(piece.node)
        node = apply("where", variable(RESPONSE), imaginary, real) if is_complex else real
        return replace(piece, node=node)

    return tuple(
        replace(c, pieces=tuple(map(selected, c.pieces)), sketch=c.sketch or _sketch(c.node), written=c.node)
        for c in components
    )


def parts_of(root: Node) -> Parts:
    return _all_parts(root)[root]


def _all_parts(root: Node) -> dict[Node, Parts]:
    found: dict[Node, Parts] = {IMAGINARY: (ZERO, ONE)}
    for node in (node for node in walk(root) if node is not IMAGINARY):
        args = [found[arg] for arg in node.args]
        if node.op not in COMPLEX and all(imaginary is ZERO for _, imaginary in args):
            found[node] = rebuild(node, (real for real, _ in args)) if args else node, ZERO
        elif node.op in _RULES:
            found[node] = _RULES[node.op](*args)
        else:
            raise InputError(
                f"{node.op} is not defined for complex numbers. Take real(...) or abs(...) first."
            )
    return found


def _times(a: Node, b: Node | float) -> Node:
    return ZERO if ZERO in (a, b) else a * b


def _product(z: Parts, w: Parts) -> Parts:
    return _times(z[0], w[0]) - _times(z[1], w[1]), _times(z[0], w[1]) + _times(z[1], w[0])


def _squared(z: Parts) -> Node:
    return _times(z[0], z[0]) + _times(z[1], z[1])


def _quotient(z: Parts, w: Parts) -> Parts:
    if w[1] is ZERO:
        return _product(z, (1 / w[0], ZERO))
    return _product(_product(z, (w[0], -w[1])), (1 / _squared(w), ZERO))


def _angle(z: Parts) -> Node:
    return apply("sign", z[1]) * (math.pi / 2) if z[0] is ZERO else apply("arctan2", z[1], z[0])


def _exp(z: Parts) -> Parts:
    size = ONE if z[0] is ZERO else apply("exp", z[0])
    return size * apply("cos", z[1]), size * apply("sin", z[1])


def _log(z: Parts) -> Parts:
    return 0.5 * apply("log", _squared(z)), _angle(z)


def _power(z: Parts, w: Parts) -> Parts:
    if w[1] is ZERO and w[0].op == "constant" and abs(w[0].value) in range(1, MOST_PRODUCTS + 1):
        whole = reduce(_product, [z] * int(abs(w[0].value)))
        return whole if w[0].value > 0 else _quotient((ONE, ZERO), whole)
    return _exp(_product(w, _log(z)))


def _tanh(z: Parts) -> Parts:
    """In a form that does not overflow, as a long diffusion layer's would."""
    t, sin, cos = apply("tanh", z[0]), apply("sin", z[1]), apply("cos", z[1])
    below = t * t + cos * cos * (1 - t * t)
    return t / below, sin * cos * (1 - t * t) / below


def _hyperbolic(first: str, second: str) -> Callable[[Parts], Parts]:
    return lambda z: (apply(first, z[0]) * apply("cos", z[1]), apply(second, z[0]) * apply("sin", z[1]))


def _turned(z: Parts, by: int) -> Parts:
    return (-z[1], z[0]) if by > 0 else (z[1], -z[0])


_RULES: dict[str, Callable[..., Parts]] = {
    "add": lambda z, w: (z[0] + w[0], z[1] + w[1]),
    "sub": lambda z, w: (z[0] - w[0], z[1] - w[1]),
    "neg": lambda z: (-z[0], -z[1]),
    "mul": _product,
    "div": _quotient,
    "pow": _power,
    "sqrt": lambda z: _power(z, (ONE / 2, ZERO)),
    "exp": _exp,
    "log": _log,
    "sinh": _hyperbolic("sinh", "cosh"),
    "cosh": _hyperbolic("cosh", "sinh"),
    "tanh": _tanh,
    "sin": lambda z: _turned(_RULES["sinh"](_turned(z, 1)), -1),
    "cos": lambda z: _RULES["cosh"](_turned(z, 1)),
    "tan": lambda z: _turned(_tanh(_turned(z, 1)), -1),
    "where": lambda c, z, w: (apply("where", c[0], z[0], w[0]), apply("where", c[0], z[1], w[1])),
    "abs": lambda z: (apply("sqrt", _squared(z)), ZERO),
    "real": lambda z: (z[0], ZERO),
    "imag": lambda z: (z[1], ZERO),
    "conj": lambda z: (z[0], -z[1]),
    "angle": lambda z: (_angle(z), ZERO),
}


def _sketch(root: Node) -> Node:
    """Roughly the modulus, in the written formula's own structure. A turning phase shows as a ripple."""
    parts, new = _all_parts(root), {IMAGINARY: ONE}
    for node in (node for node in walk(root) if node is not IMAGINARY):
        args, (real, imaginary) = [new[arg] for arg in node.args], parts[node.args[0] if node.args else node]
        if node.op in COMPLEX:
            new[node] = args[0]
        elif node.op == "exp" and imaginary is not ZERO:
            new[node] = (ONE if real is ZERO else apply("exp", real)) * (1 + 0.1 * apply("cos", imaginary))
        elif node.op in ("add", "sub") and ZERO not in parts[node] and ZERO in (real, parts[node.args[1]][0]):
            new[node] = apply("sqrt", args[0] ** 2 + args[1] ** 2)
        elif node.op == "div":
            new[node] = _poles_first(factors(rebuild(node, args)))
        else:
            new[node] = rebuild(node, args) if args else node
    return new[root]


def _poles_first(parts: list[tuple[int, Node]]) -> Node:
    """A parameter is drawn for its first use, and a denominator tells its size best."""
    product = ONE
    for power, factor in list(parts):  # Two in parallel: ab/(a + b) hides that either may set the size.
        pair = [(1, arg) for arg in factor.args]
        if power < 0 and factor.op == "add" and pair[0] != pair[1] and all(own in parts for own in pair):
            parts = [part for part in parts if part not in (*pair, (power, factor))]
            parts.append((-1, total(1 / arg for arg in factor.args)))
    for power, factor in sorted(parts, key=lambda part: not (part[0] < 0 and part[1].varies)):
        product = product * factor if power > 0 else product / factor
    return product
