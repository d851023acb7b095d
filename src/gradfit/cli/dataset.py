"""From a table and the options that choose its columns to the points of one fit."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gradfit.cli.instruments import as_parts, check_polar, complex_columns, image_in, is_matrix
from gradfit.cli.roles import Roles, for_equations, of_whole_groups, variables_in, with_variables
from gradfit.cli.specification import Specification
from gradfit.cli.stated import with_stated
from gradfit.data.points import Dataset, check_points
from gradfit.data.series import as_complex, as_groups, as_responses, numbered
from gradfit.errors import InputError
from gradfit.io import Table, select
from gradfit.io.selection import Selection, y_named
from gradfit.models.equations import is_system
from gradfit.models.left_side import sides_of
from gradfit.request import reading_for

# A whole number is a column's.
_DECIMAL = re.compile(r"(?!\d+$)(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def dataset(table: Table, spec: Specification, covariance: str | None, sigma: str | None) -> Dataset:
    """Checked points, with the file's labels and the account of how it was read.

    Several columns of y are responses if the model has an equation for each, and else groups.
    """
    reading, sigmas = reading_for(spec.model)[1], _keys(table, [sigma] if sigma else None)
    if reading.has_spot and not (spec.x or spec.y) and is_matrix(table):
        return image_in(table, [sigma, spec.range, spec.exclude, spec.where, spec.group])
    check_polar(spec.polar, reading)
    others = [key for key in (*sigmas, spec.sigma_x, spec.group) if key and not _is_number(table, key)]
    if spec.group and not spec.x:
        taken = list(map(table.number, [*others, *_keys(table, spec.y)]))
        others += map(str, of_whole_groups(table, spec.group, taken))
    xs, ys, variables, responses = _roles(table, spec, others)
    sigma_x = float(key) if (key := spec.sigma_x) and _is_number(table, key) else key
    if (is_stated := key or covariance) and (ys[1:] or (covariance and (sigma or key))):
        raise InputError("--sigma-x and --covariance need one --y, and the matrix stands for both sigmas.")
    if len(sigmas) not in (0, 1, len(ys)):
        raise InputError(
            f"--sigma names {len(sigmas)} columns for {len(ys) or 1} of y. Give one, or one for each."
        )
    if len(ys) > 1 and spec.group and not (responses or reading.is_complex):
        raise InputError(
            "Several --y are groups already, one in each column. Leave --group out, or give one --y."
        )
    how: dict[str, Any] = {
        "ranges": spec.range or (),
        "excluded": spec.exclude or (),
        "where": spec.where or (),
    }
    how |= {"x": xs or None, "group": spec.group, "others": [*ys, *others]}
    keeps_gaps = bool(reading.irfs or (reading.drivers and reading.drivers.inputs)) or reading.is_complex
    how |= {"variables": variables_in(spec.model), "keeps_gaps": keeps_gaps}
    each = [sigmas[k % len(sigmas)] if sigmas else None for k in range(len(ys) or 1)]
    selections = [
        select(table, y=y, sigma=None if _is_number(table, own) else own, **how)
        for y, own in zip([*ys, None], each, strict=False)
    ]
    if reading.is_complex:
        selections = as_parts(table, selections[0], selections[1], spec.polar)
    parts = []
    for chosen, own in zip(selections, each, strict=True):
        read = partial(_checked, chosen, spec.model, variables or list(chosen.x))
        stated = float(own) if own and _is_number(table, own) else None
        parts.append(
            with_stated(table, chosen, sigma_x, covariance, stated, read) if is_stated else read(stated)
        )
    if reading.is_complex:
        return _joined(as_complex(*parts), table, ys, parts)
    if responses:
        return _joined(as_responses(dict(zip(responses, parts, strict=True))), table, ys, parts)
    if len(ys) > 1:
        labels = [label_of(table.keys()[table.number(key) - 1]) for key in ys]
        return _joined(as_groups(dict(zip(labels, parts, strict=True))), table, ys, parts)
    return parts[0]


def _roles(table: Table, spec: Specification, others: list[str]) -> Roles:
    xs, ys, reading = _keys(table, spec.x), _keys(table, spec.y), reading_for(spec.model)[1]
    if is_system(spec.model):
        return for_equations(table, spec.model, xs, ys, others)
    ys = list(map(str, y_named(table, sides_of(spec.model).response, ys)))
    if reading.is_complex:
        xs, ys = complex_columns(table, xs, ys, others)
    if reading.has_spot and not xs:
        xs = [str(n) for n in table.with_values if n not in map(table.number, ys)][:2]
    return with_variables(table, spec.model, xs, ys, others) if reading.irfs else Roles(xs, ys)


def _keys(table: Table, given: Sequence[str] | None) -> list[str]:
    """Repeated, or separated by commas."""
    keys = (key for text in given or () for key in ([text] if table.named(text) else text.split(",")))
    return [key.strip() for key in keys]


def _is_number(table: Table, key: str | None) -> bool:
    return bool(key and _DECIMAL.fullmatch(key) and not table.named(key))


def label_of(header: str) -> str:
    """A label holds no square brackets, but a header may have its unit in them."""
    return header.replace("[", "(").replace("]", ")").strip()


def _checked(chosen: Selection, model: str, names: Sequence[str], sigma: float | None) -> Dataset:
    data = check_points(
        {name: chosen.measured(role) for name, role in zip(names, chosen.x, strict=True)},
        chosen.measured("y"),
        chosen.measured("sigma") if sigma is None else sigma,
        reading_for(model, chosen.windows)[1]._replace(names=tuple(names)),
        None if chosen.group is None else numbered(chosen.group, np.empty(len(chosen.y))),
    )
    data.x_label = ", ".join(chosen.x_label.split(", ")[: len(data.own_variables) - len(names) or None])
    data.y_label = chosen.y_label
    data.dropped += chosen.dropped
    read, *notes = chosen.notes
    for name, role in zip(names, chosen.x, strict=True):
        read = read.replace(f" {role} is ", f" {name} is ", 1)
    data.notes = (read, *notes, *data.notes)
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
