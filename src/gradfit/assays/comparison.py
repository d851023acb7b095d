"""`gradfit.compare`: tests between nested fits of the same points, and Akaike weights for any."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from gradfit.assays.significance import Significance
from gradfit.errors import InputError, printable
from gradfit.inference.fit import Fit
from gradfit.models.grouped import split_name
from gradfit.noise.chance import tries_for
from gradfit.noise.pattern import Findings
from gradfit.problem.problem import Problem
from gradfit.report.tables import Table
from gradfit.report.text import table_text
from gradfit.search.given import ROUNDING
from gradfit.search.single import best_fit
from gradfit.solvers.local import ROBUST, solve
from gradfit.solvers.minimise import minimise

# A model holds another if it can follow that curve to within these shares: of the variance of one point, and
# of what it gains on the data. So a limit counts, as a line is one of a saturating curve.
WITHIN_NOISE, WITHIN_GAIN = 0.05, 1e-3
OVERDISPERSED = 0.05  # The level at which more scatter than was stated turns a likelihood ratio into F.
MOST_CHECKED = 200  # Parameters. Only groups have more, and refitting those would take longer than the fit.


@dataclass(frozen=True, repr=False)
class Comparison:
    """Each tuple has an entry for each fit. `f`, `chi2`, `dof` and `p_value` are those of the last test."""

    models: tuple[str, ...]
    n_parameters: tuple[int, ...]
    aicc: tuple[float, ...]
    weights: tuple[float, ...]
    tests: tuple[Significance | None, ...]  # Against the fit before it, where one holds the other.

    f = property(lambda self: self.tests[-1] and self.tests[-1].f)
    chi2 = property(lambda self: self.tests[-1] and self.tests[-1].chi2)
    dof = property(lambda self: self.tests[-1] and self.tests[-1].dof)
    p_value = property(lambda self: self.tests[-1] and self.tests[-1].p_value)

    @property
    def table(self) -> Table:
        tests = ["", *(str(test or "not nested") for test in self.tests[1:])]
        columns = zip(self.models, self.n_parameters, self.aicc, self.weights, tests, strict=True)
        rows: list[Any] = [(text, str(k), f"{a:.1f}", f"{w:.3f}", test) for text, k, a, w, test in columns]
        header = "fit", "parameters", "AICc", "weight", "against the fit above"
        return Table("Comparison", header, rows, (False, True, True, True, False))

    def __repr__(self) -> str:
        return printable(table_text(self.table))


def compare(*fits: Fit) -> Comparison:
    """Compare fits of the same data under the same loss. Give the simpler fits first.

    Neighbours of which one is a special case of the other get the extra-sum-of-squares F test or, where the
    noise is known, the likelihood ratio. All get a weight by AICc.
    """
    if len(fits) < 2 or not all(isinstance(fit, Fit) for fit in fits):
        raise InputError("compare takes two or more results of fit, as in compare(simpler, fuller).")
    for number, fit in enumerate(fits, 1):
        if difference := _difference(fits[0], fit):
            raise InputError(f"Fits 1 and {number} have different {difference}, so they cannot be compared.")
        if not fit.converged:
            raise InputError(f"Fit {number} did not converge, so it cannot be compared. See its warnings.")
    fullest, n = min(fits, key=lambda fit: (fit.uncertainty.dof, fit.solution.cost)), fits[0].n_train
    problem, counts = fullest.solution.problem, np.array([n - fit.uncertainty.dof for fit in fits])
    costs, variance = np.array([_cost(fit, fullest) for fit in fits]), _variance(fullest)
    with np.errstate(all="ignore"):
        by_cost = problem.noise_is_known or problem.estimates_scale
        deviances = costs / (variance or 1.0) if by_cost else n * np.log(costs.clip(5e-324) / n + 5e-324)
        k = counts + (variance is not None)  # An estimated variance is one more parameter.
        aicc = np.where(n > k + 1, deviances + 2 * k * n / (n - k - 1), np.inf)
        weights = np.exp((aicc.min() - aicc) / 2)
    tests = (_test(*sorted(pair, key=_size)) for pair in pairwise(fits))
    columns = (tuple(column.tolist()) for column in (counts, aicc, weights / weights.sum()))
    return Comparison(tuple(map(_name, fits)), *columns, (None, *tests))  # type: ignore[call-arg]


def _size(fit: Fit) -> tuple[int, int]:
    """By the parameters that the data determine, and by all that are free."""
    return -fit.uncertainty.dof, fit.solution.theta.size


def _name(fit: Fit) -> str:
    layout = fit.curve.layout
    shared = [name for name in layout.free if "[" not in name] if fit.data.groups else []
    said = ["by group"] * bool(fit.data.groups) + [f"{', '.join(shared)} shared"] * bool(shared)
    return ", ".join([fit.model, *said, *[f"{', '.join(layout.fixed):.60} fixed"] * bool(layout.fixed)])


def _order(fit: Fit) -> np.ndarray:
    return np.lexsort((fit.train.x[0], fit.train.y))


def _noise_of(fit: Fit) -> tuple[str, bool, bool]:
    """The loss, whether the noise is known, and whether each response has a level of its own."""
    has_levels = fit.data.points.weights is None and fit.train.weights is not None
    return fit.solution.problem.loss.name, fit.solution.problem.noise_is_known, has_levels


def _difference(first: Fit, other: Fit) -> str:
    if _noise_of(first) != _noise_of(other):
        return "losses or kinds of sigma"
    columns = []
    for fit in (first, other):
        points = fit.data.points if fit.is_test is None else fit.data.points.take(~fit.is_test)
        named = {"y": points.y, "sigma": points.weigh(np.ones(len(points)))}
        named["sigma_x"] = getattr(points, "ratios", np.zeros(len(points)))
        named["covariance"] = np.full(len(points), hasattr(points, "covariance"))
        named |= dict(zip(fit.data.variables[:1], points.x, strict=False))
        columns.append({name: values[_order(fit)] for name, values in named.items()})
    names = (name for name in columns[0] if name in columns[1])
    return next((f"data ({n})" for n in names if not np.array_equal(columns[0][n], columns[1][n])), "")


def _cost(fit: Fit, fuller: Fit) -> float:
    """Where the scale is estimated, costs compare only at one."""
    solution = fit.solution
    if not (solution.problem.estimates_scale and fuller.solution.problem.estimates_scale):
        return max(float(solution.cost), ROUNDING * fit.train.power)
    problem = replace(solution.problem, scale=fuller.solution.problem.scale)
    return float(minimise(problem, solution.theta, ROBUST)[0].cost)


def _variance(fit: Fit) -> float | None:
    """What a needless parameter takes from the cost, on average. None where the stated noise holds."""
    if (problem := fit.solution.problem).noise_is_known:
        excess, dof = (fit.uncertainty.findings or Findings()).excess, fit.uncertainty.dof
        return excess if excess > 1 and Significance.of(excess * dof, dof).p_value < OVERDISPERSED else None
    _, weight, psi_prime = problem.influence(fit.solution.theta)
    return float(fit.uncertainty.variance * psi_prime / weight)


def _test(simpler: Fit, fuller: Fit) -> Significance | None:
    # A parameter that has run away, as in a group that never responds, was fitted all the same.
    extra, variance = int(np.subtract(_size(fuller), _size(simpler)).max()), _variance(fuller)
    drop = _cost(simpler, fuller) - _cost(fuller, fuller)
    allowed = WITHIN_NOISE * (1.0 if variance is None else variance) + WITHIN_GAIN * abs(drop)
    allowed += ROUNDING * fuller.train.power
    if not extra or variance == math.inf or drop < -allowed or not _holds(fuller, simpler, allowed):
        return None
    found, dof = Significance.of(drop, extra, variance, fuller.uncertainty.dof), fuller.uncertainty.dof
    is_term = fuller.solution.theta.size > simpler.solution.theta.size + 1
    if is_term and drop > 0 and (tries := _tries(fuller, drop + allowed)):
        ratio = drop if variance is None else dof * np.log1p(drop / variance / dof)
        return found._replace(p_value=max(found.p_value, min(1.0, tries * math.exp(-ratio / 2))))
    return found


@np.errstate(all="ignore")
def _tries(fit: Fit, drop: float) -> float:
    """Where one more peak, wave or decay makes all the difference: among how many the fit could choose."""
    if fit.solution.problem.series is not None:
        return 0.0
    own, theta = fit.uncertainty, fit.solution.theta
    for k in sorted(
        np.flatnonzero(fit.curve.layout.linear).tolist(), key=lambda k: abs(theta[k]) / own.stderr[k]
    ):
        if tries := tries_for(fit.solution.problem, theta, [k], ()):
            return tries if own.valley.rise_at(k, 0.0) <= drop else 0.0
    return 0.0


@np.errstate(all="ignore")
def _holds(fuller: Fit, simpler: Fit, allowed: float) -> bool:
    """Whether the fuller model can be fitted to the simpler one's curve."""
    y = np.empty(len(fuller.train))
    y[_order(fuller)] = simpler.solution.problem.predict(simpler.solution.theta)[_order(simpler)]
    problem, theta = fuller.solution.problem, fuller.solution.theta
    points = problem.reweighted(theta) if problem.loss.models_variance else problem.points
    problem = Problem(problem.curve, replace(points, y=y), problem.bounds)
    known = {name: own.value for name, own in simpler.params.items()}
    alike = {name: known.get(name, known.get(split_name(name)[0], math.nan)) for name in fuller.curve.free}
    residuals = problem.residuals(fuller.curve.from_user(alike).clip(*problem.bounds))
    if residuals @ residuals <= allowed:  # With the simpler fit's own values, as where that shares more.
        return True
    if theta.size > MOST_CHECKED:
        return fuller.model != simpler.model
    if solve(problem, theta).cost <= allowed:
        return True
    return problem.series is None and best_fit(problem, {}, 0)[0].cost <= allowed
