"""The operations that a graph may hold: how NumPy computes each, and its exact derivatives."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gradfit.models import tables
from gradfit.models.graph import IMAGINARY, ONE, Node, apply, make, total, walk

# A derivative is a list of factors, so that those which do not vary with x can be kept out of the loops.
Factors = Sequence[Node | float] | None
TWO_OVER_ROOT_PI = 2 / math.sqrt(math.pi)


class Function(NamedTuple):
    arity: int
    compute: Callable[..., Any]
    partials: Callable[..., Sequence[Factors]]  # (result, *arguments) -> one entry per argument


def _special(name: str) -> Callable[..., Any]:
    def compute(*args: Any) -> Any:
        from scipy import special

        return getattr(special, name)(*args)

    return compute


def _over(node: Node) -> Node:
    return apply("reciprocal", node)


def _flat(result: Node, *args: Node) -> Sequence[Factors]:
    return [None] * len(args)


def _test(compare: Callable[..., Any]) -> Function:
    return Function(2, lambda a, b: compare(a, b) * 1.0, _flat)


def _either(first: Node) -> Sequence[Factors]:
    return [first], [1 - first]


def _power_partials(result: Node, base: Node, exponent: Node) -> Sequence[Factors]:
    if exponent.op == "constant":
        return [exponent, base ** (exponent - 1)], None
    return [exponent, result, _over(base)], [result, apply("log_abs", base)]


def _digamma(z: Node) -> Node:
    """By reflection, recurrence and the asymptotic series (Abramowitz and Stegun, 6.3)."""
    negative = apply("less", z, 0)
    positive = apply("where", negative, 1 - z, z)
    far = positive + 10
    bernoulli = (1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760)
    series = total(c * far ** (-2 * k) for k, c in enumerate(bernoulli, 1))
    value = apply("log", far) - 0.5 / far - series - total(1 / (positive + k) for k in range(10))
    return value - apply("where", negative, math.pi / apply("tan", math.pi * z), 0)


def _faddeeva_partials(real: Node, imaginary: Node, x: Node, y: Node) -> Sequence[Factors]:
    """Of the real part, from w'(z) = 2i/√π - 2z·w(z)."""
    return [2, y * imaginary - x * real], [2, x * imaginary + y * real - TWO_OVER_ROOT_PI / 2]


def _wofz_imag_partials(imaginary: Node, x: Node, y: Node) -> Sequence[Factors]:
    """By the Cauchy-Riemann equations."""
    by_x, by_y = _faddeeva_partials(apply("wofz_real", x, y), imaginary, x, y)
    return [-1, *(by_y or ())], by_x


def _faddeeva(part: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, y: part(_special("wofz")(x + 1j * y))


def _series_partials(result: Node, t: Node) -> Sequence[Factors]:
    return [[make("series", (t,), (*map(float, np.polynomial.chebyshev.chebder(result.value)), 0.0))]]


def _decayed_partials(result: Node, channel: Node, ratio: Node, table: Node) -> Sequence[Factors]:
    once = apply("recursion", table, ratio)
    return [apply("table_slope", channel, once)], [apply("decayed", channel - 1, ratio, once)], None


def _convolved(channel: Any, values: np.ndarray, response: Any) -> np.ndarray:
    return tables.interpolated(channel, tables.convolution(response, values))[0]


# What users may call by name.
PUBLIC = {
    "abs": Function(1, np.abs, lambda f, a: [[apply("sign", a)]]),
    "sqrt": Function(1, np.sqrt, lambda f, a: [[0.5, _over(f)]]),
    "cbrt": Function(1, np.cbrt, lambda f, a: [[1 / 3, _over(f * f)]]),
    "exp": Function(1, np.exp, lambda f, a: [[f]]),
    "expm1": Function(1, np.expm1, lambda f, a: [[apply("exp", a)]]),
    "log": Function(1, np.log, lambda f, a: [[_over(a)]]),
    "log1p": Function(1, np.log1p, lambda f, a: [[_over(1 + a)]]),
    "sin": Function(1, np.sin, lambda f, a: [[apply("cos", a)]]),
    "cos": Function(1, np.cos, lambda f, a: [[-1, apply("sin", a)]]),
    "tan": Function(1, np.tan, lambda f, a: [[1 + f * f]]),
    "arcsin": Function(1, np.arcsin, lambda f, a: [[(1 - a * a) ** -0.5]]),
    "arccos": Function(1, np.arccos, lambda f, a: [[-1, (1 - a * a) ** -0.5]]),
    "arctan": Function(1, np.arctan, lambda f, a: [[_over(1 + a * a)]]),
    "arctan2": Function(
        2, np.arctan2, lambda f, a, b: ([b, _over(a * a + b * b)], [-1, a, _over(a * a + b * b)])
    ),
    "sinh": Function(1, np.sinh, lambda f, a: [[apply("cosh", a)]]),
    "cosh": Function(1, np.cosh, lambda f, a: [[apply("sinh", a)]]),
    "tanh": Function(1, np.tanh, lambda f, a: [[1 - f * f]]),
    "arcsinh": Function(1, np.arcsinh, lambda f, a: [[(a * a + 1) ** -0.5]]),
    "arccosh": Function(1, np.arccosh, lambda f, a: [[(a * a - 1) ** -0.5]]),
    "arctanh": Function(1, np.arctanh, lambda f, a: [[_over(1 - a * a)]]),
    "erf": Function(1, _special("erf"), lambda f, a: [[TWO_OVER_ROOT_PI, apply("exp", -(a * a))]]),
    "erfc": Function(1, _special("erfc"), lambda f, a: [[-TWO_OVER_ROOT_PI, apply("exp", -(a * a))]]),
    "erfcx": Function(1, _special("erfcx"), lambda f, a: [[2, a * f - TWO_OVER_ROOT_PI / 2]]),
    "gamma": Function(1, _special("gamma"), lambda f, a: [[f, _digamma(a)]]),
    "gammaln": Function(1, _special("gammaln"), lambda f, a: [[_digamma(a)]]),
    "besselj0": Function(1, _special("j0"), lambda f, a: [[-1, apply("besselj1", a)]]),
    "besselj1": Function(
        1, _special("j1"), lambda f, a: [[apply("where", _true(a), apply("besselj0", a) - f / a, 0.5)]]
    ),
    "faddeeva": Function(
        2, _faddeeva(np.real), lambda f, *z: _faddeeva_partials(f, apply("faddeeva_imag", *z), *z)
    ),
    "sign": Function(1, np.sign, _flat),
    "floor": Function(1, np.floor, _flat),
    "min": Function(2, np.minimum, lambda f, a, b: _either(apply("less_equal", a, b))),
    "max": Function(2, np.maximum, lambda f, a, b: _either(apply("less_equal", b, a))),
    "where": Function(3, np.where, lambda f, c, a, b: (None, *_either(apply("not_equal", c, 0)))),
}

FUNCTIONS = PUBLIC | {
    "add": Function(2, np.add, lambda f, a, b: ([], [])),
    "sub": Function(2, np.subtract, lambda f, a, b: ([], [-1])),
    "mul": Function(2, np.multiply, lambda f, a, b: ([b], [a])),
    "div": Function(2, np.divide, lambda f, a, b: ([_over(b)], [-1, f, _over(b)])),
    "neg": Function(1, np.negative, lambda f, a: [[-1]]),
    "pow": Function(2, np.power, _power_partials),
    "less": _test(np.less),
    "less_equal": _test(np.less_equal),
    "not_equal": _test(np.not_equal),
    "series": Function(1, np.polynomial.chebyshev.chebval, _series_partials),
    # Unlike `faddeeva`, these hold below the real axis too, which takes more work.
    "wofz_real": Function(
        2, _faddeeva(np.real), lambda f, *z: _faddeeva_partials(f, apply("wofz_imag", *z), *z)
    ),
    "wofz_imag": Function(2, _faddeeva(np.imag), _wofz_imag_partials),
    # These three arise only in derivatives, which are not differentiated again.
    "reciprocal": Function(1, lambda a: np.divide(1.0, a), _flat),
    "log_abs": Function(1, lambda a: np.log(np.abs(a)), _flat),
    "faddeeva_imag": Function(2, _faddeeva(np.imag), _flat),
}

# What `convolve` becomes under a measured response. `Convolving` differentiates "convolved".
ON_RESPONSES = {
    "table": Function(0, lambda response: response.table, _flat),
    "delays": Function(0, tables.delays, _flat),
    "decayed": Function(
        3, lambda c, r, t: tables.interpolated(c, tables.recursion(t, r))[0], _decayed_partials
    ),
    "convolved": Function(2, _convolved, _flat),
}
FUNCTIONS |= ON_RESPONSES

JUMPS = frozenset({"sign", "floor", "less", "less_equal", "not_equal"})
KINKS = frozenset({"abs", "min", "max"})


def _true(node: Node) -> Node:
    return apply("not_equal", node, 0)


def _sinc(a: Node) -> Node:
    return apply("where", _true(a), apply("sin", math.pi * a) / (math.pi * a), ONE)


def _heaviside(a: Node, at_zero: Node) -> Node:
    return apply("where", _true(a), apply("less", 0, a), at_zero)


def _wofz(z: Node) -> Node:
    x, y = call("real", z), call("imag", z)
    return apply("wofz_real", x, y) + IMAGINARY * apply("wofz_imag", x, y)


COMPLEX = "real", "imag", "conj", "angle"


def _of_complex(name: str) -> Callable[[Node], Node]:
    plain = {"imag": lambda a: 0 * a, "angle": lambda a: math.pi * apply("less", a, 0)}.get(name, lambda a: a)
    return lambda a: make(name, (a,)) if IMAGINARY in walk(a) else plain(a)


# Functions that are written with the ones above, under NumPy's and SciPy's names.
SHORTHANDS: dict[str, Callable[..., Node]] = {
    "log10": lambda a: apply("log", a) / math.log(10),
    "log2": lambda a: apply("log", a) / math.log(2),
    "exp2": lambda a: apply("pow", 2, a),
    "square": lambda a: a**2,
    "reciprocal": lambda a: 1 / a,
    "power": lambda a, b: a**b,
    "hypot": lambda a, b: apply("sqrt", a**2 + b**2),
    "ceil": lambda a: -apply("floor", -a),
    "mod": lambda a, b: a - b * apply("floor", a / b),
    "clip": lambda a, low, high: apply("min", apply("max", a, low), high),
    "cot": lambda a: 1 / apply("tan", a),
    "coth": lambda a: 1 / apply("tanh", a),
    "sech": lambda a: 1 / apply("cosh", a),
    "csch": lambda a: 1 / apply("sinh", a),
    "sinc": _sinc,
    "heaviside": _heaviside,
    "expit": lambda a: 1 / (1 + apply("exp", -a)),
    "ndtr": lambda a: 0.5 * apply("erfc", -a / math.sqrt(2)),
    "voigt_profile": lambda x, sigma, gamma: (
        apply("faddeeva", x / (width := math.sqrt(2) * sigma), gamma / width) / (math.sqrt(math.pi) * width)
    ),
    "wofz": _wofz,
    "logaddexp": lambda a, b: apply("max", a, b) + apply("log1p", apply("exp", -apply("abs", a - b))),
    "radians": lambda a: a * (math.pi / 180),
    "degrees": lambda a: a * (180 / math.pi),
    "greater": lambda a, b: apply("less", b, a),
    "greater_equal": lambda a, b: apply("less_equal", b, a),
    "equal": lambda a, b: 1 - apply("not_equal", a, b),
    "logical_and": lambda a, b: _true(a) * _true(b),
    "logical_or": lambda a, b: _true(_true(a) + _true(b)),
    **{name: _of_complex(name) for name in COMPLEX},
    "logical_not": lambda a: 1 - _true(a),
}

SYNONYMS = {
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **dict.fromkeys(("absolute", "fabs"), "abs"),
    **dict.fromkeys(("pow", "float_power"), "power"),
    **{name: f"bessel{name}" for name in ("j0", "j1")},
    "ln": "log",
    "conjugate": "conj",
    "lgamma": "gammaln",
    "minimum": "min",
    "maximum": "max",
    "remainder": "mod",
    "deg2rad": "radians",
    "rad2deg": "degrees",
}


def arity(name: str) -> int | None:
    """How many arguments the function of this name takes, or None where there is no such function."""
    name = SYNONYMS.get(name, name)
    if name in SHORTHANDS:
        return SHORTHANDS[name].__code__.co_argcount
    return FUNCTIONS[name].arity if name in FUNCTIONS and name not in ("series", *ON_RESPONSES) else None


def call(name: str, *args: Node) -> Node:
    name = SYNONYMS.get(name, name)
    return SHORTHANDS[name](*args) if name in SHORTHANDS else apply(name, *args)


def compute_node(node: Node, args: Sequence[Any]) -> Any:
    """One operation on NumPy values."""
    if node.op == "constant":
        return np.float64(node.value)
    if node is IMAGINARY:
        return 1j
    return FUNCTIONS[node.op].compute(*args, *([] if node.value is None else [node.value]))


@np.errstate(all="ignore")
def compute(root: Node, leaves: Mapping[str, Any]) -> Any:
    """A graph's value by NumPy, for the small side jobs that do not need the engine."""
    values: dict[Node, Any] = {}
    for node in walk(root):
        named = node.op in ("parameter", "variable")
        values[node] = leaves[node.value] if named else compute_node(node, [values[a] for a in node.args])
    return values[root]
