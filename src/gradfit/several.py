"""One fit of several curves: groups, responses or both."""

from collections.abc import Callable
from dataclasses import replace
from itertools import compress

import numpy as np

from gradfit.data.points import Dataset
from gradfit.inference.uncertainty import Uncertainty
from gradfit.problem.spec import FitSpec
from gradfit.request import understand
from gradfit.result import Result
from gradfit.search.given import Caution
from gradfit.search.ranking import Found
from gradfit.solvers.levels import OWN_LEVELS, responses_of, spreads, weighted, with_levels


def fit_several(
    data: Dataset, is_test: np.ndarray | None, spec: FitSpec, find: Callable[..., Found]
) -> Result:
    kept = slice(None) if is_test is None else ~is_test
    train, constraints = data.points.take(kept), spec.constraints
    are_unlike = len(data.responses) > 1 and not data.is_complex
    if has_levels := are_unlike and train.weights is None and not spec.loss.models_variance:
        responses = responses_of(train, data.variables)
        train = weighted(train, responses, spreads(train, responses))
        spec = spec._replace(loss=replace(spec.loss, relative_sigma=True))
    if data.groups:
        from gradfit.batch.groups import fit_groups

        solution, notes, uncertainty, constraints = fit_groups(data, train, kept, spec)
    else:
        model = understand(spec.model, data, constraints)
        solution, notes, *_ = find(model, data.variables, train, constraints, spec.loss, spec.seed)
        uncertainty = Uncertainty(solution)
    if has_levels:
        solution, scant = with_levels(solution)
        uncertainty = Uncertainty(solution)
        notes += (OWN_LEVELS, *map(_borrowed, compress(data.responses, scant)))
    if callable(spec.model):
        _ = uncertainty.stderr  # What the function captures may change later.
    return Result(solution, data, is_test, notes, constraints=constraints, given_uncertainty=uncertainty)


def _borrowed(response: str) -> Caution:
    return Caution(
        f"{response} has too few points to show its own noise, so it is taken to be as noisy, for its size, "
        "as the other responses. Give sigma for each response."
    )
