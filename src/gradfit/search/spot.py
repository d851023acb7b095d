"""The start for a model with a spot in it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gradfit.models.spots import spot_starts
from gradfit.problem.problem import Problem
from gradfit.search.trials import find_start
from gradfit.solvers.marquardt import Settings
from gradfit.solvers.minimise import minimise_each

HOT = 2  # In heights of the spot.
RACED, TRIAL = 3, Settings(tolerance=1e-4, evaluations=12, project=1)  # So many scales get a short fit.


def find_spot(
    given: Mapping[str, float], seed: int, is_robust: bool, problem: Problem, incumbent: np.ndarray | None
) -> np.ndarray | None:
    if incumbent is not None:
        return None
    curve, points = problem.curve, problem.points
    scales = spot_starts(points.x[None], points.y[None], is_robust)
    seen = {name: own[:RACED, 0] for name, own in scales.items()}
    if not curve.layout.shows_its_starts:
        return find_start(problem, {name: own[0] for name, own in seen.items()} | dict(given), seed)
    if is_robust:  # These short fits are by least squares, which a hot pixel would draw to itself.
        ends = np.median(points.y) + HOT * seen["height"][0] * np.array([-1, 1])
        problem = problem.on(replace(points, y=points.y.clip(*ends)))
    starts = [curve.from_user(seen | dict(given)), *([curve.from_user({**given, **seen})] if given else [])]
    found = minimise_each(problem, np.vstack(starts).clip(*problem.bounds), TRIAL)
    return found.theta[found.cost.argmin()]
