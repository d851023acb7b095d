"""A request for a batch: checked, turned into curves and a problem, and run."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from gradfit.batch.choice import rival_models, settle
from gradfit.batch.curves import Curves
from gradfit.batch.fits import Fits
from gradfit.batch.fitted import FittedCurves
from gradfit.batch.joint import fit_jointly
from gradfit.batch.output import BatchOutput
from gradfit.batch.saturation import allowing_for_saturation
from gradfit.batch.schedule import Batch
from gradfit.data.irf import Irf, take_irfs
from gradfit.errors import InputError
from gradfit.models.constraints import Constraints, meant
from gradfit.models.model import Model
from gradfit.problem.likelihoods import SQUARES
from gradfit.problem.spec import FitSpec
from gradfit.problem.stack import StackedProblem
from gradfit.progress import progress
from gradfit.request import candidate_variables, reading_for
from gradfit.solvers.local import THOROUGH

MOST_WORKERS = 1024
# From so many curves on, fits from given starts stop within a thousandth of a standard error of the minimum.
HASTY_FROM, HASTY_TOLERANCE = 2048, 1e-6
LEARNT_TOLERANCE = 1e-12  # Learnt starts depend on the other curves in a chunk, and that must not show.


Role = tuple[str, str]  # Such as ("x", "time") or ("start", "tau").


@dataclass(frozen=True)
class Job:
    """All of a batch's request but the data. It can be sent to another process."""

    spec: FitSpec
    per_curve: Mapping[Role, Any]  # The starts and fixed values that are arrays.
    share: tuple[str, ...] = ()  # Across the curves.
    workers: int | None = None
    total: int | None = None  # The curves of the whole, where this job is for a chunk of them.
    settled: Model | None = None  # And the model that was chosen for the whole.
    irfs: tuple[Irf, ...] = ()  # Those whose columns have already been taken from x.
    is_observed: bool = False  # Whether y and sigma have been through the likelihood's `observed` already.

    def __post_init__(self) -> None:
        if self.share and self.spec.constraints.priors:
            raise InputError(
                "Priors apply to each curve by itself, so they cannot go with share. Choose one."
            )
        if self.workers is not None and not (
            isinstance(self.workers, Integral) and 0 < self.workers <= MOST_WORKERS
        ):
            raise InputError(
                f"workers is {self.workers!r}, but must be from 1 to {MOST_WORKERS}, or None for all cores."
            )

    @np.errstate(all="ignore")
    def prepare(self, x: Any, y: Any, sigma: Any) -> tuple[Curves, StackedProblem, tuple[str, ...]]:
        """Everything checked, and the model settled."""
        variables = self.settled.variables if self.settled else candidate_variables(self.spec.model)
        curves, loss = Curves(x, y, sigma, variables), self.spec.loss
        loss.check(np.empty(0), sigma is not None)
        curves.irfs = self.irfs or take_irfs(curves.x, reading_for(self.spec.model)[1].irfs)
        curves.is_impossible = loss.is_impossible
        curves.observed = SQUARES.observed if self.is_observed else loss.observed
        starts, fixes = (
            {
                name: curves.per_curve(v, f"{kind} for {name}")
                for (kind, name), v in self.per_curve.items()
                if kind == option
            }
            for option in ("start", "fixed")
        )
        constraints = self._fixing(fixes)
        with progress("Choosing the model") as report:
            model, notes = (
                (self.settled, ())
                if self.settled
                else settle(self.spec._replace(constraints=constraints), curves, lambda: report(0))
            )
        curves.start, curves.fixed = (
            _by_own_names(starts, model, "start"),
            _by_own_names(fixes, model, "fixed"),
        )
        resolved = constraints.resolve(model)
        for name, values in curves.fixed.items():
            low, high = resolved.bounds.get(name, (-np.inf, np.inf))
            curves.fixed[name] = np.where((low <= values) & (values <= high), values, np.nan)
        problem = StackedProblem.without_curves(model, resolved, loss, self._shared(model, resolved))
        curves.sorting = len(curves.x) == 1 and problem.evaluator.is_pointwise
        if not problem.curve.free:
            raise InputError("Every parameter is fixed or tied, so there is nothing to fit.")
        return curves, problem, notes

    def _shared(self, model: Model, constraints: Constraints) -> tuple[str, ...]:
        names = dict.fromkeys(own for name in self.share for own in meant(str(name), model, "share"))
        for name in self.share:
            if all(
                own in constraints.fixed or own in constraints.ties for own in meant(name, model, "share")
            ):
                raise InputError(f"{name} is fixed or tied, so it cannot be shared. Choose one.")
        return tuple(name for name in names if name not in constraints.fixed and name not in constraints.ties)

    def run(self, x: Any, y: Any, sigma: Any) -> Fits:
        return self.fit_readings(*self.prepare(x, y, sigma))

    def fit(self, curves: Curves, problem: StackedProblem, notes: tuple[str, ...]) -> Fits:
        """Of all the points as they stand."""
        return self._solve(problem, curves).fits(curves, notes)

    def fit_readings(self, curves: Curves, problem: StackedProblem, notes: tuple[str, ...]) -> Fits:
        """Of a detector's readings, which may be saturated."""
        fits = allowing_for_saturation(curves, partial(self._solve, problem)).fits(curves, notes)
        fits._fitted.rivals = self._rivals
        return fits

    def _rivals(self, chosen: FittedCurves) -> Iterator[FittedCurves]:
        """The batch in each rival form, from where the chosen one found the peaks."""
        layout, curves = chosen.problem.curve.layout, copy(chosen.curves)
        places = {peak.names[role] for peak in layout.model.peaks for role in ("center", "fwhm")}
        curves.start = {n: own for n, own in zip(layout.free, chosen.values, strict=False) if n in places}
        for model in rival_models(self.spec, curves, layout.model) if not self.share else ():
            with suppress(InputError):  # The constraints may name a parameter that it lacks.
                resolved = self._fixing(curves.fixed).resolve(model)
                problem = StackedProblem.without_curves(model, resolved, self.spec.loss, ())
                yield self._solve(problem, curves).fitted(curves)

    def _fixing(self, fixes: Mapping[str, np.ndarray]) -> Constraints:
        """With a stand-in for each fixed value that differs by curve."""
        stated = self.spec.constraints
        return replace(stated, fixed={**stated.fixed, **{name: _typical(v) for name, v in fixes.items()}})

    @np.errstate(all="ignore")
    def _solve(self, problem: StackedProblem, curves: Curves) -> BatchOutput:
        with self.batch(curves, problem) as batch:
            if curves.size and problem.shared:
                fit_jointly(batch).enter()
            elif curves.size:
                batch.run(batch.output.enter)
        batch.output.notes = batch.notes
        return batch.output

    @contextmanager
    def batch(self, curves: Curves, problem: StackedProblem) -> Iterator[Batch]:
        """To be run, under a progress bar."""
        output = BatchOutput(problem, curves.size)
        with progress("Fitting", None if problem.shared else curves.size) as report:
            batch = Batch(curves, problem, output, self.spec.seed, self.workers and int(self.workers), report)
            if (self.total or curves.size) < HASTY_FROM:
                batch.problem = replace(problem, tolerance=THOROUGH.tolerance)
            else:
                batch.hasty = batch.started and not problem.shared
                tolerance = (HASTY_TOLERANCE if batch.hasty else LEARNT_TOLERANCE) / curves.n
                batch.problem = replace(
                    problem, tolerance=problem.tolerance if problem.shared else tolerance, is_one_of_many=True
                )
            yield batch


def _typical(values: np.ndarray) -> float:
    finite = values[np.isfinite(values)]
    return float(np.median(finite)) if finite.size else 0.0


def _by_own_names(arrays: Mapping[str, np.ndarray], model: Model, option: str) -> dict[str, np.ndarray]:
    general_first = sorted(arrays, key=lambda name: name in model.parameters)
    return {own: arrays[name] for name in general_first for own in meant(name, model, option)}
