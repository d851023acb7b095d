"""One model for the whole batch, where the user left a count or the family open."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from gradfit.batch.curves import Curves
from gradfit.batch.stacking import evenly
from gradfit.data.points import Dataset, Points
from gradfit.errors import InputError
from gradfit.models.language import Terms, parse_model
from gradfit.models.model import Model, build_model
from gradfit.models.system import is_system, system_model
from gradfit.problem.spec import FitSpec
from gradfit.request import understand
from gradfit.search.choose import search
from gradfit.search.laws import LEAST_POINTS
from gradfit.search.origin import counted_from, is_far, may_overflow, measured_from
from gradfit.search.ranking import MOST_REFITTED, bic
from gradfit.search.single import TOO_FAR, check_doses
from gradfit.solvers.solution import Solution

VOTERS = 9  # The curves that each choose a model.
MOST_CANDIDATES = 4  # The commonest of their choices are fitted to them all.
# The ratio of signal to noise variance that a voter needs, unless it is above this quantile of the curves.
CLEAR, CLEAREST = 2.0, 0.9

Fitter = Callable[[Model | Terms, Points], Solution]


def settle(spec: FitSpec, curves: Curves, tick: Callable[[], None]) -> tuple[Model, tuple[str, ...]]:
    """The model with every choice made, and a note on how."""
    model, constraints, variables = spec.model, spec.constraints, tuple(curves.x)

    def fit(candidate: Model | Terms, points: Points) -> Solution:
        tick()
        return search(candidate, variables, points, constraints, spec.loss, spec.seed).solution

    if not isinstance(model, str):
        points = Points(np.ones((len(variables), curves.n)), np.ones(curves.n))
        if curves.size and len(sample := curves.sample(1)):
            points = sample.points(0)
        stated = understand(model, Dataset(points, variables), constraints)
        assert isinstance(stated, Model)
        return _suited_to_x(stated, curves, fit)
    if is_system(model):
        return system_model(model, variables), ()
    terms = parse_model(model, variables, (), curves.irfs)
    if any(term.is_open for term in terms):
        if not (voters := _voters(curves)):
            raise InputError(
                f"No curve has enough points to choose the model for {model!r}. State it in full."
            )
        chosen = _best_for_all(terms, voters, fit)
        return chosen, (f"Chose {chosen.text} for all curves, from {len(voters)} of them.",)
    return _suited_to_x(build_model(terms, variables), curves, fit)


def rival_models(spec: FitSpec, curves: Curves, chosen: Model) -> list[Model]:
    """The chosen peaks in the other shapes, and on the other backgrounds, that suit some of the curves."""
    if not (isinstance(spec.model, str) and chosen.peaks):
        return []
    terms, forms = parse_model(spec.model, variables := tuple(curves.x), (), curves.irfs), list[Model]()
    for points in _voters(curves) if any(term.is_open for term in terms) else ():
        with suppress(InputError):
            found = search(terms, variables, points, spec.constraints, spec.loss, spec.seed)
            forms += [own.problem.curve.model for own, _ in [(found.solution, 0), *found.alternatives()]]
    models = {own.text: own for own in forms if len(own.peaks) == len(chosen.peaks)}
    votes = Counter(own.text for own in forms if own.text in models and own.text != chosen.text)
    return [models[text] for text, _ in votes.most_common(MOST_REFITTED)]


def _suited_to_x(model: Model, curves: Curves, fit: Fitter) -> tuple[Model, tuple[str, ...]]:
    """As for a single fit, doses are checked, and decays on timestamps are counted from the first x."""
    x = curves.read(next(iter(curves.x.values())), evenly(curves.size, VOTERS))
    if not (x := x[np.isfinite(x).any(axis=1)]).size:
        return model, ()
    lows, name = np.fmin.reduce(x, axis=1), model.variables[0]
    check_doses(model, low := lows.min().item())
    last = x[lows.argmax(), np.isfinite(x[lows.argmax()])]
    if len(model.variables) > 1 or not may_overflow(model, Points(last[None], last)):
        return model, ()
    fits = [fit(model, points) for points in _voters(curves)]
    for failure in (found.failure for found in fits if TOO_FAR in (found.failure or "")):
        raise InputError(failure)
    if all(found.problem.curve.model is model for found in fits) or not (moved := measured_from(model, low)):
        return model, ()
    if is_far(Points(last[None] - low, last)):
        raise InputError(
            f"The curves lie far apart in {name}. Measure each one's {name} from its own beginning."
        )
    return moved, (counted_from(name, low),)


def _voters(curves: Curves) -> list[Points]:
    """Curves from all over the batch, leaving out the shortest and the noisiest."""
    if not curves.size or not len(stack := curves.sample(LEAST_POINTS)):
        return []
    counts, clarity = np.broadcast_to(stack.counts, len(stack)), stack.clarity
    telling = (counts >= np.median(counts) / 2) & (clarity >= min(CLEAR, np.quantile(clarity, CLEAREST)))
    rows = np.flatnonzero(telling if telling.any() else counts == counts.max())
    return [stack.points(row) for row in rows[evenly(rows.size, VOTERS)]]


def _best_for_all(terms: Terms, voters: list[Points], fit: Fitter) -> Model:
    """Of the curves' own choices, the one with the lowest BIC over all of them. So a peak that only some
    curves have still gets its columns."""
    own, refusal = {}, None
    for points in voters:
        try:
            own[points] = fit(terms, points)
        except InputError as error:
            refusal = error
    if refusal and not own:
        raise refusal
    models = {solution.problem.curve.model.text: solution.problem.curve.model for solution in own.values()}
    votes = Counter(solution.problem.curve.model.text for solution in own.values())

    def total(text: str) -> float:
        try:
            return sum(
                bic(found if found.problem.curve.model.text == text else fit(models[text], points), found)
                for points, found in own.items()
            )
        except InputError:
            return np.inf

    return models[min([text for text, _ in votes.most_common(MOST_CANDIDATES)], key=total)]
