"""Graphs rewritten in the interpreter's own operations."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np
from numpy.polynomial import chebyshev

from gradfit.engine.interpreter import OPERATIONS
from gradfit.models.functions import JUMPS
from gradfit.models.graph import ONE, Node, apply, constant, make, rebuild, walk

# Under these, the last bit can decide between two branches, or between a number and NaN.
_DELICATE = JUMPS | {"sqrt", "pow", "arcsin", "arccos", "arccosh"}
_COMMUTATIVE = ("add", "mul", "times")
_MOST_PRODUCTS = 32
_BESSEL_NEAR, _BESSEL_DEGREE = 8.0, 14  # The polynomials are then good to rounding.


def _product(a: Node, b: Node) -> Node:
    """Uniform factors and signs are gathered outside the loop over the points."""
    if b.varies and not a.varies:
        a, b = b, a
    if a.varies and not b.varies:
        if a.op == "neg":
            return _product(a.args[0], -b)
        if a.op == "mul" and not a.args[1].varies:
            return a.args[0] * (a.args[1] * b)
    return a * b


def _whole_power(base: Node, n: int) -> Node:
    if n < 0:
        return apply("reciprocal", _whole_power(base, -n))
    if n < 2:
        return base if n else ONE
    half = _whole_power(base, n // 2)
    return half * half * base if n % 2 else half * half


def _log_abs(a: Node) -> Node:
    return apply("log", apply("abs", a))


def _power(base: Node, exponent: Node) -> Node:
    if exponent.op == "constant" and abs(exponent.value) <= _MOST_PRODUCTS:
        if exponent.value.is_integer():
            return _whole_power(base, int(exponent.value))
        if (2 * exponent.value).is_integer():
            return _whole_power(apply("sqrt", base), int(2 * exponent.value))
    if base.op == "constant" and base.value > 0:
        return apply("exp", exponent * math.log(base.value))
    return apply("power", base, exponent, _log_abs(base))


def _erfc_of_size(a: Node) -> Node:
    return apply("erfcx_of_size", a) * apply("exp", -(a * a))


def _reflected(a: Node, whole: Node | float, of_size: Node) -> Node:
    return apply("where", apply("less", a, 0), whole - of_size, of_size)


def _wofz(x: Node, y: Node) -> tuple[Node, Node]:
    """The real and the imaginary part. Below the real axis, w(z) = 2·exp(-z²) - w(-z)."""
    real, below = apply("faddeeva", x, apply("abs", y)), apply("less", y, 0)
    size, angle = apply("where", below, 2 * apply("exp", y * y - x * x), 0), 2 * x * y
    mirrored = apply("where", below, -real, real)
    return size * apply("cos", angle) + mirrored, apply("second", real) - size * apply("sin", angle)


def _bessel(order: int, a: Node) -> Node:
    """A polynomial in a² near 0. Further out, a wave whose complex amplitude is a polynomial in 1/|a|."""
    from scipy import special

    def polynomial(u: Node, function: Callable[[np.ndarray], np.ndarray]) -> Node:
        """For u from 0 to 1."""
        nodes, t = chebyshev.chebpts1(_BESSEL_DEGREE + 1), 2 * u - 1
        terms = chebyshev.cheb2poly(chebyshev.chebfit(nodes, function((nodes + 1) / 2), _BESSEL_DEGREE))
        return reduce(lambda value, term: value * t + term, terms[-2::-1].tolist(), constant(terms[-1]))

    def amplitude(u: np.ndarray) -> np.ndarray:
        return special.hankel1e(order, _BESSEL_NEAR / u) / np.sqrt(u)

    size = apply("abs", a)
    u, inverse = size * (1 / _BESSEL_NEAR), _BESSEL_NEAR / size
    near = polynomial(u * u, lambda v: special.jv(order, _BESSEL_NEAR * v**0.5) / v ** (order / 2))
    phase = size + polynomial(inverse, lambda v: np.angle(amplitude(v)))
    far = polynomial(inverse, lambda v: np.abs(amplitude(v))) * apply("sqrt", inverse) * apply("cos", phase)
    value = apply("where", apply("less", u, 1), near * u if order else near, far)
    return value * apply("sign", a) if order else value


_EXPANSIONS: dict[str, Callable[..., Node]] = {
    "pow": _power,
    "log_abs": _log_abs,
    "tan": lambda a: apply("sin", a) / apply("cos", a),
    "sinh": lambda a: 0.5 * (apply("expm1", a) - apply("expm1", -a)),
    "cosh": lambda a: 0.5 * (apply("exp", a) + apply("exp", -a)),
    "erf": lambda a: apply("erf", a, _erfc_of_size(a)),
    "erfc": lambda a: _reflected(a, 2, _erfc_of_size(a)),
    "erfcx": lambda a: _reflected(a, 2 * apply("exp", a * a), apply("erfcx_of_size", a)),
    **{f"besselj{order}": partial(_bessel, order) for order in (0, 1)},
    "decayed": lambda channel, ratio, table: apply("table_value", channel, apply("recursion", table, ratio)),
    "wofz_real": lambda x, y: _wofz(x, y)[0],
    "wofz_imag": lambda x, y: _wofz(x, y)[1],
    "faddeeva_imag": lambda x, y: apply("second", apply("faddeeva", x, y)),
}


def lower(roots: Sequence[Node]) -> list[Node]:
    nodes = walk(*roots)
    # The sign of a plain product or quotient survives rounding, so only sums under a root need care.
    edges = [n for n in nodes if n.op in _DELICATE and not _is_whole_power(n)]
    sums = [n for n in walk(*edges) if n.op in ("add", "sub")]
    exact = set(walk(*sums, *(n for n in edges if n.op not in ("sqrt", "pow"))))
    new: dict[Node, Node] = {}
    for node in nodes:
        args = [new[arg] for arg in node.args]
        if node.op in _EXPANSIONS:
            new[node] = _EXPANSIONS[node.op](*args)
        elif node.op == "mul" and node not in exact:
            new[node] = _product(*args)
        elif node.op == "div" and node.varies and node not in exact:
            new[node] = _product(args[0], apply("reciprocal", args[1]))
        else:
            new[node] = rebuild(node, args) if args else node
    return _fuse([new[root] for root in roots], {new[node] for node in exact})


def _is_whole_power(node: Node) -> bool:
    return node.op == "pow" and node.args[1].op == "constant" and node.args[1].value.is_integer()


def _fuse(roots: list[Node], exact: set[Node]) -> list[Node]:
    """Merge an operation with an argument that nothing else needs, where the interpreter has the pair."""
    nodes = walk(*roots)
    uses = Counter([*roots, *(arg for node in nodes for arg in node.args)])
    new: dict[Node, Node] = {}
    for node in nodes:
        new[node] = make(node.op, tuple(new[arg] for arg in node.args), node.value)
        for inner, *others in (
            (node.args, node.args[::-1])[: 1 + (node.op in _COMMUTATIVE)] if node.args else ()
        ):
            fused = f"{node.op} {new[inner].op}"
            if (
                fused in OPERATIONS
                and uses[inner] == 1
                and inner.varies == node.varies
                and inner not in exact
            ):
                new[node] = make(fused, (*new[inner].args, *(new[other] for other in others)))
                break
    return [new[root] for root in roots]
