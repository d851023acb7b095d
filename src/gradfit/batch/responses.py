"""A batch of curves that each have several responses. A curve's row holds one response after the other."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gradfit.batch.curves import Curves, tables_of
from gradfit.batch.fits import Fits
from gradfit.batch.job import Job
from gradfit.data.columns import named_columns
from gradfit.data.intake import Columns, Reading
from gradfit.data.points import RESPONSE
from gradfit.data.series import for_each_response
from gradfit.errors import InputError
from gradfit.models.system import system_model
from gradfit.problem.stack import StackedProblem
from gradfit.progress import progress
from gradfit.solvers.levels import OWN_LEVELS, level_weights, with_levels
from gradfit.solvers.local import solve


class Joined:
    """The parts of each curve, side by side along its points."""

    def __init__(self, each: list[Columns]) -> None:
        first, *others = self.parts = [Curves(own.x, own.y, own.sigma, tuple(own.x)) for own in each]
        if any(part.shape != first.shape for part in others):
            shapes = " and ".join(str(part.shape) for part in self.parts)
            raise InputError(f"The responses have {shapes} curves. Match them.")
        self.read, self.responses = each[0], np.repeat(range(len(each)), [part.n for part in self.parts])
        self.x = {name: self._joined([part.x[name] for part in self.parts]) for name in first.x}
        self.x |= {RESPONSE: self.responses} if others else {}
        self.y = self._joined([part.y for part in self.parts])

    def _joined(self, tables: list[Any]) -> np.ndarray:
        """It has one row for all curves where they all do."""
        leading = () if all(table.ndim == 1 for table in tables) else self.parts[0].shape
        return np.concatenate([np.broadcast_to(t[:], (*leading, t.shape[-1])) for t in tables], axis=-1)

    def fit(self, job: Job, sigmas: list[Any], *notes: str) -> tuple[Fits, Curves, StackedProblem]:
        sigma = None if sigmas[0] is None else self._joined(sigmas)
        curves, problem, chosen = job.prepare(self.x, self.y, sigma)
        curves.clocks = {name: clock for name, clock in self.read.clocks.items() if name in curves.x}
        return job.fit(curves, problem, (*self.read.notes, *notes, *chosen)), curves, problem


@np.errstate(all="ignore")
def fit_responses(
    job: Job, reading: Reading, x: Any, y: Mapping[str, Any], sigma: Any
) -> tuple[Fits, Curves, StackedProblem]:
    read = partial(tables_of, x, reading=reading, model=job.spec.model)
    rows = Joined(list(for_each_response(named_columns(y) or {}, sigma, read).values()))
    parts, responses = rows.parts, rows.responses
    job = replace(job, settled=system_model(str(job.spec.model), tuple(rows.x), tuple(y)))
    if sigma is not None or len(parts) == 1 or job.spec.loss.models_variance:
        return rows.fit(job, [part.sigma for part in parts])
    if job.share:
        raise InputError(
            "With share, each response needs its sigma. Or use fit with group, which finds them."
        )
    job = replace(job, spec=job.spec._replace(loss=replace(job.spec.loss, relative_sigma=True)))
    spreads = np.stack([np.ma.masked_invalid(part.y[:]).std(axis=-1).filled(0) for part in parts], axis=-1)
    levels = np.where(spreads > 0, spreads, 1.0).reshape(-1, len(parts))
    curves, problem, notes = job.prepare(rows.x, rows.y, levels[:, responses].reshape(rows.y.shape))
    rough = job.fit(curves, problem, notes)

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
    sigmas = [levels[:, responses].reshape(rows.y.shape)]
    return rows.fit(replace(job, per_curve={**job.per_curve, **again}), sigmas, *rough.notes, OWN_LEVELS)
