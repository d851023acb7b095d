"""One fit of several groups. A batch finds the minimum, and one problem then stands for all the groups."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from gradfit.batch import local
from gradfit.batch.curves import Table
from gradfit.batch.group_uncertainty import GroupUncertainty
from gradfit.batch.job import Job, Role
from gradfit.batch.joint import fit_jointly
from gradfit.batch.joint_errors import standard_errors
from gradfit.batch.ragged import Ragged
from gradfit.data.points import Dataset, Points
from gradfit.data.stack import Rows
from gradfit.errors import InputError, unknown
from gradfit.inference.standard_errors import ParameterErrors
from gradfit.inference.uncertainty import Uncertainty
from gradfit.models.constraints import Constraints
from gradfit.models.grouped import MANY_GROUPS, GroupedModel, grouped_model, split_constraints, split_name
from gradfit.models.model import MOST_PARAMETERS
from gradfit.models.system import is_system, system_model
from gradfit.problem.problem import Problem
from gradfit.problem.spec import FitSpec
from gradfit.problem.stack import StackedProblem
from gradfit.search.canonical import SAME_COST
from gradfit.search.choose import search
from gradfit.search.symmetries import exchanges, symmetries
from gradfit.solvers.local import solve
from gradfit.solvers.marquardt import CONVERGED
from gradfit.solvers.solution import Solution
from gradfit.solvers.stack import StackedSolution

MOST_NAMED = 5
MOST_RECHECKED = 100  # Parameters. The time of a step on all of them grows as their cube.
BY_GROUP = "With so many groups, the intervals allow for the noise that each group shows, as in a batch."
UNFINISHED = (
    "The fit did not converge in the group{}. Look at the points, and fix, bound or share the parameters "
    "that they do not determine."
)


@np.errstate(all="ignore")
def fit_groups(
    data: Dataset, train: Points, kept: Rows, spec: FitSpec
) -> tuple[Solution, tuple[str, ...], Uncertainty, Constraints]:
    """The solution, its notes, its uncertainty, and the constraints by group.

    `train` holds the `kept` rows of the data.
    """
    if spec.descends:
        raise InputError("Groups are fitted by the solver 'lm' only. Leave the solver out.")
    for_all, own = split_constraints(replace(spec.constraints, share=()))
    job = _job(data, spec, for_all, own)
    curves, stacked, notes = job.prepare(*_tables(train, data))
    if not stacked.evaluator.is_pointwise:  # It must also be given the x of the rows that are not fitted.
        data.points = replace(data.points, source=_located(data))
        train = replace(train, source=data.points.take(kept).source)
        job = replace(job, settled=stacked.curve.model)
        curves, stacked, _ = job.prepare(*_tables(train, data))

    inner, layout, everyone = stacked.curve.model, stacked.curve.layout, slice(0, curves.size)
    named = {split_name(name)[0] for name in own.names}
    common = frozenset([*stacked.shared, *(name for name in layout.fixed if name not in named)])
    spans: tuple[Any, ...] = ()
    if "spline" in inner.kinds:
        constants = stacked.on(curves.stack(everyone)).curve.constants[..., -2:]
        spans = tuple(map(tuple, np.broadcast_to(constants, (curves.size, 2)).tolist()))
    model = grouped_model(inner, data.groups, common, spans)
    stated = model.constraints(for_all.resolve(inner), own)
    constraints = stated.resolve(model)
    _check_counts(model, constraints, _counts(train.x, data))
    problem = Problem.of(model, constraints, train, spec.loss)

    with job.batch(curves, stacked) as batch:
        joint = fit_jointly(batch)
    if solved := joint.finished(everyone) if stacked.shared else None:
        joint.keep(solved)
    each, notes = stacked.on(joint.stack(everyone)), notes + batch.notes
    converged, fitted = joint.statuses == CONVERGED, np.isfinite(joint.costs)
    own_theta = _alike(each, joint.theta.copy()) if converged.all() else joint.theta
    is_coupled = own.bounds or own.fixed or own.ties or problem.blocks or problem.estimates_scale
    is_many = curves.size > MANY_GROUPS and fitted.all()
    if (converged.all() or is_many) and not is_coupled:
        if not (solved and np.array_equal(solved.theta, own_theta)):
            solved = local.measure(each.holding(joint.values), own_theta)
        solution, errors = _as_batched(problem, model, solved)
        if not converged.all():
            solution.failure = _unfinished(data.groups, converged)
        if is_many and stacked.evaluator.is_pointwise and len(data.responses) < 2:
            return solution, (*notes, BY_GROUP), GroupUncertainty(solution, errors, model, solved), stated
        # The batch's normal equations may have lost what QR can still tell, as for a line on timestamps.
        if math.inf not in errors.stderr or solution.theta.size > MOST_RECHECKED:
            return solution, notes, Uncertainty(solution, errors=errors), stated
    values = each.curve.named(own_theta)
    table = np.column_stack([np.broadcast_to(values[name], curves.size) for name in inner.parameters])
    special = {split_name(name)[1] for name in (*own.bounds, *own.fixed)}
    table[~fitted] = np.median(table[fitted], axis=0) if fitted.any() else 1.0
    for k, label in enumerate(data.groups):
        if label in special or not fitted[k]:
            table[k] = _searched(each, k, table[k], constraints, model, spec.seed)
    theta = _theta(problem, model, table)
    if theta.size <= MOST_PARAMETERS:
        solution = solve(problem, theta.clip(*problem.bounds))
    elif is_coupled:
        raise InputError(
            f"The groups have {theta.size:,} parameters. Under a robust loss, with priors or with a "
            f"constraint on one group, the limit is {MOST_PARAMETERS:,}. Fit fewer groups."
        )
    else:
        cost = float(joint.costs.sum())
        solution = Solution(problem, theta, cost, np.append(cost, theta)[None], UNFINISHED)
    if solution.failure and not converged.all():
        solution.failure = _unfinished(data.groups, converged)
    return solution, notes, Uncertainty(solution), stated


def _unfinished(labels: tuple[str, ...], converged: np.ndarray) -> str:
    failed = [labels[k] for k in np.flatnonzero(~converged)]
    listed = ", ".join(failed[:MOST_NAMED] + ["…"] * (len(failed) > MOST_NAMED))
    return UNFINISHED.format(f"{'s' * (len(failed) > 1)} {listed}")


def _job(data: Dataset, spec: FitSpec, for_all: Constraints, own: Constraints) -> Job:
    """What names one group is only a start for it, since a batch has the same constraints for all curves."""
    share, starts, given = spec.constraints.share, dict[Role, np.ndarray](), {**own.start, **own.fixed}
    for name in (name for name in own.names if "[" in name):
        plain, label = split_name(name)
        if label not in data.groups:
            raise InputError(f"In {name}: {unknown('group', label, data.groups)}")
        if plain in share:
            raise InputError(f"{plain} is shared, so there is no {name}. Write {plain}, or do not share it.")
        if name in given:
            column = starts.setdefault(("start", plain), np.full(len(data.groups), np.nan))
            column[data.groups.index(label)] = given[name]
    # A batch gives a prior to each curve, which would count a shared parameter's many times.
    spec = spec._replace(constraints=replace(for_all, priors={}) if share else for_all)
    job = Job(spec, starts, share, is_observed=True, irfs=data.irfs)
    if isinstance(spec.model, str) and is_system(spec.model):
        inner = system_model(spec.model, data.variables[:-1], tuple(data.responses), data.inputs)
        return replace(job, settled=inner)
    return job


def _located(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Every x that was given, and the points' rows in it."""
    x, rows = data.source or (data.points.x, np.arange(len(data.points)))
    known = np.isfinite(x).all(axis=0)
    return x.compress(known, axis=1), known.cumsum()[rows] - 1


def _tables(points: Points, data: Dataset) -> tuple[dict[str, Table], Table, Table | None]:
    """x, y and sigma, with a row for each group."""
    x, rows = points.source or (points.x, slice(None))
    y, sigma = np.full((2, x.shape[1]), np.nan)
    y[rows], sigma[rows] = points.y, 1.0 if points.weights is None else 1 / points.weights
    order, counts = np.argsort(x[-1], kind="stable"), _counts(x, data)
    is_even = counts.min() == counts.max()
    *variables, ys, sigmas = (
        row[order].reshape(counts.size, -1) if is_even else Ragged(row[order], counts)
        for row in (*x[:-1], y, sigma)
    )
    return dict(zip(data.variables, variables, strict=False)), ys, None if points.weights is None else sigmas


def _counts(x: np.ndarray, data: Dataset) -> np.ndarray:
    return np.bincount(x[-1].astype(int), minlength=len(data.groups))


def _alike(each: StackedProblem, theta: np.ndarray) -> np.ndarray:
    """Where two rates can change places, as absorption and elimination can, all take the order of most."""
    layout = each.curve.layout
    if each.starts or not layout.evaluator.has_graph or symmetries(layout).exchangeable_terms:
        return theta  # The starts or the terms' numbers give the order.
    for pairs in exchanges(layout):
        ones, others = np.transpose(pairs)
        is_greater = (theta[:, ones] > theta[:, others])[:, layout.linear[ones].argmin()]
        if (odd := np.flatnonzero(is_greater != (is_greater.mean() >= 0.5))).size:
            held, start = each.holding(theta[0, each.shared_places]).take(odd), theta[odd]
            start[:, [*ones, *others]] = start[:, [*others, *ones]]
            new = local.solve_stack(held, start.clip(*held.bounds))
            same = new.cost <= local.measure(new.problem, theta[odd]).cost * (1 + SAME_COST)
            theta[odd[same]] = new.theta[same]
    return theta


def _check_counts(model: GroupedModel, constraints: Constraints, counts: np.ndarray) -> None:
    own = [name for name in model.inner.parameters if name not in model.common]
    known = {*constraints.fixed, *constraints.ties, *constraints.priors}
    for k in np.flatnonzero(counts < max(len(own), 1)).tolist():
        label = model.groups[k]
        if counts[k] < max(1, len(needed := [name for name in own if f"{name}[{label}]" not in known])):
            raise InputError(
                f"The group {label!r} has {counts[k]} point{'s' * int(counts[k] != 1)} for {len(needed)} "
                "parameters of its own. Share or fix some of them, or leave the group out."
            )


def _theta(problem: Problem, model: GroupedModel, table: np.ndarray) -> np.ndarray:
    """From the inner model's values, with a row for each group."""
    arguments, index = np.empty(len(model.parameters)), problem.curve.layout.index
    arguments[model.places(model.inner.parameters)] = table
    return arguments[[name in index for name in model.parameters]]


def _as_batched(
    problem: Problem, model: GroupedModel, solved: StackedSolution
) -> tuple[Solution, ParameterErrors]:
    """The batch's minimum is the problem's own, and its errors need no matrix of all the parameters."""
    sources, cost = model.sources(solved.problem.curve.free), float(solved.cost.sum())
    theta, (stderr, weak) = solved.problem.curve.to_user(solved.theta).take(sources), standard_errors(solved)
    errors = ParameterErrors(stderr.take(sources).tolist(), None if weak is None else weak.take(sources))
    return Solution(problem, theta, cost, np.append(cost, theta)[None]), errors


def _searched(
    each: StackedProblem, k: int, values: np.ndarray, constraints: Constraints, model: GroupedModel, seed: int
) -> np.ndarray:
    """One group's values under its own bounds and fixed values, which may point to another minimum."""
    inner, label = model.inner, model.groups[k]
    names = {model.name(own, label): own for own in inner.parameters}
    fixed = {names[name]: value for name, value in constraints.fixed.items() if name in names}
    bounds = {names[name]: ends for name, ends in constraints.bounds.items() if name in names}
    fixed |= {own: v for own, v in zip(inner.parameters, values, strict=True) if own in each.shared}
    ties = {name: text for name, text in each.constraints.ties.items() if name not in fixed}
    bounds = {name: ends for name, ends in bounds.items() if name not in ties}
    stated, points = Constraints({}, bounds, fixed, ties), each.row(k).points
    try:
        found = search(inner.terms or inner, inner.variables, points, stated, each.loss, seed).solution
    except InputError:  # The points are too few for a search, or the shared values are not known yet.
        return values
    return found.problem.curve.arguments(found.theta)
