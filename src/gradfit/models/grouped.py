"""One model for several groups, with a copy of each parameter for each: vmax[treated], vmax[untreated]."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

from gradfit.data.points import GROUP
from gradfit.errors import InputError
from gradfit.lazy import lazy
from gradfit.models.constraints import Constraints
from gradfit.models.graph import Node, parameter, substitute
from gradfit.models.model import HALF_SPAN, MIDDLE, Model
from gradfit.models.parser import Parser

MOST_GROUPED_PARAMETERS = 20_000
MANY_GROUPS = 128  # With more, intervals are found group by group, which then takes less time.
Value = TypeVar("Value")
_OF_A_GROUP = re.compile(r"([^[]*)\[(.*)\]", re.DOTALL)


@dataclass(frozen=True, eq=False, kw_only=True)
class GroupedModel(Model):
    inner: Model  # That of one group.
    groups: tuple[str, ...]
    common: frozenset[str]  # The parameters that keep their plain name: shared, or fixed for all.
    spans: tuple[tuple[float, float], ...]  # For a spline: the middle and half the span of each group's x.

    @property
    def of_one_group(self) -> Model:
        return self.inner

    @lazy
    def numbers(self) -> dict[str, int]:
        return {label: k for k, label in enumerate(self.groups)}

    def name(self, own: str, label: str) -> str:
        """Of a parameter or a derived value of the inner model, in this group."""
        is_common = own in self.common or (
            own in self.inner.derived and self.inner.derived[own].parameters <= self.common
        )
        return own if is_common else f"{own}[{label}]"

    def for_all(self, by_name: Mapping[str, Value]) -> dict[str, Value]:
        return {self.name(own, label): value for own, value in by_name.items() for label in self.groups}

    def places(self, names: tuple[str, ...]) -> np.ndarray:
        """Where these parameters of the inner model stand in `parameters`, with a row for each group."""
        counts = np.array([1 if own in self.common else len(self.groups) for own in self.inner.parameters])
        chosen = [self.inner.parameters.index(own) for own in names]
        return (counts.cumsum() - counts)[chosen] + np.outer(range(len(self.groups)), counts[chosen] > 1)

    def sources(self, names: tuple[str, ...]) -> np.ndarray:
        """Where each copy of these parameters stands in a table of them with a row for each group."""
        rows = np.arange(len(self.groups)) * len(names)
        return np.concatenate([k + (rows[:1] if own in self.common else rows) for k, own in enumerate(names)])

    @lazy
    def derived(self) -> dict[str, Node]:
        return {
            self.name(own, label): substitute(
                node, {name: parameter(self.name(name, label)) for name in node.parameters}
            )
            for own, node in self.inner.derived.items()
            for label in self.groups
        }

    @property
    def kinds(self) -> list[str]:
        return self.inner.kinds

    @lazy
    def areas(self) -> dict[str, str]:
        pairs = self.inner.areas.items()
        return {self.name(area, g): self.name(height, g) for area, height in pairs for g in self.groups}

    @lazy
    def limits(self) -> dict[str, tuple[float, float]]:
        return self.for_all(self.inner.limits)

    def parts(self, values: Mapping[str, Any], x: np.ndarray) -> dict[str, np.ndarray]:
        table = np.array([values[name] for name in self.parameters])[self.places(self.inner.parameters)]
        names = (*self.inner.parameters, MIDDLE.value, HALF_SPAN.value)
        table = np.column_stack([table, self.spans] if self.spans else [table])
        found: dict[str, np.ndarray] = {}
        for group, rows, own_x in by_group(x):
            own = dict(zip(names, table[group], strict=False))
            for label, part in self.inner.parts(own, own_x).items():
                if label not in found:
                    found[label] = np.empty(x.shape[1])
                found[label][rows] = part
        return found

    def constraints(self, for_all: Constraints, own: Constraints) -> Constraints:
        """`for_all` is resolved against the inner model. What `own` says of a group takes its place."""
        ties = {
            self.name(name, label): self._in_group(text, label)
            for name, text in {**for_all.ties, **own.ties}.items()
            for label in self.groups
            if "[" not in name
        }
        ties |= {
            name: self._in_group(text, split_name(name)[1]) for name, text in own.ties.items() if "[" in name
        }
        ties = {name: text for name, text in ties.items() if name not in own.fixed and name != text.strip()}

        def merged(general: Mapping[str, Value], special: Mapping[str, Value]) -> dict[str, Value]:
            pairs = self.for_all(general).items()
            return {k: value for k, value in pairs if k not in ties and k not in own.fixed} | dict(special)

        bounds, fixed = merged(for_all.bounds, own.bounds), merged(for_all.fixed, own.fixed)
        return Constraints(own.start, bounds, fixed, ties, (), merged(for_all.priors, own.priors))

    def _in_group(self, formula: str, label: str) -> str:
        """A name with no group of its own means that of this one."""
        for token in reversed(Parser(formula, ()).tokens):
            if token.text in self.inner.parameter_set or token.text in self.inner.derived:
                end = token.position + len(token.text)
                formula = formula[: token.position] + self.name(token.text, label) + formula[end:]
        return formula


@lru_cache(maxsize=16)
def grouped_model(
    inner: Model, groups: tuple[str, ...], common: frozenset[str], spans: tuple[tuple[float, float], ...] = ()
) -> GroupedModel:
    if (count := len(common) + len(groups) * len(inner.parameter_set - common)) > MOST_GROUPED_PARAMETERS:
        raise InputError(
            f"The {len(groups):,} groups have {count:,} parameters, and one fit takes up to "
            f"{MOST_GROUPED_PARAMETERS:,}. Use fit_many or gradfit batch, which also share parameters."
        )
    names = tuple(
        name
        for own in inner.parameters
        for name in ([own] if own in common else (f"{own}[{label}]" for label in groups))
    )
    variables = (*inner.variables, GROUP)
    return GroupedModel(
        inner.text, (), names, variables, inner=inner, groups=groups, common=common, spans=spans
    )


def by_group(x: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """For each group that the last variable numbers: its rows, and their other variables."""
    order = np.argsort(x[-1], kind="stable")
    groups, firsts = np.unique(x[-1, order].astype(int), return_index=True)
    for group, rows in zip(groups.tolist(), np.split(order, firsts[1:]), strict=False):
        yield group, rows, x[:-1].take(rows, axis=1)


def split_name(name: str) -> tuple[str, str]:
    """The parameter and the group, which is empty where the name has none."""
    return (match[1], match[2]) if (match := _OF_A_GROUP.fullmatch(name)) else (name, "")


def split_constraints(constraints: Constraints) -> tuple[Constraints, Constraints]:
    """What holds for every group, and what names one."""
    across = {name for name, text in constraints.ties.items() if "[" in text}
    own: Collection[str] = {name for name in constraints.names if "[" in name} | across
    return constraints.without(own), constraints.without(constraints.names.difference(own))
