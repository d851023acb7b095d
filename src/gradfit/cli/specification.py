"""A fit of a file, in the words of the command's options. `gradfit fit` and the page both go through it."""

from __future__ import annotations

import re
from copy import copy
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from gradfit.cli import assays, options
from gradfit.cli.options import Texts
from gradfit.errors import InputError

if TYPE_CHECKING:
    from gradfit.data.points import Dataset
    from gradfit.io import Table
    from gradfit.io.options import Options
    from gradfit.models.constraints import Constraints
    from gradfit.problem.spec import FitSpec
    from gradfit.result import Result


@dataclass(frozen=True)
class Specification:
    """Each field is the option of that name."""

    model: str = "auto"
    sheet: str | None = None
    table: int | None = None
    decimal: str | None = None
    dayfirst: bool | None = None
    layout: str | None = None
    missing: Texts = None
    x: Texts = None
    y: Texts = None
    polar: str | None = None
    group: str | None = None
    sigma: str | None = None
    sigma_x: str | None = None
    trials: str | None = None
    relative_sigma: bool = False
    where: Texts = None
    range: Texts = None
    exclude: Texts = None
    omit: Texts = None
    loss: str = "squares"
    fix: Texts = None
    bound: Texts = None
    tie: Texts = None
    share: Texts = None
    prior: Texts = None
    solver: str = "lm"
    start: Texts = None

    @classmethod
    def among(cls, values: dict[str, Any]) -> Specification:
        return cls(**{field.name: values[field.name] for field in fields(cls)})

    def given(self) -> dict[str, Any]:
        """The options that differ from their defaults, as JSON."""
        values = ((field, getattr(self, field.name)) for field in fields(self))
        return {field.name: value for field, value in values if value not in (field.default, [])}

    def arguments(self) -> list[str]:
        words = []
        for name, value in self.given().items():
            flag = f"--{name.replace('_', '-')}"
            if isinstance(value, bool):
                words.append(flag if value else "--monthfirst")
            else:
                words += [w for own in (value if type(value) is list else [value]) for w in (flag, str(own))]
        return words

    def reading(self) -> Options:
        # The file of a spot is an image.
        layout = self.layout or ("columns" if "spot" in re.findall(r"[a-z]+", self.model) else None)
        return options.reading(self.sheet, self.decimal, self.dayfirst, self.table, layout, self.missing)

    def constraints(self) -> Constraints:
        return options.constraints(self.start, self.bound, self.fix, self.tie, self.prior, self.share)

    def omitted(self, table: Table) -> dict[int, set[int]]:
        """By the column's number, the rows that are left out, from 0."""
        found: dict[int, set[int]] = {}
        for key, _, rows in (text.rpartition("=") for text in self.omit or ()):
            runs = [re.fullmatch(r"\s*(\d{1,12})(?:-(\d{1,12}))?\s*", run) for run in rows.split(",")]
            ends = [(int(run[1]), int(run[2] or run[1])) for run in runs if run]
            if not key or len(ends) < len(runs) or not all(1 <= a <= b <= len(table) for a, b in ends):
                raise InputError(f"--omit takes a column and rows from 1 to {len(table)}, as in y=3,8-12.")
            found.setdefault(table.number(key), set()).update(*(range(a - 1, b) for a, b in ends))
        return found

    def blanked(self, table: Table) -> Table:
        """An omitted point is an empty cell, and so a gap in its own response alone."""
        omitted, table = self.omitted(table), copy(table)
        table.columns = list(table.columns)
        for number, rows in omitted.items():
            if (values := table[number].copy()).dtype.kind != "f":
                raise table.error(f"--omit needs a column of numbers, not {table.describe(number)}.")
            values[list(rows)] = float("nan")
            remark = f"has {len(rows):,} of its values left out by --omit"
            table.columns[number - 1] = replace(
                table.columns[number - 1], values=values, remark=remark, written=None
            )
        return table

    def dataset(self, table: Table, covariance: str | None = None) -> Dataset:
        """`covariance` is a path. It is no field, since the page must not name files of its own choosing."""
        from gradfit.cli.dataset import dataset

        read = partial(dataset, self.blanked(table), self, covariance)
        return assays.with_trials(table, self.loss, self.sigma, self.trials, read)

    def request(self, seed: int = 0, solver: Any = None, test: float = 0.0) -> FitSpec:
        from gradfit.problem.spec import FitSpec
        from gradfit.request import reading_for

        model, constraints = reading_for(self.model)[0], self.constraints()
        return FitSpec.checked(
            model, constraints, self.loss, self.relative_sigma, seed, solver or self.solver, test
        )

    def fit(self, data: Dataset, seed: int = 0, solver: Any = None, test: float = 0.0) -> Result:
        from gradfit.fitting import fit_dataset

        return fit_dataset(data, self.request(seed, solver, test))
