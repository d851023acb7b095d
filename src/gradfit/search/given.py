"""A user's start says which solution they want. When is the fit from it kept, and when replaced?"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from gradfit.data.sums import dot
from gradfit.problem.likelihoods import SQUARES
from gradfit.problem.likelihoods.robust import MAD_OF_NORMAL
from gradfit.problem.problem import Problem
from gradfit.search import features
from gradfit.search.trials import find_start
from gradfit.solvers.local import solve
from gradfit.solvers.solution import Solution

MOST_POINTS = 100_000  # A Jacobian of more would take much memory and change no verdict.
SAME_COST, ROUNDING = 1e-7, 1e-26  # Shares of a converged fit's cost, and of the data's sum of squares.
LEAST_PRESENCE = 0.5  # A feature that another fit has passed by shows in its residuals in full, others not.
MOST_NAMES = 6
# A parameter has left its start if its effects on the curve there and here have a lower cosine than this,
# and another fit has stayed if it has gone less than this share of that way.
LEAST_COSINE, STAYED = 0.5, 0.5
COMPLETING_ROUNDS = 2  # With the telling parameters held, the others are soon found.


class Caution(str):
    """A note of the search that is a reason to doubt the fit."""


def comparable_costs(new: Solution, old: Solution) -> tuple[float, float]:
    """Where the scale is estimated, costs compare only at one."""
    if not (new.problem.estimates_scale and math.isfinite(new.cost + old.cost)):
        return new.cost, old.cost
    scale = min(new.problem.scale, old.problem.scale)
    cost, rival = (replace(fit.problem, scale=scale).gram(fit.theta)[-1, -1] for fit in (new, old))
    return cost, rival


def is_better(new: Solution, old: Solution) -> bool:
    """By a real margin, or as good and converged."""
    cost, rival = comparable_costs(new, old)
    margin = SAME_COST * cost + ROUNDING * new.problem.points.power
    return bool(cost < rival + (margin if new.converged and not old.converged else -margin))


def is_much_better(new: Solution, old: Solution) -> bool:
    """By a likelihood-ratio test."""
    (cost, rival), n = comparable_costs(new, old), len(new.problem.points)
    return bool(rival > cost * math.exp(features.chance_gain(n) / n) + ROUNDING * new.problem.points.power)


def as_least_squares(problem: Problem) -> Problem:
    points = features.thinned(features.for_search(problem.points, problem.loss), MOST_POINTS)
    return replace(problem, points=points, loss=SQUARES)


@np.errstate(all="ignore")
def at_partial_start(found: Solution, given: Mapping[str, float], seed: int) -> Iterator[Solution]:
    """Fits that stay with the starts that the search's fit has left behind, such as one peak's centre."""
    problem, layout = as_least_squares(found.problem), found.problem.curve.layout
    held = [k for name, k in layout.index.items() if name in given and not layout.linear[k]]
    table, start = problem.table(found.theta), problem.curve.from_user(given)

    def cosine(k: int) -> float:
        there = problem.table(np.where(np.arange(start.size) == k, start, found.theta))[k]
        return float(abs(there @ table[k]) / (np.linalg.norm(there) * np.linalg.norm(table[k])))

    if not (left := [k for k in held if not cosine(k) > LEAST_COSINE]):
        return
    bounds = problem.bounds.copy()
    bounds[:, held] = start[held]
    # Among the data themselves, a held peak may grow broad to lean on a larger one.
    for y in (problem.points.y - problem.predict(found.theta), problem.points.y):
        holding = Problem(problem.curve, replace(problem.points, y=y), bounds)
        if (theta := find_start(holding, given, seed, COMPLETING_ROUNDS)) is not None:
            stated = solve(found.problem, theta)
            if (np.abs(stated.theta - start) < STAYED * np.abs(found.theta - start))[left].all():
                yield stated


def preferred(stated: Solution, other: Solution | None) -> Solution:
    """The fit from the user's start, unless it has failed and the other is better."""
    if other is None or not is_better(other, stated):
        return stated
    if stated.converged and not (other.converged or is_much_better(other, stated)):
        return stated  # A slight gain is not worth a fit that has no minimum.
    return stated if stated.converged and _is_significant(stated, other) else other


@np.errstate(all="ignore")
def _is_significant(stated: Solution, better: Solution) -> bool:
    """Whether a minimum describes something in the data that the better fit leaves unexplained.

    The smaller of two peaks does. A bump in the noise does not, nor does a side lobe of the right frequency,
    though it may stand far above the noise. This is the score test for adding the one curve to the other.
    """
    problem = as_least_squares(better.problem)
    points = problem.points
    table, curve = problem.table(better.theta), points.weigh(stated.problem.on(points).predict(stated.theta))
    if not (np.isfinite(table).all() and np.isfinite(curve).all()):
        return False
    jacobian, residuals = table[:-1].T, table[-1]
    jacobian = jacobian / np.maximum(np.linalg.norm(jacobian, axis=0), np.finfo(float).tiny)
    own = curve - jacobian @ np.linalg.lstsq(jacobian, curve)[0]
    presence = np.divide(dot(own, residuals), dot(own, own))
    # Differences show the noise alone, whatever other features remain.
    variance = (np.median(np.abs(np.diff(residuals - presence * own))) / MAD_OF_NORMAL) ** 2 / 2
    gain = presence**2 * dot(own, own)
    return bool(presence > LEAST_PRESENCE and gain > features.chance_gain(len(points)) * variance)


def remarks(stated: Solution, kept: Solution, found: Solution | None) -> tuple[str, ...]:
    """What to tell the user, given the fit from their start, the one that is kept and the search's."""
    if kept is not stated:
        return ("The given start led to a poor fit, so the starting values were searched for instead.",)
    if found is None or not is_much_better(found, kept):
        return ()
    curve, (cost, rival) = found.problem.curve, comparable_costs(found, kept)
    named = curve.named(found.theta)
    values = [f"{name} = {named[name]:.4g}" for name in curve.free]
    listed = ", ".join(values[:MOST_NAMES] + ["..."] * (len(values) > MOST_NAMES))
    return (
        Caution(
            f"This is the minimum at the given start. Another has {100 * cost / rival:.2g} % of its loss, "
            f"at {listed}. Leave the start out to get that one."
        ),
    )


@np.errstate(all="ignore")
def trust_region_end(problem: Problem, start: np.ndarray) -> np.ndarray | None:
    """Where SciPy's `curve_fit` ends from this start. From afar, solvers differ in which minimum they reach,
    and people have tuned their starts to this one."""
    from scipy import optimize

    problem = as_least_squares(problem)
    if len(problem.points) < start.size or not np.isfinite(problem.residuals(start)).all():
        return None
    if np.isinf(problem.bounds).all():
        return optimize.leastsq(problem.residuals, start, full_output=True)[0]
    try:
        return optimize.least_squares(problem.residuals, start, bounds=tuple(problem.bounds)).x
    except (
        ValueError,
        np.linalg.LinAlgError,
    ):  # It refuses equal bounds and derivatives that are not finite.
        return None
