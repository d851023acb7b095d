"""A batch of curves that each have several responses. A curve's row holds one response after the other."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gradfit.batch.curves import Curves, tables_of
from gradfit.batch.fits import Fits
from gradfit.batch.job import Job
from gradfit.data.columns import named_columns
from gradfit.data.intake import Reading
from gradfit.data.points import RESPONSE
from gradfit.data.series import for_each_response
from gradfit.errors import InputError
from gradfit.models.system import system_model
from gradfit.progress import progress
from gradfit.solvers.levels import OWN_LEVELS, level_weights, with_levels
from gradfit.solvers.local import solve


@np.errstate(all="ignore")
def fit_responses(job: Job, reading: Reading, x: Any, y: Mapping[str, Any], sigma: Any) -> Fits:
    def checked(y: Any, sigma: Any) -> Curves:
        columns = tables_of(x, y, sigma, reading, job.spec.model)
        curves = Curves(columns.x, columns.y, columns.sigma, tuple(columns.x))
        curves.clocks = {name: clock for name, clock in columns.clocks.items() if name in curves.x}
        return curves

    first, *others = parts = list(for_each_response(named_columns(y) or {}, sigma, checked).values())
    if any(part.shape != first.shape for part in parts):
        raise InputError(
            f"The responses have {' and '.join(str(part.shape) for part in parts)} curves. Match them."
        )
    responses = np.repeat(range(len(parts)), [part.n for part in parts])
    variables = {name: side_by_side([part.x[name] for part in parts], first) for name in first.x}
    variables |= {RESPONSE: responses} if others else {}
    joined = side_by_side([part.y for part in parts], first)
    job = replace(job, settled=system_model(str(job.spec.model), tuple(variables), tuple(y)))

    def run(job: Job, sigma: Any) -> tuple[Fits, Curves, Any]:
        curves, problem, notes = job.prepare(variables, joined, sigma)
        curves.clocks = first.clocks
        return job.fit(curves, problem, notes), curves, problem

    if sigma is not None or not others or job.spec.loss.models_variance:
        return run(job, None if sigma is None else side_by_side([part.sigma for part in parts], first))[0]
    if job.share:
        raise InputError(
            "With share, each response needs its sigma. Or use fit with group, which finds them."
        )
    job = replace(job, spec=job.spec._replace(loss=replace(job.spec.loss, relative_sigma=True)))
    spreads = np.stack([np.ma.masked_invalid(part.y[:]).std(axis=-1).filled(0) for part in parts], axis=-1)
    levels = np.where(spreads > 0, spreads, 1.0).reshape(-1, len(parts))
    rough, curves, problem = run(job, levels[:, responses].reshape(joined.shape))

    # Each curve's levels are found as one fit finds them.
    starts = {name: rough.values[name].flatten() for name in problem.curve.free}
    with progress("Weighing the responses", curves.size) as report:
        for row in np.flatnonzero(np.isfinite(rough.rss)).tolist():
            one = problem.on(curves.stack(slice(row, row + 1))).row(0)
            found, _ = with_levels(solve(one, one.curve.from_user({k: v[row] for k, v in starts.items()})))
            levels[row] = 1 / level_weights(found.problem.points, one.curve.model.variables, len(parts))
            for name, value in zip(starts, one.curve.to_user(found.theta), strict=True):
                starts[name][row] = value
            report(row)
    again = {("start", name): values.reshape(curves.shape) for name, values in starts.items()}
    fits = run(
        replace(job, per_curve={**job.per_curve, **again}), levels[:, responses].reshape(joined.shape)
    )[0]
    return replace(fits, notes=(*rough.notes, OWN_LEVELS))


def side_by_side(tables: list[Any], curves: Curves) -> np.ndarray:
    """Along the points. It has one row for all curves where they all do."""
    leading = () if all(table.ndim == 1 for table in tables) else curves.shape
    return np.concatenate([np.broadcast_to(t[:], (*leading, t.shape[-1])) for t in tables], axis=-1)
