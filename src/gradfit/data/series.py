"""Groups and responses: several curves as one long table, whose last variables number them."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

from gradfit.data.columns import mask_of, named_columns
from gradfit.data.complex import is_complex, joined, split
from gradfit.data.experiments import RUN
from gradfit.data.intake import Reading
from gradfit.data.labels import paired
from gradfit.data.points import GROUP, LABELS, PARTS, RESPONSE, Dataset, Groups, Points, check_points, new_x
from gradfit.errors import InputError, unknown

Checked = TypeVar("Checked")
_MISSING = ("", "nan", "NaT", "<NA>")  # As NumPy and pandas spell it.
_NUMBER = re.compile(r"((?:^-)?\d+(?:\.\d+)?)")


def check_series(x: Any, y: Any, sigma: Any, reading: Reading, group: Any) -> Dataset:
    """`check_points`, for data that may have groups, and named columns of y."""

    def check(y: Any, sigma: Any) -> Dataset:
        return check_points(x, y, sigma, reading, None if group is None else numbered(group, y))

    if is_complex(y):
        if reading.left_side or reading.has_equations:
            raise InputError("y is complex, so the model must be one formula, with no left side.")
        return as_complex(*map(check, split(y), split(sigma)))
    if (columns := named_columns(y)) is None:
        return check(y, sigma)
    if len(columns) != 1 and not reading.has_equations:
        raise InputError(
            f"y has the columns {', '.join(columns):.200}, but the model explains only one. Write an "
            "equation for each, as in 'A = a*x; B = b*x'. For one model on many curves, use fit_many."
        )
    responses = for_each_response(columns, sigma, check)
    for name, data in responses.items():
        data.y_label = name
    return as_responses(responses) if reading.has_equations else next(iter(responses.values()))


def numbered(group: Any, y: Any) -> Groups:
    """The labels as text, in their natural order, so that the order of the rows changes nothing."""
    texts, codes = _factorised(paired(group, y, ("group", "y")))
    if (codes := codes.ravel()).size != np.size(y):
        raise InputError(f"group has {codes.size:,} labels for {np.size(y):,} points. Give one for each.")
    labels, places = _ordered(tuple(texts))
    return Groups(labels, places[codes])


@lru_cache(maxsize=4)  # Plate after plate has the same labels.
def _ordered(texts: tuple[str, ...]) -> tuple[tuple[str, ...], np.ndarray]:
    labels = sorted(set(texts) - {""}, key=_natural)
    for label in labels:
        if "[" in label or "]" in label:
            raise InputError(
                f"The group {label!r:.60} has a square bracket, which a name such as vmax[treated] "
                "cannot hold. Rename it."
            )
    place = {label: k for k, label in enumerate(labels)}
    return tuple(labels), np.array([place.get(text, np.nan) for text in texts], float)


def _factorised(group: Any) -> tuple[list[str], np.ndarray]:
    """The distinct labels as text, which is empty for a missing one, and each row's index into them."""
    cells = np.array(group, object) if type(group) in (list, tuple) else np.asarray(group)
    if (mask := mask_of(group)) is not None:
        cells = np.where(mask, np.array(None), cells)
    if cells.dtype.kind in "fiubM":
        levels, codes = np.unique(cells, return_inverse=True)
        spelled = np.datetime_as_string(levels, "auto") if cells.dtype.kind == "M" else levels
        return list(map(_text, spelled)), codes.reshape(cells.shape)
    flat, found = cells.ravel(), dict[str, int]()
    # A group's rows usually follow each other, and each run of them needs only one look.
    is_first = np.append(True, flat[1:] != flat[:-1]) if flat.size and flat.dtype.kind == "U" else None
    firsts = (flat if is_first is None else flat[is_first]).tolist()
    codes = np.array([found.setdefault(c if type(c) is str else _text(c), len(found)) for c in firsts], int)
    codes = codes if is_first is None else codes[is_first.cumsum() - 1]
    return [text.strip() for text in found], codes.reshape(cells.shape)


def _text(label: Any) -> str:
    """A column of whole numbers turns into floats as soon as it has a gap, so 1.0 is called 1."""
    text = label.decode(errors="replace") if isinstance(label, bytes) else str(label)
    if label is None or text in _MISSING:
        return ""
    return text.removesuffix(".0") if isinstance(label, float | np.floating) else text


def _natural(label: str) -> tuple[list[Any], str]:
    """So that A2 comes before A10."""
    parts = _NUMBER.split(label.casefold())
    return [float(part) if k % 2 else part for k, part in enumerate(parts)], label


def for_each_response(
    columns: Mapping[str, Any], sigma: Any, check: Callable[[Any, Any], Checked]
) -> dict[str, Checked]:
    """`check` takes one column of y and its sigma. `sigma` is one for all, or a mapping like y."""
    sigmas = named_columns(sigma)
    if not columns:
        raise InputError("y has no columns. Give at least one.")
    if sigmas is not None and sigmas.keys() != columns.keys() and not len(sigmas) == len(columns) == 1:
        raise InputError(
            f"sigma has the columns {', '.join(sigmas)}, but y has {', '.join(columns)}. Give one for each."
        )
    found = {}
    for name, values in columns.items():
        try:
            own = sigma if sigmas is None else sigmas.get(name, next(iter(sigmas.values())))
            found[name] = check(values, own)
        except InputError as error:
            raise InputError(f"For the response {name}: {error}") from None
    return found


def as_responses(columns: Mapping[str, Dataset]) -> Dataset:
    """Each has lost only the rows in which it has a gap itself."""
    first, *others = columns.values()
    data = _stacked(columns, RESPONSE) if others else first
    data.responses = {name: part.unit_label("y") for name, part in columns.items()}
    return data


def as_complex(real: Dataset, imaginary: Dataset) -> Dataset:
    """The two have the same rows."""
    label = real.unit_label("y")
    both = _stacked(dict(zip(PARTS, (real, imaginary), strict=True)), RESPONSE)
    labels = dict(zip(PARTS, (f"Re {label}", f"Im {label}"), strict=True))
    return replace(both, responses=labels, y_label=real.y_label, dropped=real.dropped, notes=real.notes)


def as_groups(columns: Mapping[str, Dataset]) -> Dataset:
    """Of a wide table, whose headers are the labels."""
    labels = numbered(list(columns), list(columns)).labels
    return replace(_stacked({label: columns[label] for label in labels}, GROUP), groups=labels, y_label="y")


def _stacked(columns: Mapping[str, Dataset], variable: str) -> Dataset:
    """One after the other, numbered by a new variable."""
    first, *_ = parts = list(columns.values())
    place = len(first.variables) - bool(first.groups)

    def one(each: list[Points | None]) -> Points | None:
        if not (own := {k: points for k, points in enumerate(each) if points is not None}):
            return None
        whole, labels = (
            Points.joined(list(own.values())),
            np.array(list(own)).repeat([*map(len, own.values())]),
        )
        whole.x = np.concatenate([whole.x[:place], [labels], whole.x[place:]])
        return whole

    points = one([part.points for part in parts])
    assert points
    notes = (
        note if all(note in part.notes for part in parts) else f"{name}: {note}"
        for name, own in columns.items()
        for note in own.notes
    )
    return replace(
        first,
        points=points,
        variables=(*first.variables[:place], variable, *first.variables[place:]),
        y_label=", ".join(columns),
        clocks={name: clock for name, clock in first.clocks.items() if name in first.variables},
        dropped=sum(part.dropped for part in parts),
        notes=tuple(dict.fromkeys(notes)),
        left_out=one([part.left_out for part in parts]),
        source=None,
    )


def for_each_curve(data: Dataset, compute: Callable[[Any], Any], x: Any, group: Any) -> Any:
    """`compute` at new x: by group unless `group` says which, and then by response.

    It gets x with the variables that number the curves.
    """
    if group is not None and not data.groups:
        raise InputError("This fit has no groups. Leave group out.")
    for name in (name for name in named_columns(x) or () if name in data.inputs.names):
        data.inputs.check_same(name, *new_x(x, (data.variables[0], name), data.clocks)[0])
    if not (data.groups or data.responses) or any(name in LABELS for name in named_columns(x) or ()):
        return compute(x)
    rows, shape = new_x(x, data.own_variables, data.clocks)
    columns = dict(zip(data.own_variables, rows.reshape(len(rows), *shape), strict=True))

    def by_response(codes: Any) -> Any:
        labelled = columns | {RUN: codes, GROUP: codes}
        found = [compute(labelled | {RESPONSE: k}) for k in range(len(data.responses) or 1)]
        if data.is_complex:
            return joined(*found)
        return dict(zip(data.responses, found, strict=True)) if data.responses else found[0]

    if group is None and data.groups:
        return {label: by_response(k) for k, label in enumerate(data.groups)}
    return by_response(0 if group is None else group_numbers(data, group, shape))


def group_numbers(data: Dataset, group: Any, shape: tuple[int, ...] = ()) -> np.ndarray:
    """Of one of the fit's labels, or of an array of them with this shape."""
    texts, codes = _factorised(group)
    if codes.ndim and shape and codes.shape != shape:
        raise InputError(f"group has shape {codes.shape} but x has {shape}. Give one label, or one for each.")
    place = {label: k for k, label in enumerate(data.groups)}
    for text in texts:
        if text not in place:
            raise unknown("group", text, data.groups)
    return np.array([place[text] for text in texts], int)[codes]
