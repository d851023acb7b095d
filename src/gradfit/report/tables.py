"""What a report says, as plain strings. The terminal, the page and the notebook only lay it out."""

import math
from collections.abc import Iterator, Mapping
from heapq import nlargest
from typing import NamedTuple

import numpy as np

from gradfit.inference.estimate import Estimate
from gradfit.inference.fit import Fit
from gradfit.models.grouped import MANY_GROUPS
from gradfit.models.left_side import with_left_side
from gradfit.report.extras import Extras, Intervals
from gradfit.report.record import PEAK_VALUES, by_response
from gradfit.report.rounding import rounded, significant, span, with_margin

MOST_PEAKS_IN_FULL = 10  # Of more peaks, the parameters do not repeat what the table of peaks shows.
MOST_RIVALS, MOST_COEFFICIENTS = 10, 12
STRONG_CORRELATION, MOST_CORRELATIONS = 0.9, 5


class Table(NamedTuple):
    title: str
    header: tuple[str, ...]  # Empty for a list of names and values.
    rows: list[tuple[str, ...]]
    numeric: tuple[bool, ...]  # For each column.


class Summary(NamedTuple):
    model: str
    status: str
    warnings: list[str]
    tables: list[Table]
    notes: list[str]


def summarise(fit: Fit, extras: Extras) -> Summary:
    left_out = _repeated(fit) if len(fit.peaks) > MOST_PEAKS_IN_FULL and not extras.intervals else set()
    knots = _knots(fit) if not extras.intervals else set()
    hidden = left_out | knots
    parameters = {name: estimate for name, estimate in fit.params.items() if name not in hidden}
    repeated = left_out | {f"area{peak.number}" for peak in fit.curve.model.peaks}
    derived = {name: estimate for name, estimate in fit.derived.items() if name not in repeated}
    tables = [
        _peaks(fit),
        _estimates("Parameters", parameters, _remarks(fit), extras.intervals),
        _estimates("Derived values", derived | dict(extras.derived), {}, {}),
        Table("Quality of fit", (), list(_quality(fit, extras)), (False, True)),
        _correlations(fit, knots),
        _ranking(fit),
    ]
    notes = list(fit.notes)
    if left_out:
        notes.append("The peaks' standard errors and derived widths are in the JSON and the data frame.")
    if knots:
        notes.append(f"The spline's {len(knots)} coefficients are in the JSON and the data frame.")
    return Summary(fit.model, _status(fit), list(fit.warnings), [t for t in tables if t.rows], notes)


def all_parameters(fit: Fit) -> Table:
    return _estimates("Parameters", fit.params, _remarks(fit), {})


def _status(fit: Fit) -> str:
    solver, loss = fit.solution.solver, fit.solution.problem.loss.name
    outcome = "Converged" if fit.converged else "DID NOT CONVERGE"
    method = f" with the {loss} loss" * (loss != "squares")
    if solver != "lm":
        method += f" after {len(fit.history):,} epoch{'s' * (len(fit.history) != 1)} of {solver}"
    held_out = f", with {fit.n_test:,} more held out" if fit.n_test else ""
    groups = f" in {len(fit.data.groups):,} group{'s' * (len(fit.data.groups) > 1)}" * bool(fit.data.groups)
    points = "real and imaginary parts" if fit.data.is_complex else f"point{'s' * (fit.n_train != 1)}"
    return f"{outcome}{method} on {fit.n_train:,} {points}{groups}{held_out}."


def _repeated(fit: Fit) -> set[str]:
    roles = ((peak, role) for peak in fit.curve.model.peaks for role in (*PEAK_VALUES, *peak.derived))
    return {role + peak.number for peak, role in roles}


def _knots(fit: Fit) -> set[str]:
    """The coefficients of a long spline, which say nothing one by one."""
    splines = (part for part in fit.curve.model.components if part.kind == "spline")
    return {name for part in splines if len(part.names) > MOST_COEFFICIENTS for name in part.names.values()}


def _error(estimate: Estimate) -> float:
    """What to round to: the standard error, unless the interval is narrower."""
    (low, high), value = estimate.interval, estimate.value
    if estimate.stderr == math.inf:  # An interval that reaches this far says nothing of its digits.
        return (high - low) / 2 if 0 < high - low < abs(value) else math.inf
    return min((error for error in (estimate.stderr, (high - low) / 2) if error > 0), default=0.0)


def _peaks(fit: Fit) -> Table:
    mixed = len({peak.shape for peak in fit.peaks}) > 1
    parts = {fit.params[part.names["center"]].value: part for part in fit.curve.model.peaks}
    rows = []
    for place, peak in enumerate(fit.peaks, 1):
        # The number that its parameters carry, which differs from its place only if the user's names do.
        number = parts[peak.center.value].number if len(parts) == len(fit.peaks) else ""
        estimates = (getattr(peak, name) for name in PEAK_VALUES)
        cells = (with_margin(e.value, e.interval) for e in estimates)
        rows.append((f"{number or place}{f' {peak.shape}' * mixed}", *cells))
    return Table("Peaks, with 95 % intervals", ("peak", *PEAK_VALUES), rows, (False, *[True] * 4))


def _remarks(fit: Fit) -> dict[str, str]:
    layout, (lows, highs) = fit.curve.layout, fit.solution.problem.bounds
    remarks = {name: "not determined" for name, e in fit.params.items() if not math.isfinite(e.stderr)}
    for name, value, low, high in zip(layout.free, fit.solution.theta, lows, highs, strict=True):
        if value in (low, high):
            remarks[name] = f"on its {'lower' if value == low else 'upper'} bound"
    remarks |= dict.fromkeys(fit.held_by_search, "at the search's limit")
    heights = layout.model.areas
    tied = {heights.get(n, n): f"{n} = {t}" if n in heights else f"= {t}" for n, t in layout.ties.items()}
    return remarks | dict.fromkeys(layout.fixed, "fixed") | tied


def _estimates(
    title: str, estimates: Mapping[str, Estimate], remarks: Mapping[str, str], others: Mapping[str, Intervals]
) -> Table:
    rows = []
    for name, estimate in estimates.items():
        error, remark = _error(estimate), remarks.get(name, "")
        spans = (span(found[name], error) if name in found else "" for found in others.values())
        stderr = rounded(estimate.stderr, estimate.stderr) if math.isfinite(estimate.stderr) else "none"
        errors = (span(estimate.interval, error), *spans, stderr)
        shown = ("",) * len(errors) if remark == "fixed" else errors
        rows.append((name, rounded(estimate.value, error), *shown, remark))
    header = ("name", "value", "95 % interval", *(f"by {method}" for method in others), "std. error", "")
    return Table(title, header, rows, (False, *[True] * (len(header) - 2), False))


def _quality(fit: Fit, extras: Extras) -> Iterator[tuple[str, str]]:
    errors = {
        "RMSE": fit.rmse,
        "test RMSE": fit.test_rmse,
        f"{extras.folds}-fold cross-validation RMSE": extras.validation_rmse,
        "RSS" if fit.reduced_chi2 is None else "chi²": fit.rss,
        "reduced chi²": fit.reduced_chi2,
    }
    if len(fit.data.responses) > 1:  # They may have different units, so no sum over them means anything.
        errors = {name: value for name, value in errors.items() if "chi" in name and fit.reduced_chi2}
        errors |= {
            f"{kind} of {name}": v for kind, own in by_response(fit).items() for name, v in own.items()
        }
    yield from ((name, significant(value)) for name, value in errors.items() if value is not None)
    problem = fit.solution.problem
    if has_deviance := problem.loss.models_variance and problem.noise_is_known:
        yield "deviance", significant(fit.solution.cost - problem.block_cost(fit.solution.theta))
    if has_deviance or fit.reduced_chi2 is not None:
        yield "degrees of freedom", f"{fit.uncertainty.dof:,}"
    if math.isfinite(fit.r_squared) and len(fit.data.responses) < 2:
        yield "R²", rounded(fit.r_squared, max(min(1 - fit.r_squared, 0.001), -fit.r_squared / 10, 1e-7))
    yield from (
        (n, f"{value:.1f}") for n, value in [("AIC", fit.aic), ("BIC", fit.bic)] if math.isfinite(value)
    )
    if (outliers := fit.outliers) is not None:
        yield "outliers", f"{np.count_nonzero(outliers):,}"


def _correlations(fit: Fit, knots: set[str]) -> Table:
    if len(fit.data.groups) > MANY_GROUPS:  # The matrix would take longer than all the rest.
        return Table("", (), [], ())
    names, free, matrix = list(fit.params), set(fit.curve.free), fit.correlation
    pairs = (
        (i, k)
        for i, k in zip(*(np.abs(matrix) >= STRONG_CORRELATION).nonzero(), strict=True)
        if i < k and (both := {names[i], names[k]}) <= free and not both <= knots
    )
    strongest = nlargest(MOST_CORRELATIONS, pairs, key=lambda pair: abs(matrix[pair]))
    rows: list[tuple[str, ...]] = [(f"{names[i]}, {names[k]}", f"{matrix[i, k]:+.4f}") for i, k in strongest]
    return Table("Strongest correlations", (), rows, (False, True))


def _ranking(fit: Fit) -> Table:
    rows: list[tuple[str, ...]] = [
        (
            f"{rival.behind:.1f}" if abs(rival.behind) < 1e5 else significant(rival.behind, 2),
            with_left_side(fit.data.left_side, rival.model),
        )
        for rival in fit.ranking
        if rival.model != fit.curve.model.text
    ]
    if len(rows) > MOST_RIVALS + 1:
        rows[MOST_RIVALS:] = [("", f"… and {len(rows) - MOST_RIVALS} more, which the JSON lists")]
    title = "Models compared (behind by over 10 is far; any can be given as the model)"
    return Table(title, ("behind", "model"), [("chosen", fit.model), *rows] if rows else [], (True, False))
