"""`convolve` in operations that can be computed: by a recursion, a closed form, an FFT or a quadrature."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from gradfit.data.irf import MARGIN, Irf
from gradfit.errors import InputError
from gradfit.models import graph
from gradfit.models.graph import ONE, ZERO, Node, apply, make, parameter, replaced, total
from gradfit.models.model import Component, Piece
from gradfit.models.structure import linear_parameters, without

MOST_EXPONENTIALS = 16  # From multiplying out one product.
# A Gaussian is summed at so many nodes within so many standard deviations. They lie a twelfth of its full
# width apart, and leave out 6e-7 of its area.
NODES, REACH = 80, 5.0
USUAL_SHIFT = 0.2  # In widths of the response. The search draws shifts from 0.3 to 6 times this.

Exponentials = list[tuple[Node, Node]]  # The amplitude and the slope of each exponent.


def components_of(root: Node, x: Node) -> Iterator[Component]:
    """One for each decay, so that they are drawn apart and numbered in order."""

    def rewritten(node: Node, how: Callable[..., Node]) -> Node:
        return replaced(node, lambda own: how(*own.args) if own.op == "convolve" else None)

    parts, written = graph.summands(rewritten(root, _split)), graph.names("parameter", root)
    beside = (arg for node in graph.walk(root) if node.op == "convolve" for arg in node.args[1:])
    common = graph.names("parameter", *beside)
    for k, (sign, part) in enumerate(parts, 1):
        exact, sketch = (_with_columns(rewritten(part, how), x) for how in (_convolved, _sketch))
        own = {name: name for name in written if name in part.parameters and name not in common}
        yield Component(
            "formula",
            (Piece(exact if sign > 0 else -exact),),
            own,
            source=", ".join(own) or f"convolution {k}",
            common=written if k == len(parts) else (),
            sketch=sketch,
        )


def _split(inner: Node, response: Node, shift: Node, x: Node) -> Node:
    """Amplitudes go outside, where they can be solved for."""
    whole = ZERO
    for sign, term in graph.summands(inner):
        outside, inside = ONE, ONE
        for power, factor in graph.factors(term):
            op = "mul" if power > 0 else "div"
            if x in graph.walk(factor):
                inside = apply(op, inside, factor)
            else:
                outside = apply(op, outside, factor)
        convolved = outside * make("convolve", (inside, response, shift, x))
        whole = whole + convolved if sign > 0 else whole - convolved
    return whole


def _with_columns(root: Node, x: Node) -> Node:
    """Outside `convolve`, as for scattered light, a response stands for its column."""

    def column(node: Node) -> Node | None:
        if node.op != "irf":
            return None
        return _decayed(node.value, node.value.channel(x), ZERO) * float(node.value.values.sum())

    return replaced(root, column)


def _at(inner: Node, x: Node, delay: Node) -> Node:
    return replaced(inner, {x: delay}.get)


def _sketch(inner: Node, response: Node, shift: Node, x: Node) -> Node:
    """The expression from where the response is greatest, times what shows the sizes of the rest."""
    if response.op == "gaussian":
        return apply("exp", -(((x - shift) / response.args[0]) ** 2)) + _at(inner, x, apply("abs", x - shift))
    own, top = response.value, response.value.values
    width = own.step * np.count_nonzero(top >= top.max() / 2)
    delay = apply("abs", x - (own.start + own.step * int(top.argmax())))
    return apply("cos", shift / (USUAL_SHIFT * width)) * _at(inner, x, delay)


def _convolved(inner: Node, response: Node, shift: Node, x: Node) -> Node:
    terms = _exponentials(inner, x)
    if response.op == "gaussian":
        sigma = apply("abs", response.args[0]) / math.sqrt(math.log(256))
        if terms is None:
            return _by_quadrature(inner, x, x - shift, sigma)
        return total(size * _smeared(slope, x - shift, sigma) for size, slope in terms)
    if others := [name for name in graph.names("variable", inner) if name != x.value]:
        raise InputError(f"Under a measured response, {others[0]} can only be a factor of what is convolved.")
    own: Irf = response.value
    channel = own.channel(x - shift)
    if terms is None:
        return make("convolved", (channel, _at(inner, x, make("delays", (), own))), own)
    # Past the response's last channel, an exponential goes on by itself.
    last = float(own.table.size - MARGIN)
    within, beyond = apply("min", channel, last), apply("max", channel - last, 0)
    return total(
        size * _decayed(own, within, apply("exp", slope * own.step)) * apply("exp", slope * own.step * beyond)
        for size, slope in terms
    )


def _decayed(response: Irf, channel: Node, ratio: Node) -> Node:
    return apply("decayed", channel, ratio, make("table", (), response))


def _exponentials(node: Node, x: Node) -> Exponentials | None:
    """The node as a sum of exponentials in x, if it is one."""
    if x not in graph.walk(node):
        return [(node, ZERO)]
    if node.op == "exp":
        exponent = _at(node.args[0], x, parameter("<x>"))
        if not linear_parameters([exponent], ["<x>"]):
            return None
        offset = without(exponent, ["<x>"])
        slope = graph.substitute(exponent, {"<x>": ONE}) - offset
        return [(ONE if offset is ZERO else apply("exp", offset), slope)]
    if node.op not in ("add", "sub", "neg", "mul", "div"):
        return None
    if len(found := [own for arg in node.args if (own := _exponentials(arg, x))]) < len(node.args):
        return None
    first, last = found[0], found[-1]
    if node.op in ("mul", "div"):
        if len(first) * len(last) > MOST_EXPONENTIALS or (node.op == "div" and last[1:]):
            return None
        return [
            (apply(node.op, a, b), k + q if node.op == "mul" else k - q) for a, k in first for b, q in last
        ]
    last = last if node.op == "add" else [(-size, slope) for size, slope in last]
    return last if node.op == "neg" else first + last


def _smeared(slope: Node, delay: Node, sigma: Node) -> Node:
    """An exponential under a Gaussian, in two forms: each overflows where the other is used."""
    z = -(slope * sigma + delay / sigma) / math.sqrt(2)
    late = apply("exp", slope * (delay + slope * sigma**2 / 2)) * apply("erfc", z)
    early = apply("exp", -0.5 * (delay / sigma) ** 2) * apply("erfcx", z)
    return 0.5 * apply("where", apply("less", z, 0), late, early)


def _by_quadrature(inner: Node, x: Node, delay: Node, sigma: Node) -> Node:
    """Gauss-Legendre over the positive delays that the response reaches."""
    low = apply("max", delay - REACH * sigma, 0)
    half = (apply("max", delay + REACH * sigma, sigma / NODES) - low) / 2  # Never quite nothing.
    places, weights = np.polynomial.legendre.leggauss(NODES)
    terms = []
    for place, weight in zip(places.tolist(), weights.tolist(), strict=True):
        at = low + half * (1 + place)
        terms.append(weight * _at(inner, x, at) * apply("exp", -0.5 * ((delay - at) / sigma) ** 2))
    return half / (sigma * math.sqrt(2 * math.pi)) * total(terms)
