"""From a model with open choices to the one that is fitted."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from gradfit.data.points import Points
from gradfit.errors import InputError
from gradfit.models.constraints import Constraints
from gradfit.models.language import Terms
from gradfit.models.model import Model, build_model
from gradfit.problem.likelihoods import Likelihood
from gradfit.problem.problem import Problem
from gradfit.search.families import choose_family, choose_numbers
from gradfit.search.given import is_better
from gradfit.search.peaks.search import fit_peaks, is_peak
from gradfit.search.ranking import Found
from gradfit.search.single import Finder, best_fit


def search(
    model: Model | Terms,
    variables: tuple[str, ...],
    points: Points,
    constraints: Constraints,
    loss: Likelihood,
    seed: int,
) -> Found:
    if not isinstance(model, Model):
        if model[0].kind == "auto" and loss.takes_trials and len(variables) == 1:
            from gradfit.search.quantal import choose_quantal

            return choose_quantal(variables, points, constraints, loss, seed)
        if model[0].kind == "auto":
            return choose_family(variables, points, constraints, loss, seed)
        if any(map(is_peak, model)) and len(variables) == 1:
            found = fit_peaks(model, variables, points, constraints, loss, seed)
            if not (places := _expected_places(constraints)):
                return found
            placed = fit_peaks(
                model,
                variables,
                points,
                replace(constraints, start={**places, **constraints.start}),
                loss,
                seed,
            )
            return placed if is_better(placed.solution, found.solution) else found
        if any(term.is_open for term in model):
            if any(is_peak(term) and term.is_open for term in model):
                raise InputError(
                    "Peaks can be counted only along one variable. "
                    "State the shape and the count, as in gaussians(2)."
                )
            return choose_numbers(model, variables, points, constraints, loss, seed)
        model = build_model(model, variables)
    resolved = constraints.resolve(model)
    finder = _finder(model, resolved.start, seed, loss)
    return Found(*best_fit(Problem.of(model, resolved, points, loss), resolved.start, seed, finder))


def _finder(model: Model, given: Mapping[str, float], seed: int, loss: Likelihood) -> Finder | None:
    """For a kind of model that has its own way to a start."""
    if model.has_spot:
        from gradfit.search.spot import find_spot

        return partial(find_spot, given, seed, loss.is_robust)
    if model.is_complex:
        from gradfit.search.complex import find_complex

        return partial(find_complex, given, seed)
    if model.convolutions:
        from gradfit.search.positive import find_decay

        return partial(find_decay, given, seed, loss.models_variance)
    return None


def _expected_places(constraints: Constraints) -> dict[str, float]:
    """Peaks are found and numbered from the points alone, so a prior on a centre is also tried as a start."""
    unbounded = (
        name
        for name in constraints.priors
        if name not in constraints.bounds and "center" not in constraints.bounds
    )
    return {name: constraints.priors[name][0] for name in unbounded if name.startswith("center")}
