"""What assays add to a report: each is a table for the text and the page, and an entry of the JSON."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gradfit.assays.levels import back_calculated, effective_dose, limits
from gradfit.assays.significance import Significance, lack_of_fit
from gradfit.assays.standard_curve import StandardCurve
from gradfit.inference.fit import Fit
from gradfit.problem.blocks.priors import Priors
from gradfit.report.extras import Extras, Section
from gradfit.report.rounding import significant
from gradfit.report.tables import Table


def with_assays(fit: Fit, extras: Extras, ec: float | Iterable[float], calibration: bool) -> Extras:
    percents = np.ravel(np.array(ec, object)).tolist()
    labels = (fit.data.groups or [""]) if percents or calibration else []
    curves = {label: StandardCurve(fit, label or None) for label in labels}
    doses = {
        f"ec{str(percent).removesuffix('.0')}{label and f'[{label}]'}": effective_dose(curve, percent)
        for percent in percents
        for label, curve in curves.items()
    }
    doses, sections = {name: dose for name, dose in doses.items() if name not in fit.params}, []
    if calibration:
        found = {label: {"group": label} if label else {} for label in curves}
        rows = [found[label] | limits(curve)._asdict() for label, curve in curves.items()]
        sections.append(of_rows("limits", "Limits of the assay, in x", rows))
        rows = [
            found[label] | own._asdict() for label, curve in curves.items() for own in back_calculated(curve)
        ]
        sections.append(of_rows("standards", "Back-calculated standards (recovery and cv in %)", rows))
    return replace(extras, derived={**extras.derived, **doses}, sections=(*extras.sections, *sections))


def with_section(result: Any, section: Section) -> Any:
    extras = replace(result._extras, sections=(section, *result._extras.sections))
    return replace(result, _extras=extras, rank=result.ranking.copy, given_uncertainty=result.uncertainty)


def of_differences(tests: dict[str, Significance]) -> Section:
    rows: list[Any] = [
        (name, "yes" if t.p_value < 0.05 else "not shown", str(t)) for name, t in tests.items()
    ]
    header = "name", "at 5 %", "one value for each group against one for all"
    return Section("differs", plain(tests), Table("Differs between the groups?", header, rows, (False,) * 3))


def of_rows(key: str, title: str, rows: list[dict[str, Any]]) -> Section:
    def cell(value: Any) -> str:
        return ("" if math.isnan(value) else significant(value)) if isinstance(value, float) else str(value)

    cells = [tuple(map(cell, row.values())) for row in rows]
    numeric = tuple(not isinstance(value, str) for value in rows[0].values())
    return Section(key, plain(rows), Table(title, tuple(rows[0]), cells, numeric))


def plain(value: Any) -> Any:
    """As strict JSON, which has no infinity and no NaN."""
    if isinstance(value, dict) or hasattr(value, "_asdict"):
        return {key: plain(item) for key, item in getattr(value, "_asdict", lambda: value)().items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def sections_of(fit: Fit, extras: Extras) -> Iterator[Section]:
    test = lack_of_fit(fit)
    title = "Lack of fit (a small p says that the points miss the curve by more than their noise)"
    yield Section("lack_of_fit", plain(test), Table(title, (), [(str(test),)] if test else [], (False,)))
    priors = [block for block in fit.solution.problem.blocks if isinstance(block, Priors)]
    moves = {
        name: move for block in priors for name, move in block.moves(fit.curve, fit.solution.theta).items()
    }
    yield Section("priors", plain(moves), Table("", (), [], ()))  # The text has them in its notes.
    yield from extras.sections
