"""`gradfit compare`, and the options of `gradfit fit` that serve assays."""

from __future__ import annotations

import json as json_module
import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gradfit.cli import options
from gradfit.cli.options import DATA, Texts, option
from gradfit.cli.outputs import emit
from gradfit.errors import InputError, unknown

if TYPE_CHECKING:
    from gradfit.data.points import Dataset
    from gradfit.io import Table
    from gradfit.problem.spec import FitSpec
    from gradfit.result import Result

ASSAYS = "Assays"

Trials = Annotated[str | None, option("--trials", "COL", DATA, "For the binomial loss: how many were tried.")]
Differs = Annotated[Texts, option("--differs", "NAME", ASSAYS, "Test whether it differs between the groups.")]
Levels = Annotated[Texts, option("--ec", "PERCENT", ASSAYS, "Add effective doses, such as 10,90.")]
Calibration = Annotated[
    bool, option("--calibration", None, ASSAYS, "Add detection limits and back-calculated standards.")
]
Saved = Annotated[list[Path], typer.Argument(metavar="FIT...", help="Saved fits, the simpler first.")]


def compare(saved: Saved, json: options.Json = False) -> None:
    """Compare saved fits of the same data, by F tests or likelihood ratios and by AICc."""
    from gradfit.assays import comparison
    from gradfit.assays.sections import plain
    from gradfit.result import load

    found = comparison.compare(*map(load, saved))
    emit(json_module.dumps(plain(vars(found)), indent=2) if json else str(found))


def with_trials(
    table: Table, loss: str, sigma: str | None, trials: str | None, read: Callable[[str | None], Dataset]
) -> Dataset:
    """`read` takes the key of sigma, or of the trials. A number past the last column is a count."""
    from gradfit.problem.likelihoods import loss_named
    from gradfit.problem.likelihoods.intake import read_for

    if (likelihood := loss_named(loss)).takes_trials:
        trials = trials or ("trials" if table.named("trials") else "1.0")
        trials += ".0" * (trials.isdecimal() and int(trials) > len(table.columns))
    data = read_for(likelihood, sigma, trials, read)
    columns = {"trials" if trials and role == "sigma" else role: n for role, n in data.columns.items()}
    if (y := columns.get("y")) and (n := columns.get("trials")):
        _check_successes(table, y, n, data)
    return replace(data, notes=tuple(naming(note, trials) for note in data.notes), columns=columns)


def _check_successes(table: Table, y: int, trials: int, data: Dataset) -> None:
    """The fit would refuse them too, but does not know their lines."""
    is_over = data.points.weigh(data.points.y).round(6) > 1
    for successes in data.points.y[is_over][:1]:
        for row in ((table[y] == successes) & (table[y] > table[trials])).nonzero()[0][:1].tolist():
            raise table.error(
                f"{table.row_noun} {table.line(row)} has {successes:g} successes in {table[trials][row]:g} "
                "trials. Successes lie from 0 to the number of trials."
            )


def naming(note: str, trials: str | None) -> str:
    return note.replace(" sigma is ", " trials is ") if trials else note


def with_differences(result: Result, data: Dataset, spec: FitSpec, given: Texts) -> Result:
    """For each name: the fit in which the groups share it, against that in which they do not."""
    from statistics import median

    from gradfit.assays import comparison
    from gradfit.assays.sections import of_differences, with_section
    from gradfit.fitting import fit_dataset
    from gradfit.models.grouped import split_name

    if len(data.groups) < 2:
        raise InputError("--differs needs two or more groups. Name their column with --group.")
    values, tests = {name: result.params[name].value for name in result.curve.free}, {}
    known, shared = {split_name(n)[0]: None for n in result.params}, {n for n in values if "[" not in n}
    lost = {name for name in values if result.params[name].stderr == math.inf}  # They may have run far away.
    for name in options.names(given):
        if name not in known:
            raise unknown("parameter in --differs", name, known)
        own = {n: value for n, value in values.items() if split_name(n)[0] == name}
        if name not in shared and len(own) < len(data.groups):
            raise InputError(f"{name} is not fitted freely in each group, so --differs cannot test it.")
        # From this fit's values, lest like terms change places and the test be of another parameter.
        start = {n: values[n] for n in values.keys() - own.keys() - lost}
        start |= {name: median(sound)} if (sound := [own[n] for n in own.keys() - lost]) else {}
        toggled = replace(spec.constraints, share=tuple(sorted(shared ^ {name})), start=start)
        other = fit_dataset(data, spec._replace(model=result.curve.model.text, constraints=toggled))
        if (test := comparison.compare(result, other).tests[-1]) is None:
            raise InputError(f"The data do not determine {name}, so --differs cannot test it.")
        tests[name] = test
    return with_section(result, of_differences(tests))
