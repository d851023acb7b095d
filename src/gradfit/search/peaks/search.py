"""Fitting a model with peaks in it, whatever it leaves open."""

import math
import re
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from gradfit.data.points import Points
from gradfit.models.constraints import Constraints
from gradfit.models.language import Term, Terms
from gradfit.models.model import Model, build_model
from gradfit.models.shapes import SHAPES
from gradfit.problem.likelihoods import SQUARES, Likelihood
from gradfit.problem.problem import Problem
from gradfit.search.features import looks_like_noise
from gradfit.search.peaks.assign import known_centres, peaks_are_alike, start_from
from gradfit.search.peaks.count import open_count, stated_count
from gradfit.search.peaks.fences import peaks_at, solve_fenced
from gradfit.search.peaks.forms import COMMON_SHAPES, Choices
from gradfit.search.peaks.series import prepared
from gradfit.search.peaks.spectrum import PeakFit
from gradfit.search.peaks.table import CENTER, EXTRAS, FWHM, cancelling
from gradfit.search.ranking import Found, refitted
from gradfit.search.single import best_fit, for_search, is_doubtful
from gradfit.search.symmetries import in_order
from gradfit.search.trials import find_start
from gradfit.solvers.local import solve
from gradfit.solvers.solution import Solution

OPEN_NUMBERS = {
    "poly": (1, 0, 2, 3, 4, 5, 6),
    "spline": (8, 5, 12, 18, 27, 40),
    "exponential": (1, 2, 3),
    "sine": (1, 2, 3),
}
MOST_BACKGROUNDS = 12  # Where several numbers are open.
# The general search for starts may be asked as well, up to this many parameters. Ties and known places
# call for it more, since the search for peaks knows nothing of them.
FEW_PARAMETERS, FEW_IF_CONSTRAINED = 7, 16
COUNTS = (
    "The values scatter as counts do. The search for peaks allowed for that, but the fit does not. "
    "The 'poisson' loss gives more precise values."
)
ROLES = {role for shape in SHAPES.values() for role in shape.parameters}


def is_peak(term: Term) -> bool:
    return term.kind in SHAPES or term.kind == "peaks"


def _backgrounds(terms: Terms) -> list[Terms] | None:
    """Those that the terms allow, the one to begin with first. `peaks` alone allows any."""
    if [term.kind for term in terms] == ["peaks"]:
        return None
    options = [
        [t.counted(n) for n in OPEN_NUMBERS[t.kind]] if t.is_open else [t] for t in terms if not is_peak(t)
    ]
    return list(product(*options))[:MOST_BACKGROUNDS]


def _general(constraints: Constraints, terms: Terms) -> Constraints:
    """What holds for every peak alike, and for the background. The search keeps to that much."""
    ranges = dict(constraints.bounds) | {name: (value, value) for name, value in constraints.fixed.items()}
    if sum(term.number or 2 for term in terms if is_peak(term)) == 1 and not any(t.doublet for t in terms):
        ranges = {key.removesuffix("1") if key[:-1] in ROLES else key: ends for key, ends in ranges.items()}
    share = tuple(role for role in constraints.share if role in ROLES and role != "center")
    return Constraints(start=constraints.start, bounds=ranges, share=share)


def _count(terms: Terms) -> int | None:
    """How many peaks the terms ask for, or None if that is open."""
    numbers = [term.number for term in terms if is_peak(term)]
    return None if None in numbers else sum(filter(None, numbers))


def _least_count(terms: Terms, constraints: Constraints) -> int:
    """What the terms ask for, with one for an open term beside others, or the highest number in a name."""
    peaks = [term for term in terms if is_peak(term)]
    stated = sum(term.number or 0 for term in peaks) + (len(peaks) > 1 and _count(terms) is None)
    numbered = (re.fullmatch(r"([a-z_]+)(\d{1,3})", name) for name in constraints.names)
    named = max((int(match[2]) for match in numbered if match and match[1] in {*ROLES, "area"}), default=0)
    return max(stated, math.ceil(named / 2) if peaks[0].doublet else named)


def _choices(terms: Terms, constraints: Constraints, variable: str) -> Choices:
    kinds, doublets = zip(*{(term.kind, term.doublet) for term in terms if is_peak(term)}, strict=True)
    shapes = COMMON_SHAPES if "peaks" in kinds else kinds if len(kinds) == 1 else ["pseudo_voigt"]
    named = ROLES.intersection(constraints.names)
    having = [s for s in shapes if named <= {*SHAPES[s].parameters}]
    return Choices(having or shapes, _backgrounds(terms), _general(constraints, terms), variable, doublets[0])


def _stated(terms: Terms, best: PeakFit) -> Terms:
    """The user's terms, in their order, with every choice filled in."""
    if [term.kind for term in terms] == ["peaks"]:
        return best.terms or (Term("constant"),)
    background = iter(best.spectrum.background)
    spare = len(best) - sum(term.number or 0 for term in terms if is_peak(term))
    still_open, stated = sum(is_peak(term) and term.number is None for term in terms), []
    for term in terms:
        if not is_peak(term):
            stated += [own for own in [next(background)] if len(best) or own.kind != "shirley"]
            continue
        number = term.number
        if number is None:
            number = -(-spare // still_open)
            spare, still_open = spare - number, still_open - 1
        kind = best.spectrum.shape if term.kind == "peaks" else term.kind
        if number:
            stated.append(Term(kind, number, doublet=term.doublet) if term.is_open else term)
    return tuple(stated) or (Term("constant"),)


def _starts(problem: Problem, constraints: Constraints, best: PeakFit) -> list[np.ndarray]:
    """The constraints are resolved. The user may know of a peak too weak to be found, so theirs start too."""
    if not (centres := list(known_centres(problem.curve.model, constraints).values())):
        return [start_from(problem, constraints, best)]
    peaks = best.peaks.copy()
    for centre in centres:
        if not (np.abs(peaks[:, CENTER] - centre) < 0.5 * peaks[:, FWHM]).any():
            unclaimed = np.abs(peaks[:, [CENTER]] - centres).min(axis=1) / peaks[:, FWHM]
            level = np.interp(centre, best.spectrum.x, best.residuals.values)
            peaks[np.argmax(unclaimed), :EXTRAS] = level, centre, np.median(peaks[:, FWHM])
    return [start_from(problem, constraints, fit) for fit in (best, replace(best, peaks=peaks))]


def _start(problem: Problem, constraints: Constraints, best: PeakFit, seed: int) -> np.ndarray | None:
    """For a stated model, whose peaks may lie outside the data or be wider than it."""
    model, starts, size = problem.curve.model, _starts(problem, constraints, best), len(problem.curve.free)
    is_plain = len(starts) == 1 and peaks_are_alike(model, constraints)
    if is_plain and (size > FEW_PARAMETERS or (best.residuals.are_white and not best.faulty.any())):
        return starts[0]
    local = min((solve(problem, start) for start in starts), key=lambda solution: solution.cost)
    if size > FEW_IF_CONSTRAINED or (local.converged and looks_like_noise(problem.residuals(local.theta))):
        return local.theta
    if len(model.peaks) == 1 and not (best.faulty.any() or is_doubtful(local)):
        return local.theta  # A lone peak that explains nearly all has no rival, exact or not.
    return find_start(problem, constraints.start, seed, rounds=3, incumbent=local.theta)


def fit_peaks(
    terms: Terms,
    variables: tuple[str, ...],
    points: Points,
    constraints: Constraints,
    loss: Likelihood,
    seed: int,
) -> Found:
    if not any(term.is_open for term in terms):
        return _fit_stated(build_model(terms, variables), points, constraints, loss, seed)
    choices, count = _choices(terms, constraints, variables[0]), _count(terms)
    series = prepared(easier := for_search(points, loss))
    best = open_count(series, choices) if count is None else stated_count(series, choices, count, seed)
    if len(best) < (least := _least_count(terms, constraints)):
        best = stated_count(series, choices, least, seed)
    model, rank = build_model(_stated(terms, best), variables), partial(choices.ranking, best, count is None)
    resolved = (constraints if model.peaks else constraints.without(ROLES)).resolve(model)
    if not model.peaks:
        solution, notes = best_fit(Problem.of(model, resolved, points, loss), resolved.start, seed)
        return Found(solution, (*notes, "No peak stands out of the noise."), rank)

    def finished(fit: PeakFit) -> Solution:
        model = build_model(_stated(terms, fit), variables)
        problem = Problem.of(model, resolved := constraints.resolve(model), points, loss)
        # A count that was chosen belongs to these peaks, so they may not wander off and become others.
        starts = _starts(replace(problem, points=easier, loss=SQUARES), resolved, fit)
        solution = min((solve_fenced(problem, start, fit) for start in starts), key=lambda found: found.cost)
        return in_order(solution, resolved.start)

    notes = (COUNTS,) * (series.are_counts and series.is_reweighted)
    others = partial(choices.ranked, best, False)
    return Found(finished(best), notes, rank, lambda: refitted(others()[1:], finished, len(points)))


def _fit_stated(model: Model, points: Points, constraints: Constraints, loss: Likelihood, seed: int) -> Found:
    """Only the starts are to be found, and only if the user's own do not serve."""
    resolved = constraints.resolve(model)
    problem = Problem.of(model, resolved, points, loss)
    searched: list[tuple[np.ndarray | None, PeakFit]] = []

    def finder(easier: Problem, incumbent: np.ndarray | None) -> np.ndarray | None:
        if incumbent is not None and len(easier.curve.free) > FEW_IF_CONSTRAINED:
            return None
        choices = _choices(model.terms, constraints, model.variables[0])
        found = stated_count(prepared(easier.points), choices, len(model.leaders), seed)
        searched.append((_start(easier, resolved, found, seed), found))
        return searched[-1][0]

    solution, notes = best_fit(problem, resolved.start, seed, finder)
    # More peaks than the data holds may run off together.
    is_sound = solution.converged and not cancelling(peaks_at(problem, solution.theta)).any()
    if not is_sound and searched and (start := searched[0][0]) is not None:
        held = solve_fenced(problem, start, searched[0][1])
        solution = in_order(held, resolved.start) if held.converged else solution
    return Found(solution, notes)
