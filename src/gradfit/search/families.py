"""Choosing a degree, a number of decays or a whole law."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from gradfit.data.points import Points
from gradfit.errors import InputError
from gradfit.models.constraints import Constraints
from gradfit.models.graph import parameter, variable
from gradfit.models.language import Term, Terms, parse_model
from gradfit.problem.likelihoods import SQUARES, Likelihood
from gradfit.problem.problem import Problem
from gradfit.search.laws import Law, laws_for
from gradfit.search.origin import is_far
from gradfit.search.peaks.search import fit_peaks
from gradfit.search.ranking import Found, Rival
from gradfit.search.selection import Candidate, ModelSelection
from gradfit.search.single import best_fit
from gradfit.search.trials import MOST_ROUNDS
from gradfit.solvers.solution import Solution

LADDERS = {
    "poly": range(21),
    "spline": (4, 5, 6, 8, 10, 13, 17, 22, 28, 36, 46, 60, 80, 110, 150, 200),
    "exponential": range(1, 7),
    "sine": range(1, 11),
}
# The rarity of one more. Some further frequency passes close to any few points.
RUNG_RARITIES = {"poly": 2.5, "spline": 1.0, "exponential": 4.0, "sine": 14.0}
SCOUTING_ROUNDS, CONTENDING_ROUNDS = 1, 3  # Of the search: for every law, and again for the best.
CONTENDERS, FEW_CONTENDERS = 8, 2  # Few will do where the leader leaves only noise.
RANKED_SHAPES = 4  # More would crowd the other laws out of the ranking.
FEWEST_FOR_PEAKS = 20  # Distinct x. Fewer cannot show more than the lone peaks among the laws do.
NARROW = 0.1  # As a share of the range of x. A narrower peak is seen even on a steep slope.
PEAKS_RARITY = 14.0  # Peaks on a background are as free in form as a polynomial of the fourth degree.
BETTER_SHAPE = 0.5  # Of the sum of squares of a plain peak.
NO_LAW = (
    "No law fitted the data, so this polynomial only describes it. "
    "Its coefficients have no meaning, and it says nothing beyond the range of x."
)
NOT_SHOWN = (
    "No law fitted the data plainly. They do not show what sets this one apart, such as a plateau or a "
    "whole cycle, so it may only describe them."
)


def choose_numbers(
    terms: Terms,
    variables: tuple[str, ...],
    points: Points,
    constraints: Constraints,
    loss: Likelihood,
    seed: int,
) -> Found:
    """Raise each open number in turn until it has stopped paying for a while."""
    kinds = {term.kind for term in terms}
    if "exponential" in kinds and "formula" not in kinds and is_far(points):
        # The counts do not depend on where x begins, but from 0 no amplitude might be in range.
        shifted = replace(points, x=points.x - points.extent[0])
        near = choose_numbers(terms, variables, shifted, constraints, loss, seed)
        resolved = constraints.resolve(model := near.solution.problem.curve.model)
        return Found(*best_fit(Problem.of(model, resolved, points, loss), resolved.start, seed), near.rank)
    selection = ModelSelection(points, variables, constraints, loss, seed)
    open_places = [k for k, term in enumerate(terms) if term.is_open]
    current = tuple(term.counted(LADDERS[term.kind][0]) if term.is_open else term for term in terms)
    for place in open_places * min(2, len(open_places)):
        idle, linear = 0, terms[place].kind in ("poly", "spline")
        for number in LADDERS[terms[place].kind]:
            tried = (*current[:place], terms[place].counted(number), *current[place + 1 :])
            rarity = sum(RUNG_RARITIES[terms[k].kind] * (tried[k].number or 0) for k in open_places)
            candidate = selection.enter(tried, MOST_ROUNDS, Law("", rarity))
            if not selection.candidates:
                continue
            idle = 0 if candidate is selection.leader else idle + 1
            # A polynomial may skip several powers.
            if idle >= (2 if linear else 1) and (selection.leader.is_settled or (idle >= 2 and not linear)):
                break
        selection.weigh_noise()
        current = selection.leader.model.terms
    return selection.conclude(points, loss)


def plane(variables: Iterable[str]) -> Terms:
    """A model that is linear in each of several variables."""
    names = list(variables)
    prefix = next(
        p for p in ("b", "beta", "coefficient_") if not any(re.fullmatch(rf"{p}\d+", name) for name in names)
    )
    terms = [Term("formula", 1, parameter(f"{prefix}0"), f"{prefix}0")]
    for k, name in enumerate(names, 1):
        source = f"{prefix}{k}*{name if name.isidentifier() else f'`{name}`'}"
        terms.append(Term("formula", 1, parameter(f"{prefix}{k}") * variable(name), source))
    return tuple(terms)


def _other_forms(
    law: Solution, variables: tuple[str, ...], constraints: Constraints, seed: int
) -> list[tuple[Solution, float]]:
    """Of a law's lone peak: the shapes and backgrounds that the search for peaks would weigh."""
    with suppress(InputError):
        peaks = (Term("peaks", len(law.problem.curve.model.peaks)),)
        found = fit_peaks(peaks, variables, law.problem.points, constraints, law.problem.loss, seed)
        return [(found.solution, 0.0), *found.alternatives()]
    return []


def choose_family(
    variables: tuple[str, ...], points: Points, constraints: Constraints, loss: Likelihood, seed: int
) -> Found:
    selection = ModelSelection(points, variables, constraints, loss, seed)
    if len(variables) > 1:
        selection.enter(plane(variables), 0)
        return selection.conclude(points, loss)
    _try_laws(selection)
    shapes = list[Rival]()
    is_lone_peak = bool((leader := selection.leader).model.peaks)
    # Noise that grows with a lone peak can hide any other peak beside it.
    is_settled = leader.is_settled and not (is_lone_peak and leader.is_reweighted)
    if selection.levels.size >= FEWEST_FOR_PEAKS and not is_settled:
        with suppress(InputError):  # The constraints may name the parameters of another family.
            solution, _, ranking, alternatives = fit_peaks(
                (Term("peaks", None),), variables, selection.plain_points, constraints, SQUARES, seed
            )
            if _has_a_visible_peak(solution):
                if is_lone_peak and _outdoes(solution, leader):
                    selection.candidates.clear()
                candidate = selection.add(solution, Law("", PEAKS_RARITY))
                shapes = ranking() if candidate is selection.leader else []
    found = selection.conclude(points, loss)
    found = found._replace(notes=(*found.notes, *_remarks(selection.leader)))
    if not shapes:
        has_peak = found.solution.problem.curve.model.peaks and selection.levels.size >= FEWEST_FOR_PEAKS
        forms = partial(_other_forms, found.solution, variables, constraints, seed)
        return found._replace(alternatives=forms) if has_peak else found
    others = [rival for rival in found.rank() if rival.model not in {shape.model for shape in shapes}]
    rank = sorted([*shapes[:RANKED_SHAPES], *others], key=lambda rival: rival.behind).copy
    return found._replace(rank=rank, alternatives=alternatives)


def _outdoes(peaks: Solution, lone_peak: Candidate) -> bool:
    """The score would excuse a missing peak or a wrong shape as noise that is correlated and grows."""
    points, lone = peaks.problem.points, lone_peak.solution
    left = lone.problem.on(points).residuals(lone.theta)
    return len(peaks.problem.curve.model.peaks) > 1 or peaks.cost < BETTER_SHAPE * (left @ left)


def _has_a_visible_peak(solution: Solution) -> bool:
    """A broad peak that gives the curve no top or bottom only helps its background around a bend."""
    problem, values = solution.problem, solution.problem.curve.named(solution.theta)
    x, curve = problem.points.x[0], problem.predict(solution.theta)
    for peak in problem.curve.model.peaks:
        center, fwhm = values[peak.names["center"]], abs(values[peak.names["fwhm"]])
        steps = np.diff(curve[np.abs(x - center) < fwhm / 2])
        if fwhm < NARROW * (x[-1] - x[0]) or steps.min(initial=0) < 0 < steps.max(initial=0):
            return True
    return False


def _try_laws(selection: ModelSelection) -> None:
    """Scout them from the smallest up, find how the noise grows, and search harder for the best."""
    waiting = sorted(laws_for(selection.levels), key=lambda law: law.size)
    if selection.oscillates:  # A wave that leaves only noise spares the search for every other law.
        waiting.sort(key=lambda law: law.text not in ("constant", "line") and not law.is_wave)
    for _ in range(2):  # A law that was hopeless under even noise may not be under the true noise.
        skipped = []
        for law in waiting:
            if selection.is_hopeless(law):
                skipped.append(law)
            else:
                selection.enter(parse_model(law.text), SCOUTING_ROUNDS, law)
        if not selection.weigh_noise():
            break
        waiting = skipped
    for contender in selection.ranked()[: FEW_CONTENDERS if selection.leader.is_settled else CONTENDERS]:
        if not contender.solution.problem.curve.layout.is_linear:
            selection.enter(contender.model.terms, CONTENDING_ROUNDS, contender.law)


def _remarks(leader: Candidate) -> list[str]:
    """What the choice rests on, where the fit does not show it."""
    remarks, kind = [], leader.model.terms[0].kind
    if kind == "poly":
        remarks += [NO_LAW] * leader.law.must_excel
    elif leader.is_disguised:
        remarks.append(NOT_SHOWN)
    elif kind == "step" and leader.law.held:
        after = int(leader.levels.searchsorted(leader.values["step_center"]))
        left, right = leader.levels[after - 1 : after + 1]
        remarks.append(f"The step is sharp: it lies between x = {left:.10g} and {right:.10g}.")
    if leader.is_reweighted:
        remarks.append(
            "The scatter grows with the curve. The choice of the model allowed for that, but the fit weighs "
            "all points alike. Give sigma to weigh them."
        )
    if rows := sorted(leader.evidence.outliers):
        places = ", ".join(f"{x:.6g}" for x in leader.solution.problem.points.x[0, rows])
        remarks.append(
            f"The model was chosen without the outlier{'s' * (len(rows) > 1)} at x = {places}, but the fit "
            "uses all points. A robust loss, such as 'cauchy', discounts outliers."
        )
    return remarks
