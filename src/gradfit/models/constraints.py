"""What the user knows about the parameters: starts, bounds, fixed values, ties, shared values and priors."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import Any, TypeVar

from gradfit.data.points import LARGEST
from gradfit.errors import InputError, unknown
from gradfit.models.graph import ONE, Node, substitute
from gradfit.models.model import Model
from gradfit.models.parser import parse_formula

Value = TypeVar("Value")
UNBOUNDED = (-math.inf, math.inf)


@dataclass(eq=False)
class Constraints:
    start: Mapping[str, float] = field(default_factory=dict)
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    fixed: Mapping[str, float] = field(default_factory=dict)
    ties: Mapping[str, str] = field(default_factory=dict)
    share: tuple[str, ...] = ()
    priors: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # A mean and a deviation.

    @classmethod
    def checked(
        cls,
        start: Any = None,
        bounds: Any = None,
        fixed: Any = None,
        ties: Any = None,
        share: Any = None,
        priors: Any = None,
    ) -> "Constraints":
        """From the options as users give them. Their names are checked later, against a model."""
        if bounds is fixed is ties is share is priors is None:  # In a small fit, microseconds count.
            return cls(_option("start", start, _number, "{'a': 1}"), {}, {}, {}, (), {})
        return cls(
            _option("start", start, _number, "{'a': 1}"),
            _option("bounds", bounds, _interval, "{'a': (0, None)}"),
            _option("fixed", fixed, _number, "{'c': 0}"),
            _option("ties", ties, lambda text, *_: str(text), "{'center2': 'center1 + 3.67'}"),
            (share,) if isinstance(share, str) else tuple(share or ()),
            _option("priors", priors, _prior, "{'length': (10, 0.001)}"),
        )

    @property
    def names(self) -> set[str]:
        """Every name that is mentioned."""
        tied = (parse_formula(text, ()).parameters for text in self.ties.values())
        return {*self.start, *self.bounds, *self.fixed, *self.ties, *self.share, *self.priors}.union(*tied)

    def without(self, names: Collection[str]) -> "Constraints":
        def rest(option: Mapping[str, Value]) -> dict[str, Value]:
            return {name: value for name, value in option.items() if name not in names}

        share = tuple(name for name in self.share if name not in names)
        return Constraints(
            rest(self.start), rest(self.bounds), rest(self.fixed), rest(self.ties), share, rest(self.priors)
        )

    def resolve(self, model: Model) -> "Constraints":
        """The same knowledge by the model's own names. A name with no number means that of every peak."""
        plain = not (self.bounds or self.fixed or self.ties or self.share or self.priors)
        if plain and not (model.limits or model.ties) and model.parameter_set.issuperset(self.start):
            return self
        start, bounds = spelled_out(self.start, model, "start"), spelled_out(self.bounds, model, "bounds")
        of_areas = {name: text for name, text in self.ties.items() if name in model.areas}
        others = {name: text for name, text in self.ties.items() if name not in of_areas}
        fixed, ties = spelled_out(self.fixed, model, "fixed"), spelled_out(others, model, "ties") | of_areas
        stated = {*fixed, *(model.areas[name] for name in of_areas)}
        ties = {name: text for name, text in model.ties.items() if name not in stated} | ties
        for role in self.share:
            leader, *followers = sorted(meant(role, model, "share"), key=lambda name: name not in fixed)
            for name in followers:
                if fixed.pop(name, fixed.get(leader)) != fixed.get(leader):
                    raise InputError(
                        f"{role} is shared, but {leader} and {name} are fixed at different values."
                    )
                ties.setdefault(name, leader)
                if name in start:
                    start.setdefault(leader, start.pop(name))
                if name in bounds:
                    bounds.setdefault(leader, bounds.pop(name))
        for name, (low, high) in list(bounds.items()):
            if name in ties and name in self.bounds:
                raise InputError(f"{name} is tied, so it cannot have bounds. Bound what it is tied to.")
            if low == high:
                fixed.setdefault(name, low)
        for base, exponent in model.powers:  # A negative base would put a pole among the points.
            if (exponent in fixed or exponent in bounds) and base not in {*bounds, *fixed, *ties}:
                bounds[base] = (0.0, math.inf) if start.get(base, 1) > 0 else UNBOUNDED
        for name, (least, most) in model.limits.items():
            low, high = bounds.get(name, UNBOUNDED)
            if low > most or high < least:
                raise InputError(f"The bounds of {name} lie outside its range, {least:g} to {most:g}.")
            bounds[name] = (max(low, least), min(high, most))
            for values in (start, fixed):  # The range may stop just short of a value such as 1.
                if name in values and least - 1e-3 <= values[name] <= most + 1e-3:
                    values[name] = min(max(values[name], least), most)
        for name, value in (start | fixed).items() if bounds else ():
            low, high = bounds.get(name, UNBOUNDED)
            if not low <= value <= high:
                kind = "fixed at" if name in fixed else "started at"
                raise InputError(f"{name} is {kind} {value:g}, outside its bounds {low:g} to {high:g}.")
        for name in ties.keys() & fixed.keys():
            raise InputError(f"{name} is both fixed and tied. Choose one.")
        for name in of_areas:
            if (height := model.areas[name]) in {*fixed, *ties}:
                raise InputError(f"The tie for {name} sets {height}, which is fixed or tied too. Choose one.")
        return Constraints(start, bounds, fixed, ties, priors=self._priors_of(model, fixed, ties))

    def _priors_of(
        self, model: Model, fixed: Collection[str], ties: Collection[str]
    ) -> dict[str, tuple[float, float]]:
        """A prior for every peak counts once where the peaks share the parameter."""
        derived = {name: prior for name, prior in self.priors.items() if name in model.derived}
        priors = spelled_out({k: v for k, v in self.priors.items() if k not in derived}, model, "priors")
        for name in self.priors.keys() & fixed:
            raise InputError(f"{name} is fixed, so it cannot have a prior. Choose one.")
        free = {k: v for k, v in priors.items() if k in self.priors or (k not in ties and k not in fixed)}
        return free | derived


def _option(
    option: str, given: Any, check: Callable[[Any, str, str], Value], example: str
) -> dict[str, Value]:
    if given is None:
        return {}
    if not hasattr(given, "items"):
        raise InputError(f"{option} must map names to values, as in {option}={example}.")
    return {str(name): check(value, option, name) for name, value in given.items()}


def _number(value: Any, option: str, name: str) -> float:
    try:
        if math.isfinite(number := float(value)):
            return number
    except (TypeError, ValueError):
        pass
    raise InputError(f"The value of {option} for {name} is {value!r}, but must be a finite number.")


def _interval(pair: Any, option: str, name: str) -> tuple[float, float]:
    try:
        low, high = (
            default if end is None else float(end) for end, default in zip(pair, UNBOUNDED, strict=True)
        )
    except (TypeError, ValueError):
        raise InputError(
            f"The {option} for {name} are {pair!r}, but must be (low, high), with None for no limit."
        ) from None
    if not low <= high or low == math.inf or high == -math.inf:
        raise InputError(
            f"The {option} for {name} are {pair!r}, but the lower bound must be below the upper."
        )
    return low, high


def _prior(pair: Any, _: str, name: str) -> tuple[float, float]:
    try:
        mean, deviation = map(float, () if isinstance(pair, str) else pair)
    except (TypeError, ValueError):
        raise InputError(
            f"The prior for {name} is {pair!r}, but must be (mean, standard deviation)."
        ) from None
    if not (abs(mean) < LARGEST and 1 / LARGEST < deviation < LARGEST):
        raise InputError(
            f"The prior for {name} is {pair!r}, but needs a finite mean and a finite deviation above 0. "
            "For an exact value, use fixed."
        )
    return mean, deviation


def meant(name: str, model: Model, option: str) -> list[str]:
    if name in model.parameters:
        return [name]
    # A lone peak has no number, but answers to 1.
    named = (c for c in model.components if c.kind != "formula")
    if found := [
        own
        for c in named
        for role, own in c.names.items()
        if name in (role, f"{own}1" if role == own else role)
    ]:
        return found
    raise InputError(f"In {option}: {unknown('parameter', name, model.parameters)}")


def spelled_out(option: Mapping[str, Value], model: Model, what: str) -> dict[str, Value]:
    if not option or model.parameter_set.issuperset(option):
        return dict(option)
    general_first = sorted(option, key=lambda name: name in model.parameters)
    return {name: option[given] for given in general_first for name in meant(given, model, what)}


@lru_cache(maxsize=256)
def tie_graphs(ties: Iterable[tuple[str, str]], model: Model) -> dict[str, Node]:
    """Each tied parameter as a graph of the parameters that are not tied."""
    graphs = {name: substitute(parse_formula(text, ()), model.derived) for name, text in ties}
    if not graphs:
        return graphs
    for name, node in graphs.items():
        for other in sorted(node.parameters - model.parameter_set):
            raise InputError(f"In the tie for {name}: {unknown('parameter', other, model.parameters)}")
    for name in sorted(graphs.keys() & model.areas.keys()):  # An area is in proportion to the height.
        height = model.areas[name]
        graphs[height] = graphs.pop(name) / substitute(model.derived[name], {height: ONE})
    try:
        order = list(
            TopologicalSorter({name: sorted(node.parameters) for name, node in graphs.items()}).static_order()
        )
    except CycleError as error:
        raise InputError(
            f"The ties form a cycle: {' -> '.join(error.args[1])}. Leave one of them free."
        ) from None
    resolved: dict[str, Node] = {}
    for name in order:
        if name in graphs:
            resolved[name] = substitute(graphs[name], resolved)
    return resolved
