"""A model with every choice made: its components, parameters and derived values."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np

from gradfit.data.irf import Irf
from gradfit.data.points import RESPONSE
from gradfit.errors import InputError
from gradfit.lazy import lazy
from gradfit.models import graph
from gradfit.models.functions import compute
from gradfit.models.graph import Node, apply, parameter, substitute, variable
from gradfit.models.language import SPOT_TERMS, Doublet, Term, Terms, text_of
from gradfit.models.named import NAMED
from gradfit.models.parser import parse_formula
from gradfit.models.shapes import SHAPES

MOST_PARAMETERS = 2000

# The middle and half the span of the training data's x, on which polynomials and splines are built.
MIDDLE, HALF_SPAN = parameter("<middle>"), parameter("<half span>")


EVERYWHERE = (graph.constant(-math.inf), graph.constant(math.inf))


@dataclass(frozen=True)
class Piece:
    """A summand. Where it has a support, it is zero for x outside those two ends."""

    node: Node
    support: tuple[Node, Node] | None = None


@dataclass(frozen=True, eq=False)
class Component:
    """One peak, one decay, one background: what a plot draws as a curve of its own."""

    kind: str
    pieces: tuple[Piece, ...]
    names: Mapping[str, str]  # From a role, such as "center", to its parameter, such as "center2".
    derived: Mapping[str, Node] = field(default_factory=dict)
    number: str = ""
    source: str = ""
    common: tuple[str, ...] = ()  # Further parameters, which it has in common with like components.
    sketch: Node | None = None  # Where its formula is not as written: a plain one, from which to draw starts.
    written: Node | None = None  # For a complex one: its formula before the parts were taken.

    @property
    def node(self) -> Node:
        return graph.total(piece.node for piece in self.pieces)

    @property
    def label(self) -> str:
        return self.source or f"{self.kind} {self.number}".strip()


@dataclass(frozen=True, eq=False)
class Model:
    text: str
    components: tuple[Component, ...]
    parameters: tuple[str, ...]
    variables: tuple[str, ...]  # Named terms are functions of the first.
    terms: Terms = ()  # Empty for a Python function.
    black_box: Callable[..., Any] | None = None  # A function with no graph: (x, values) -> y.

    @property
    def of_one_group(self) -> "Model":
        return self

    @property
    def least_x(self) -> float:
        """Before it, the model refuses to be computed."""
        return -math.inf

    @lazy
    def peaks(self) -> tuple[Component, ...]:
        return tuple(component for component in self.components if component.kind in SHAPES)

    @property
    def kinds(self) -> list[str]:
        return [component.kind for component in self.components]

    @lazy
    def doublet(self) -> Doublet | None:
        return next((term.doublet for term in self.terms if term.doublet), None)

    @lazy
    def leaders(self) -> tuple[Component, ...]:
        """The peaks, less the partners in doublets."""
        return self.peaks[::2] if self.doublet else self.peaks

    @lazy
    def ties(self) -> dict[str, str]:
        """Those that make each partner follow its leader."""
        if not self.doublet:
            return {}
        ties = dict[str, str]()
        for leader, partner in zip(self.leaders, self.peaks[1::2], strict=True):
            formulas = dict(leader.names) | {
                "center": re.sub(r"\bcenter\b", leader.names["center"], self.doublet.place),
                "height": f"{self.doublet.ratio!r}*{leader.names['height']}",
            }
            ties |= {partner.names[role]: formula for role, formula in formulas.items()}
        return ties

    @lazy
    def derived(self) -> dict[str, Node]:
        found = {role + c.number: node for c in self.components for role, node in c.derived.items()}
        return {name: node for name, node in found.items() if name not in self.parameters}

    @lazy
    def areas(self) -> dict[str, str]:
        """Each peak's area, and the height through which a tie can set it."""
        return {name: p.names["height"] for p in self.peaks if (name := f"area{p.number}") in self.derived}

    @lazy
    def limits(self) -> dict[str, tuple[float, float]]:
        """The ranges outside which the shapes' own parameters mean nothing."""
        found = {p.names[e.name]: (e.low, e.high) for p in self.peaks for e in SHAPES[p.kind].extras}
        curves = (c for c in self.components if c.kind in NAMED)
        return found | {c.names[role]: ends for c in curves for role, ends in NAMED[c.kind].limits.items()}

    @lazy
    def powers(self) -> list[tuple[str, str]]:
        """Each named curve's `powered`, by the model's own names."""
        pairs = ((c.names, NAMED[c.kind].powered) for c in self.components if c.kind in NAMED)
        return [(names[pair[0]], names[pair[1]]) for names, pair in pairs if pair]

    @lazy
    def irfs(self) -> list[Irf]:
        return [n.value for n in graph.walk(*(t.formula for t in self.terms if t.formula)) if n.op == "irf"]

    @lazy
    def convolutions(self) -> list[Node]:
        """As they are written."""
        return [n for n in graph.walk(*(t.formula for t in self.terms if t.formula)) if n.op == "convolve"]

    @lazy
    def is_complex(self) -> bool:
        return RESPONSE in self.variables and any(c.written for c in self.components)

    @lazy
    def has_spot(self) -> bool:
        return any(term.kind in SPOT_TERMS for term in self.terms)

    @lazy
    def has_fft(self) -> bool:
        return any(
            node.op == "convolved" for node in graph.walk(*(c.node for c in self.components if c.sketch))
        )

    @lazy
    def parameter_set(self) -> frozenset[str]:
        return frozenset(self.parameters)

    def parts(self, values: Mapping[str, Any], x: np.ndarray) -> dict[str, np.ndarray]:
        """Each component by itself. x has a row for each variable."""
        leaves = {**values, **dict(zip(self.variables, x, strict=True))}
        return {c.label: compute(c.node, leaves) + np.zeros(x.shape[1]) for c in self.components}


def formula_component(node: Node, source: str) -> Component:
    own = graph.names("parameter", node)
    return Component("formula", (Piece(node),), dict(zip(own, own, strict=True)), source=source)


@lru_cache(maxsize=512)
def build_model(terms: Terms, variables: tuple[str, ...] = ("x",)) -> Model:
    x = variable(variables[0])
    components = _numbered([component for term in terms for component in _components(term, variables)])
    for k in (k for k, component in enumerate(components) if component.kind == "shirley"):
        from gradfit.models.shirley import shirley_under

        components[k] = shirley_under(components[:k] + components[k + 1 :], x)
    named = Counter(name for c in components if c.kind != "formula" for name in c.names.values())
    written = {name for c in components if c.kind == "formula" for name in (*c.names, *c.common)}
    clashes = [name for name, uses in named.items() if uses > 1 or name in written]
    if clashes:
        raise InputError(
            f"Two terms of {text_of(terms)!r} have a parameter called {clashes[0]!r}. "
            "Rename it in the formula, or leave one of the terms out."
        )
    parameters = tuple(dict.fromkeys(name for c in components for name in (*c.names.values(), *c.common)))
    if not parameters:
        raise InputError(f"The model {text_of(terms)!r} has no parameter to fit.")
    if len(parameters) > MOST_PARAMETERS:
        raise InputError(f"The model has {len(parameters):,} parameters; the limit is {MOST_PARAMETERS:,}.")
    real = in_real_numbers(tuple(components), variables, text_of(terms))
    return Model(text_of(terms), real, parameters, variables, terms)


def in_real_numbers(
    components: tuple[Component, ...], variables: tuple[str, ...], text: str
) -> tuple[Component, ...]:
    if RESPONSE not in variables and graph.IMAGINARY not in graph.walk(*(c.node for c in components)):
        return components
    from gradfit.models.complex import lowered

    return lowered(components, variables, text)


def _components(term: Term, variables: tuple[str, ...]) -> Iterator[Component]:
    x = variable(variables[0])
    assert term.number is not None
    if term.formula is not None and any(n.op in ("convolve", "irf") for n in graph.walk(term.formula)):
        from gradfit.models.convolution import components_of

        yield from components_of(term.formula, x)
    elif term.formula is not None:
        yield formula_component(term.formula, term.source)
    elif term.kind == "poly":
        powers = (parameter(f"c{k}") * x**k if k else parameter("c0") for k in range(term.number + 1))
        yield replace(formula_component(graph.total(powers), term.text), kind="poly")
    elif term.kind in SPOT_TERMS:
        from gradfit.models.spots import spot_component

        yield spot_component(term.kind, variables)
    elif term.kind == "shirley":  # It is made once the peaks have their numbers.
        yield Component("shirley", (), {})
    elif term.kind == "spline":
        yield _spline(term, x)
    else:
        yield from [_template(term.kind, x)] * term.number * (2 if term.doublet else 1)


@lru_cache(maxsize=64)
def _template(kind: str, x: Node) -> Component:
    support = None
    if kind in SHAPES:
        shape = SHAPES[kind]
        (node, derived), roles = shape.graphs, shape.parameters
        reach = shape.reach * apply("abs", parameter("fwhm")) if shape.reach else None
        support = (parameter("center") - reach, parameter("center") + reach) if reach else EVERYWHERE
    else:
        node = parse_formula(NAMED[kind].formula, ())
        derived = {name: parse_formula(text, ()) for name, text in NAMED[kind].derived.items()}
        roles = tuple(name for name in graph.names("parameter", node) if name != "x")
    return Component(kind, (Piece(substitute(node, {"x": x}), support),), {r: r for r in roles}, derived)


@lru_cache(maxsize=32)
def _spline(term: Term, x: Node) -> Component:
    """Cubic B-splines on even knots across the data. Beyond the data the curve stays level."""
    assert term.number is not None
    intervals = term.number - 3
    spacing, left = 2 * HALF_SPAN / intervals, MIDDLE - HALF_SPAN
    position = apply("min", apply("max", (x - left) / spacing, 0), intervals)
    pieces = []
    for k in range(term.number):
        distance = apply("abs", position - (k - 1))
        bump = (apply("max", 2 - distance, 0) ** 3 - 4 * apply("max", 1 - distance, 0) ** 3) / 6
        pieces.append(Piece(parameter(f"s{k}") * bump, (left + (k - 3) * spacing, left + (k + 1) * spacing)))
    return Component(
        "spline", tuple(pieces), {f"s{k}": f"s{k}" for k in range(term.number)}, source=term.text
    )


def _numbered(components: list[Component]) -> list[Component]:
    """Number the peaks, and the other named curves whose parameters would have the same names."""
    uses = Counter(role for c in components if c.kind in SHAPES or c.kind in NAMED for role in c.names)
    counts: Counter[bool] = Counter()
    numbered = []
    for component in components:
        is_peak = component.kind in SHAPES
        telling = ["center"] if is_peak else component.names if component.kind in NAMED else []
        if any(uses[role] > 1 for role in telling):
            counts[is_peak] += 1
            component = _with_number(component, str(counts[is_peak]))
        numbered.append(component)
    return numbered


@lru_cache(maxsize=4096)
def _with_number(component: Component, number: str) -> Component:
    leaves = {role: parameter(role + number) for role in component.names}
    return Component(
        component.kind,
        tuple(substituted(piece, leaves) for piece in component.pieces),
        {role: role + number for role in component.names},
        {role: substitute(node, leaves) for role, node in component.derived.items()},
        number,
    )


def substituted(piece: Piece, leaves: Mapping[str, Node]) -> Piece:
    if piece.support is None:
        return Piece(substitute(piece.node, leaves))
    low, high = piece.support
    return Piece(substitute(piece.node, leaves), (substitute(low, leaves), substitute(high, leaves)))
