"""The command and the Python that give the result of a specification."""

import shlex
from collections.abc import Iterator
from typing import Any

import numpy as np

from gradfit.cli.dataset import label_of
from gradfit.cli.page.picture import ROLES, x_columns, y_columns
from gradfit.cli.specification import Specification
from gradfit.data.points import Dataset
from gradfit.data.units import Quantity, conversion
from gradfit.io import Table
from gradfit.io.filters import matching, windows_of
from gradfit.io.selection import role_values

LOADING = "import gradfit\n\nresult = gradfit.load({!r})\nprint(result)\n"


def command_for(command: str, name: str, *arguments: str) -> str:
    """Primes are easier to read within double quotes, where nothing else in the word is special there."""
    words = ["gradfit", command, "./" * name.startswith("-") + name, *arguments]
    return " ".join(f'"{w}"' if "'" in w and not set(w) & set('"$`\\!') else shlex.quote(w) for w in words)


def _filters(spec: Specification, table: Table, data: Dataset) -> Iterator[str]:
    """The rows that the command keeps. `fit` would drop incomplete ones too, but count dates from them."""
    for number, rows in (matching(table, condition) for condition in spec.where or ()):
        key, value = table.keys()[number - 1], table[number][rows][0]
        if np.array_equal(table[number] == value, rows):
            yield f"(table[{key!r}] == {float(value) if isinstance(value, float) else value!r})"
        else:  # Labels such as 7 and 007.
            yield f"np.isin(range(len(table)), {np.flatnonzero(rows).tolist()})"
    if data.dropped and len(data.responses) < 2 and any(clock.origin for clock in data.clocks.values()):
        yield f"~np.isnan(table[{data.columns['y']}])"


def _arrays(spec: Specification, table: Table, data: Dataset, rows: str) -> Iterator[str]:
    """x, y and the keywords that take a column."""
    keys, ys = table.keys(), y_columns(spec, table, data)
    is_wide = len(ys) > 1 and not data.responses  # Its columns are groups, one after the other.

    def column(number: int | None, copies: int = len(ys) if is_wide else 1) -> str:
        text = f"table[{keys[number - 1]!r}]{rows}" if number else f"np.arange(len(table)){rows}"
        return f"np.tile({text}, {copies})" if copies > 1 else text

    def mapping(columns: dict[str, int | None]) -> str:
        return f"{{{', '.join(f'{name!r}: {column(number)}' for name, number in columns.items())}}}"

    yield column(xs["x"]) if list(xs := x_columns(data)) == ["x"] else mapping(xs)
    if data.is_complex:
        yield " + 1j * ".join(map(column, ys))
    elif is_wide:
        yield f"np.concatenate([{', '.join(column(number, 1) for number in ys)}])"
    else:
        yield mapping(dict(zip(data.responses, ys, strict=True))) if data.responses else column(ys[0])
    yield repr(spec.model)
    if is_wide:
        yield f"group=np.repeat({[label_of(keys[number - 1]) for number in ys]}, len({column(ys[0], 1)}))"
    for role in ROLES[1:]:
        if not (number := data.columns.get(role)):
            yield from [f"{role}={stated}" for stated in [getattr(spec, role, None)] if stated]
        elif role.startswith("sigma"):
            unit = table.unit(of) if (of := ys[0] if role == "sigma" else next(iter(xs.values()))) else ""
            factor, _ = conversion(Quantity(table[number], table.unit(number)), unit, role, True)
            yield f"{role}={column(number)}{f' * {factor!r}' * (factor != 1)}"
        elif role == "group" and table.columns[number - 1].written is not None:  # Labels such as 007.
            yield f"group=table.columns[{number - 1}].texts(){rows}"
        else:
            yield f"{role}={column(number)}"


def python_for(spec: Specification, name: str, table: Table, data: Dataset) -> str:
    reading = vars(spec.reading()) | {"missing": spec.missing or None}
    options = "".join(f", {key}={value!r}" for key, value in reading.items() if value is not None)
    lines = [f"table = gradfit.read({name!r}{options})"]
    for number, rows in spec.omitted(table).items():
        lines.append(f"table[{table.keys()[number - 1]!r}][{sorted(rows)}] = np.nan  # Left out.")
    if filters := " & ".join(_filters(spec, table, data)):
        lines.append(f"rows = {filters}")
    x, known = role_values(table, "x", data.columns[data.variables[0]], True), spec.constraints()
    windows = windows_of(x, spec.range or (), spec.exclude or ()) or ()
    keywords: dict[str, Any] = dict(zip(("range", "exclude"), map(list, windows), strict=False))
    keywords |= {
        key: value for key, value in spec.given().items() if key in ("loss", "relative_sigma", "solver")
    }
    bounds = {n: tuple(end if np.isfinite(end) else None for end in ends) for n, ends in known.bounds.items()}
    keywords |= vars(known) | {"bounds": bounds, "share": list(known.share)}
    arguments = [*_arrays(spec, table, data, "[rows]" * bool(filters))]
    arguments += [f"{key}={value!r}" for key, value in keywords.items() if value]
    text = "\n".join([*lines, "result = gradfit.fit(", *(f"    {own}," for own in arguments), ")"])
    return "import numpy as np\n\n" * ("np." in text) + f"import gradfit\n\n{text}\nprint(result)\n"
