"""Which columns of a table a model reads, where the options leave that open."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gradfit.io import Table
from gradfit.io.defaults import default_x, free_columns, headed
from gradfit.models.equations import is_system
from gradfit.models.language import KEYWORDS
from gradfit.models.left_side import sides_of
from gradfit.models.needs import needs_of
from gradfit.models.system import defined_in, drivers_in, names_in_system


class Roles(NamedTuple):
    """Columns by their keys. What is empty is left to `select`."""

    xs: list[str]
    ys: list[str]
    variables: Sequence[str] = ()  # The names of `xs`,
    responses: Sequence[str] = ()  # and those of `ys`.


def variables_in(model: str) -> list[str]:
    """The names in a model that may head a column. A column headed "sine" does not capture that term."""
    names = names_in_system(model) if is_system(model) else sides_of(model).names
    return [name for name in names if name not in KEYWORDS]


def responses_in(table: Table, defined: Iterable[str]) -> dict[int, str]:
    """By the column's number, the equations that are named like one."""
    return {number: name for name in defined if (number := _headed(table, name))}


def for_equations(table: Table, model: str, xs: list[str], ys: list[str], others: list[str]) -> Roles:
    """The responses are the equations that are named like a column, of those given as y or else of all."""
    names = responses_in(table, defined_in(model))
    ys = ys or list(map(str, names))
    numbers = list(map(table.number, ys))
    if numbers[1:] and (stray := [number for number in numbers if number not in names]):
        raise table.error(
            f"no equation explains {table.describe(stray[0])}. Name one like its header, or "
            "leave it out of --y."
        )
    if not xs and drivers_in(model):
        times = (_headed(table, "x"), _headed(table, "t"), headed(table, "time", ()))
        xs = [str(number) for number in times if number and number not in numbers][:1]
        xs = xs or _likely_x(table, model, [*ys, *others])
    return with_variables(table, model, xs, ys, others)._replace(
        responses=[*filter(None, map(names.get, numbers))]
    )


def with_variables(table: Table, model: str, xs: list[str], ys: list[str], others: list[str]) -> Roles:
    """x, and then the columns that the model names."""
    named = {
        number: name for number, name in _named(table, model).items() if number not in map(table.number, ys)
    }
    if not xs and (not named or "x" in variables_in(model)):
        xs = _likely_x(table, model, [*ys, *others])
    numbers = list(dict.fromkeys([*map(table.number, xs), *named]))
    names = [named.get(number) or (f"x{k + 1}" if k else "x") for k, number in enumerate(numbers)]
    return Roles(list(map(str, numbers)), ys, names)


def of_whole_groups(table: Table, group: str, taken: list[int]) -> list[int]:
    """The columns that stand in x's way but have one value in each group, as a subject's weight has."""
    labels, found = table[group].tolist(), [table.number(group)]
    for number in free_columns(table, [*taken, *found]):
        if len(set(zip(labels, table[number].tolist(), strict=True))) > len(set(labels)):
            return found[1:]
        found.append(number)
    return []


def _named(table: Table, model: str) -> dict[int, str]:
    """A column headed sigma holds the errors of y."""
    names = (name for name in variables_in(model) if name != "sigma")
    irfs = () if is_system(model) else needs_of(model).irfs  # A response's header may be in capitals.
    numbers = {name: headed(table, name, ()) if name in irfs else _headed(table, name) for name in names}
    return dict(sorted((number, name) for name, number in numbers.items() if number))


def _likely_x(table: Table, model: str, others: list[str]) -> list[str]:
    """The model may name the time or a dose. The time has the more values."""
    taken = list(map(table.number, others))
    candidates = filter(None, [default_x(table, taken), default_x(table, [*taken, *_named(table, model)])])
    return list(map(str, sorted(candidates, key=lambda number: -np.unique(table[number]).size)[:1]))


def _headed(table: Table, name: str) -> int | None:
    """In equations, A and a are different things."""
    number = headed(table, name, ())
    return number if number and name in (table.columns[number - 1].stem, table.names[number - 1]) else None
