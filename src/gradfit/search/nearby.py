"""The solver "local": the minimum next to the start, even where a search would find a better one."""

from dataclasses import replace

import numpy as np

from gradfit.data.points import Points
from gradfit.models.constraints import Constraints
from gradfit.models.language import Terms
from gradfit.models.model import Model, build_model
from gradfit.models.shapes import SHAPES
from gradfit.problem.likelihoods import Likelihood
from gradfit.problem.problem import Problem
from gradfit.search.choose import search
from gradfit.search.peaks.fences import solve_within
from gradfit.search.ranking import Found
from gradfit.search.single import best_fit

# A peak may move by this many of its widths, and grow or shrink by this factor. That is enough to find the
# line that was pointed at, and too little to become a spike, the background or a line elsewhere.
SHIFT, STRETCH = 2.0, 10.0


def search_nearby(
    model: Model | Terms,
    variables: tuple[str, ...],
    points: Points,
    constraints: Constraints,
    loss: Likelihood,
    seed: int,
) -> Found:
    """Parameters with no start are first found with the others held at theirs."""
    if not constraints.start or (not isinstance(model, Model) and any(term.is_open for term in model)):
        return search(model, variables, points, constraints, loss, seed)
    model = model if isinstance(model, Model) else build_model(model, variables)
    resolved = constraints.resolve(model)
    problem = Problem.of(model, resolved, points, loss)
    values = {name: resolved.start[name] for name in problem.curve.free if name in resolved.start}
    if len(values) < len(problem.curve.free):
        held = replace(resolved, fixed={**resolved.fixed, **values})
        rest = best_fit(Problem.of(model, held, points, loss), {}, seed)[0]
        values = rest.problem.curve.named(rest.theta)
    start, fences = problem.curve.from_user(values), dict[str, tuple[float, float]]()
    values, (low, high) = problem.curve.named(start), points.extent
    spacing = (high - low) / len(points)
    for names, shape in ((peak.names, SHAPES[peak.kind]) for peak in model.peaks):
        center, fwhm = values[names["center"]], abs(values[names["fwhm"]])
        fences[names["height"]] = (-np.inf, 0) if values[names["height"]] < 0 else (0, np.inf)
        fences[names["center"]] = max(center - SHIFT * fwhm, low), min(center + SHIFT * fwhm, high)
        fences[names["fwhm"]] = max(fwhm / STRETCH, min(spacing, fwhm / 2)), fwhm * STRETCH
        fences |= {names[extra.name]: extra.searched for extra in shape.extras if extra.searched}
    return Found(solve_within(problem, start, fences))
