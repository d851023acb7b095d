"""How a profile becomes a peak: its apex and width, its derived values and its running area."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, legendre

from gradfit.lazy import lazy
from gradfit.models.functions import call, compute
from gradfit.models.graph import ONE, ZERO, Node, apply, make, parameter, substitute
from gradfit.models.parser import parse_formula

SERIES_TERMS = 40
RUNNING_NODES = 12  # Of the quadrature for a running area that has no formula.


class Extra(NamedTuple):
    """A shape's own parameter."""

    name: str
    starts: tuple[float, ...]
    low: float
    high: float
    searched: tuple[float, float] | None = None  # Beyond this, a peak can pass for a step in the background.


@dataclass(frozen=True, eq=False)
class Shape:
    """A profile in a coordinate `u`, from which a peak is made by shifting and stretching.

    A profile has its apex of 1 at 0 and a width of 1, unless `spread` is given. Its apex and width are
    then found numerically and kept as Chebyshev series in `spread`, a rising formula of the one extra
    parameter that should make them smooth.
    """

    description: str
    profile: str
    integral: str
    extras: tuple[Extra, ...] = ()
    spread: str | None = None
    is_lopsided: bool = False
    signed: bool = False  # A negative extra parameter mirrors the profile.
    is_specialised: bool = False  # It belongs to one technique, so `peaks` does not offer it unasked.
    is_derivative: bool = False  # Its centre is where it crosses zero, and its width that of the peak.
    reach: float | None = None  # In widths from the apex; further out the profile is below 1e-22.
    derived: Mapping[str, str] = field(default_factory=dict)  # `unit` is the length of u = 1 in x.
    antiderivative: str | None = None  # Of the profile, where it has one.
    edge: str | None = None  # The u beyond which there is no area, where the quadrature needs to know it.

    @property
    def parameters(self) -> tuple[str, ...]:
        return ("height", "center", "fwhm", *(extra.name for extra in self.extras))

    def usual_extras(self, turn: int = 0) -> dict[str, float]:
        """A start for the shape's own parameters. Later turns lean the other way, where there is one."""
        return {extra.name: extra.starts[turn % len(extra.starts)] for extra in self.extras}

    @lazy
    def _frame(self) -> tuple[Node, Node, dict[str, Node]]:
        """The profile, u as a formula of the parameter `x`, and what other formulas may refer to."""
        profile = parse_formula(self.profile, ())
        apex, width = self._landmarks(profile) if self.spread else (ZERO, ONE)
        top = substitute(profile, {"u": apex}) if self.spread else ONE
        unit = apply("abs", parameter("fwhm")) / width
        u = (parameter("x") - parameter("center")) / unit + apex
        return profile, u, {"unit": unit, "top": top, "apex": apex, "width": width}

    @lazy
    def graphs(self) -> tuple[Node, dict[str, Node]]:
        """The peak, with a parameter `x` standing in for the variable, and its derived values."""
        profile, u, known = self._frame
        formulas = {"area": f"height*unit*({self.integral})/top", **self.derived}
        derived = {name: substitute(parse_formula(text, ()), known) for name, text in formulas.items()}
        return parameter("height") / known["top"] * substitute(profile, {"u": u}), derived

    @lazy
    def running_area(self) -> Node:
        """The peak's integral up to the parameter `x`, but for a constant."""
        profile, u, known = self._frame
        if self.antiderivative:
            area = substitute(parse_formula(self.antiderivative, ()), {"u": u})
        else:  # Gauss-Legendre from the apex, in a measure in which the longest tail is short.
            way, width, area = u - known["apex"], known["width"], ZERO
            if self.edge:
                way = call("clip", way, -(edge := parse_formula(self.edge, ())), edge)
            for node, weight in zip(*legendre.leggauss(RUNNING_NODES), strict=True):
                shrink = 1 / (width + apply("abs", way) * ((1 - node) / 2))
                at = known["apex"] + way * shrink * (width * ((1 + node) / 2))
                area += substitute(profile, {"u": at}) * shrink**2 * (weight / 2)
            area *= way * width * (width + apply("abs", way))
        return parameter("height") * known["unit"] / known["top"] * area

    def _landmarks(self, profile: Node) -> tuple[Node, Node]:
        assert self.spread
        [extra] = self.extras
        name, least, most = extra.name, 0.0 if self.signed else extra.low, extra.high
        spread = parse_formula(self.spread, ())
        first, last = (float(compute(spread, {name: end})) for end in (least, most))
        position = (2 * spread - (first + last)) / (last - first)
        nodes = chebyshev.chebpts1(SERIES_TERMS)
        extras = _crossing(lambda value: compute(position, {name: value}) - nodes, least, most)

        def at(u: np.ndarray) -> np.ndarray:
            return compute(profile, {"u": u, name: extras})

        apex = _crossing(lambda u: at(u - 1e-5) - at(u + 1e-5), -1.0, 5.0)
        half = at(apex) / 2
        right = _crossing(lambda u: half - at(u), apex, 10 + most)
        width = right - _crossing(lambda u: at(u) - half, -9, apex)
        side = apply("where", apply("less", parameter(name), 0), -1, 1) if self.signed else ONE
        position = substitute(position, {name: side * parameter(name)})

        def series(values: np.ndarray) -> Node:
            coefficients = chebyshev.chebfit(nodes, values, SERIES_TERMS - 1)
            return make("series", (position,), tuple(coefficients.tolist()))

        return side * series(apex) if self.is_lopsided else ZERO, apply("exp", series(np.log(width)))


def _crossing(
    rising: Callable[[np.ndarray], np.ndarray], low: np.ndarray | float, high: np.ndarray | float
) -> np.ndarray:
    """Where a rising function passes zero, by bisection at every node at once."""
    below, above = np.zeros(SERIES_TERMS) + low, np.zeros(SERIES_TERMS) + high
    for _ in range(56):
        middle = (below + above) / 2
        early = rising(middle) < 0
        below, above = np.where(early, middle, below), np.where(early, above, middle)
    return middle
