"""From a table and the options that choose its columns to the points of one fit."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gradfit.cli.instruments import as_parts, complex_columns, image_in, is_matrix
from gradfit.cli.stated import Stated
from gradfit.data.points import Dataset, check_points
from gradfit.data.series import as_complex, as_groups, as_responses, numbered
from gradfit.errors import InputError
from gradfit.io import Table, select
from gradfit.io.defaults import default_x, headed
from gradfit.io.selection import Selection, y_named
from gradfit.models.language import KEYWORDS
from gradfit.models.left_side import sides_of
from gradfit.models.system import defined_in, is_system, names_in_system
from gradfit.request import reading_for

# A whole number is a column's.
_DECIMAL = re.compile(r"(?!\d+$)(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def variables_in(model: str) -> list[str]:
    """The names in a model that may head a column. A column headed "sine" does not capture that term."""
    names = names_in_system(model) if is_system(model) else sides_of(model).names
    return [name for name in names if name not in KEYWORDS]


def dataset(
    table: Table,
    model: str,
    x: Sequence[str] | None = None,
    y: Sequence[str] | None = None,
    sigma: str | None = None,
    ranges: Iterable[str] | None = None,
    excluded: Iterable[str] | None = None,
    where: Iterable[str] | None = None,
    group: str | None = None,
    sigma_x: str | None = None,
    covariance: str | None = None,
    polar: str | None = None,
) -> Dataset:
    """Checked points, with the file's labels and the account of how it was read.

    Several columns of y are responses if the model has an equation for each, and else groups.
    """
    xs, ys, sigmas = (_keys(table, given) for given in (x, y, [sigma] if sigma else None))
    names, reading, is_complex = list[str](), reading_for(model)[1], False
    errors = Stated(float(sigma_x) if sigma_x and _is_number(table, sigma_x) else sigma_x, covariance)
    if is_system(model):
        responses = _responses(table, model, ys)
        ys = ys or [str(number) for number in responses.values()]
        xs, names = _variables(table, model, xs, [table.number(key) for key in (*ys, *filter(None, [group]))])
    else:
        ys = list(map(str, y_named(table, sides_of(model).response, ys)))
        responses = {}
        if is_complex := reading.is_complex:
            ys = complex_columns(
                table, xs, ys, [key for key in (*sigmas, group) if key and not _is_number(table, key)]
            )
        if reading.has_spot and not (xs or ys) and is_matrix(table):
            return image_in(table, [sigma, ranges, excluded, where, group])
        if reading.has_spot and not xs:
            xs = [str(n) for n in table.with_values if n not in map(table.number, ys)][:2]
        if reading.irfs:
            xs, names = _variables(table, model, xs, [table.number(k) for k in (*ys, *filter(None, [group]))])
    if sigma_x or covariance:
        errors.check(ys, sigma)
    if len(sigmas) not in (0, 1, len(ys)):
        raise InputError(
            f"--sigma names {len(sigmas)} columns for {len(ys) or 1} of y. Give one, or one for each."
        )
    if len(ys) > 1 and group and not (responses or is_complex):
        raise InputError(
            "Several --y are groups already, one in each column. Leave --group out, or give one --y."
        )
    rows: dict[str, Any] = {"ranges": ranges or (), "excluded": excluded or (), "where": where or ()}
    rows["keeps_gaps"], selections = bool(reading.irfs) or is_complex, []
    for k, key in enumerate(ys or [None]):
        own = sigmas[k % len(sigmas)] if sigmas else None
        stated = float(own) if own and _is_number(table, own) else None
        others = [key for key in (*ys, *sigmas) if not (key in sigmas and _is_number(table, key))]
        others += [errors.sigma_x] if isinstance(errors.sigma_x, str) else []
        columns: dict[str, Any] = {"x": xs or None, "y": key, "sigma": None if stated is not None else own}
        chosen = select(table, group=group, others=others, variables=variables_in(model), **columns, **rows)
        selections.append((chosen, stated))
    if is_complex:
        (first, one), (second, other) = selections
        selections = list(zip(as_parts(table, first, second, polar), (one, other), strict=True))
    elif polar:
        raise InputError("--polar is for a complex model, which has 1j in it. Leave it out.")
    parts = []
    for chosen, stated in selections:
        read = partial(_checked, chosen, model, names or list(chosen.x))
        parts.append(errors.dataset(table, chosen, stated, read) if sigma_x or covariance else read(stated))
    if is_complex:
        return _joined(as_complex(*parts), table, ys, parts)
    if responses:
        return _joined(as_responses(dict(zip(responses, parts, strict=True))), table, ys, parts)
    if len(ys) > 1:
        keys = table.keys()
        labels = [label_of(keys[table.number(key) - 1]) for key in ys]
        return _joined(as_groups(dict(zip(labels, parts, strict=True))), table, ys, parts)
    return parts[0]


def _keys(table: Table, given: Sequence[str] | None) -> list[str]:
    """Repeated, or separated by commas."""
    keys = (key for text in given or () for key in ([text] if table.named(text) else text.split(",")))
    return [key.strip() for key in keys]


def _is_number(table: Table, key: str) -> bool:
    return bool(_DECIMAL.fullmatch(key)) and not table.named(key)


def label_of(header: str) -> str:
    """A label holds no square brackets, but a header may have its unit in them."""
    return header.replace("[", "(").replace("]", ")").strip()


def _checked(chosen: Selection, model: str, names: list[str], sigma: float | None) -> Dataset:
    data = check_points(
        {name: chosen.measured(role) for name, role in zip(names, chosen.x, strict=True)},
        chosen.measured("y"),
        chosen.measured("sigma") if sigma is None else sigma,
        reading_for(model, chosen.windows)[1]._replace(names=tuple(names)),
        None if chosen.group is None else numbered(chosen.group, np.empty(len(chosen.y))),
    )
    data.x_label = ", ".join(chosen.x_label.split(", ")[: -len(data.irfs) or None])
    data.y_label = chosen.y_label
    data.dropped += chosen.dropped
    data.notes = (*chosen.notes, *data.notes)
    data.columns = dict(zip(names, chosen.columns.values(), strict=False)) | {
        role: number for role, number in chosen.columns.items() if role not in chosen.x
    }
    return data


def _joined(data: Dataset, table: Table, ys: list[str], parts: list[Dataset]) -> Dataset:
    """With one account of the reading, in place of one for each column."""
    first, *others = (table.describe(table.number(key)) for key in ys)
    listed = ", ".join([first, *others[:-1]]) + f" and {others[-1]}" if others else first
    read = parts[0].notes[0].replace(f"y is {first}", f"y is {listed}")
    notes = dict.fromkeys(note for part in parts for note in part.notes[1:])
    columns = {name: table.number(key) for name, key in zip(data.responses, ys, strict=False)}
    return replace(data, notes=(read, *notes), columns={**data.columns, **columns})


def _responses(table: Table, model: str, ys: list[str]) -> dict[str, int]:
    """The equations that are named like a column, of those given as y or else of all."""
    columns = {name: number for name in defined_in(model) if (number := _headed(table, name))}
    if not ys:
        return columns
    names = {number: name for name, number in columns.items()}
    for key in ys if len(ys) > 1 else ():
        if table.number(key) not in names:
            raise table.error(
                f"no equation explains {table.describe(table.number(key))}. Name one like its header, or "
                "leave it out of --y."
            )
    return {names[number]: number for key in ys if (number := table.number(key)) in names}


def _headed(table: Table, name: str) -> int | None:
    """In equations, A and a are different things."""
    number = headed(table, name, ())
    return number if number and name in (table.columns[number - 1].stem, table.names[number - 1]) else None


def _variables(table: Table, model: str, xs: list[str], taken: list[int]) -> tuple[list[str], list[str]]:
    """The columns that equations read, with the time first, and their names."""
    named = {number: name for name in variables_in(model) if (number := _headed(table, name))}
    named = {number: name for number, name in sorted(named.items()) if number not in taken}
    numbers = [table.number(key) for key in xs]
    if not numbers and (not named or "'" in model or "x" in variables_in(model)):
        # The equations may name the time or a dose. The time has the more values.
        candidates = filter(None, [default_x(table, taken), default_x(table, [*taken, *named])])
        numbers = sorted(candidates, key=lambda number: -np.unique(table[number]).size)[:1]
    numbers += [number for number in named if number not in numbers]
    names = [named.get(number) or (f"x{k + 1}" if k else "x") for k, number in enumerate(numbers)]
    return list(map(str, numbers)), names
