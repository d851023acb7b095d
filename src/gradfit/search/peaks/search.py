"""Fitting a model with peaks in it, whatever it leaves open."""

import re
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from gradfit.data.points import Points
from gradfit.errors import InputError
from gradfit.models.constraints import Constraints
from gradfit.models.language import COUNTS, Term, Terms, parse_model
from gradfit.models.losses import SQUARES, Loss
from gradfit.models.model import build_model
from gradfit.models.shapes import SHAPES
from gradfit.search.features import looks_like_noise
from gradfit.search.peaks import whole
from gradfit.search.peaks.assign import known_centres, peaks_are_alike, start_from
from gradfit.search.peaks.candidates import Candidate, ranking
from gradfit.search.peaks.compare import Contest
from gradfit.search.peaks.fences import at_fence, fenced, is_sound, unfenced
from gradfit.search.peaks.geometry import CENTER, FWHM
from gradfit.search.peaks.noise import Judge, with_noise_weights, without_lone_spikes
from gradfit.search.peaks.sites import Site, clear_sites
from gradfit.search.peaks.spectrum import Spectrum
from gradfit.search.ranking import Found
from gradfit.search.single import best_fit, for_search, is_doubtful
from gradfit.search.symmetries import in_order
from gradfit.search.trials import find_start
from gradfit.solvers.local import solve
from gradfit.solvers.problem import Problem

BACKGROUNDS = ("line", "", "constant", "poly(2)", "poly(3)", "exponential + constant")
OPEN_NUMBERS = {
    "poly": (1, 0, 2, 3, 4, 5, 6),
    "spline": (8, 5, 12, 18, 27, 40),
    "exponential": (1, 2, 3),
    "sine": (1, 2, 3),
}
KNOT_SPACING = 5  # In widths of the wider peaks.
ROLES = {role for shape in SHAPES.values() for role in shape.parameters}


def is_peak(term: Term) -> bool:
    return term.kind in SHAPES or term.kind == "peaks"


def _backgrounds(terms: Terms, points: Points, sites: list[Site]) -> list[Terms]:
    """The backgrounds to choose from, the one to begin with first."""
    if [term.kind for term in terms] != ["peaks"]:
        options = [
            [t.counted(n) for n in OPEN_NUMBERS[t.kind]] if t.is_open else [t]
            for t in terms
            if not is_peak(t)
        ]
        return list(product(*options))[:12]
    plain = [parse_model(text) if text else () for text in BACKGROUNDS]
    # A background is what changes slowly beside the peaks.
    heights, widths = np.array([(abs(site.height), site.fwhm) for site in sites] or [(1, np.ptp(points.x))]).T
    slow = KNOT_SPACING * max(np.quantile(widths, 0.8), np.median(widths[heights > 0.05 * heights.max()]))
    knots = int(min(np.ptp(points.x) / (slow or np.inf) + 3, len(points) / 8, COUNTS["spline"][1]))
    splines = [
        (Term("spline", n),) for n in dict.fromkeys((knots, knots // 2, 6)) if 6 <= n <= len(points) / 8
    ]
    return splines[:1] + plain if len(sites) > whole.FEW else plain + splines


def _general(known: Constraints, terms: Terms) -> Constraints:
    """What holds for every peak alike, and for the background. The search keeps to that much."""
    ranges = dict(known.bounds) | {name: (value, value) for name, value in known.fixed.items()}
    if sum(term.number or 2 for term in terms if is_peak(term)) == 1:
        ranges = {
            name.removesuffix("1") if name[:-1] in ROLES else name: ends for name, ends in ranges.items()
        }
    return Constraints(
        start=known.start,
        bounds=ranges,
        share=tuple(role for role in known.share if role in ROLES and role != "center"),
    )


def _count(terms: Terms) -> int | None:
    """How many peaks the terms ask for, or None if that is open."""
    numbers = [term.number for term in terms if is_peak(term)]
    return None if None in numbers else sum(filter(None, numbers))


def _least_count(known: Constraints) -> int:
    numbered = (re.fullmatch(r"([a-z]+)(\d{1,3})", name) for name in known.names)
    return max((int(match[2]) for match in numbered if match and match[1] in {*ROLES, "area"}), default=0)


def _contest(
    terms: Terms, points: Points, known: Constraints, variable: str, count: int | None, seed: int
) -> tuple[Contest, Candidate]:
    kinds = {term.kind for term in terms if is_peak(term)}
    shapes = list(SHAPES)[:7] if "peaks" in kinds else list(kinds) if len(kinds) == 1 else ["pseudo_voigt"]
    shapes = [s for s in shapes if ROLES.intersection(known.names) <= set(SHAPES[s].parameters)] or shapes
    if points.x[0, 0] == points.x[0, -1]:
        raise InputError("Every point has the same x, so no peak can be placed. Check the choice of columns.")
    low, high = known.bounds.get("height", (-np.inf, np.inf))
    sign, clear = whole.likely_sign(points)
    signs = [1] if low >= 0 else [-1] if high <= 0 else [sign, -sign]
    if len(terms) == 1 and terms[0].kind != "peaks" and low < 0 < high:
        top, bottom = points.y.max(), -points.y.min()
        signs, clear = [1 if top >= bottom else -1], min(top, bottom) < 0.1 * max(top, bottom)
    points = without_lone_spikes(points)
    if count is None:
        points = with_noise_weights(points)
    points = whole.coarsened(whole.merged(points))
    sites = clear_sites(points, points.y, signs[0])
    fewer = whole.binned(points, sites)
    contest = Contest(fewer, _general(known, terms), variable, count, seed, clear)
    contest.known_sites[signs[0]] = sites
    return contest, contest.run(shapes, _backgrounds(terms, fewer, sites), signs)


def _stated(terms: Terms, best: Candidate) -> Terms:
    """The user's terms, in their order, with every choice filled in."""
    if [term.kind for term in terms] == ["peaks"]:
        return best.terms or (Term("constant"),)
    background = iter(best.spectrum.background)
    spare = len(best.scene) - sum(term.number or 0 for term in terms if is_peak(term))
    still_open, stated = sum(is_peak(term) and term.number is None for term in terms), []
    for term in terms:
        if not is_peak(term):
            stated.append(next(background))
            continue
        number = term.number
        if number is None:
            number = -(-spare // still_open)
            spare, still_open = spare - number, still_open - 1
        kind = best.spectrum.shape if term.kind == "peaks" else term.kind
        if number:
            stated.append(Term(kind, number) if term.is_open else term)
    return tuple(stated) or (Term("constant"),)


def _start(
    problem: Problem, known: Constraints, best: Candidate, seed: int, may_leave: bool
) -> np.ndarray | None:
    """`known` is resolved. With `may_leave`, peaks may lie outside the data or be wider than it."""
    model, spectrum = problem.curve.model, best.spectrum
    starts = [start_from(problem, known, spectrum, best.scene)]
    if centres := known_centres(model, known):
        # The user may know of a peak that is too weak to be found, so start from theirs as well.
        peaks = best.scene.peaks.copy()
        for centre in centres.values():
            if not (np.abs(peaks[:, CENTER] - centre) < 0.5 * peaks[:, FWHM]).any():
                unclaimed = np.abs(peaks[:, [CENTER]] - list(centres.values())).min(axis=1) / peaks[:, FWHM]
                width, level = np.median(peaks[:, FWHM]), np.interp(centre, spectrum.x, best.scene.residuals)
                peaks[np.argmax(unclaimed), :3] = best.sign * abs(level) or level, centre, width
        starts.append(start_from(problem, known, spectrum, replace(best.scene, peaks=peaks)))
    constrained = not peaks_are_alike(model, known)
    if len(starts) == 1 and not (may_leave and len(problem.curve.free) <= (16 if constrained else 7)):
        return starts[0]
    local = min((solve(problem, start) for start in starts), key=lambda solution: solution.cost)
    if len(problem.curve.free) > 16 or (local.converged and looks_like_noise(problem.residuals(local.theta))):
        return local.theta
    if len(model.peaks) == 1 and not (best.stretched or is_doubtful(local)):
        return local.theta  # A lone peak that explains nearly all has no rival, exact or not.
    return find_start(problem, known.start, seed, rounds=3, incumbent=local.theta)


def fit_peaks(
    terms: Terms, variables: tuple[str, ...], points: Points, known: Constraints, loss: Loss, seed: int
) -> Found:
    fit = _fit_open if any(term.is_open for term in terms) else _fit_stated
    return fit(terms, variables, points, known, loss, seed)


def _fit_open(
    terms: Terms, variables: tuple[str, ...], points: Points, known: Constraints, loss: Loss, seed: int
) -> Found:
    """The count, the shape or the background is to be chosen."""
    easier, numbers = for_search(points, loss), [term.number or 0 for term in terms if is_peak(term)]
    contest, best = _contest(terms, easier, known, variables[0], _count(terms), seed)
    least = max(_least_count(known), sum(numbers) + (len(numbers) > 1 and contest.count is None))
    if len(best.scene) < least:
        contest, best = _contest(terms, easier, known, variables[0], least, seed)
    model, rank = (
        build_model(_stated(terms, best), variables),
        partial(ranking, contest.candidates, best, contest.count is None),
    )
    resolved = (known if model.peaks else known.without(ROLES)).resolve(model)
    problem = Problem.of(model, resolved, points, loss)
    if not model.peaks:
        solution, notes = best_fit(problem, resolved.start, seed)
        return Found(solution, (*notes, "No peak stands out of the noise."), rank)
    # A count that was chosen belongs to these peaks, so they may not wander off and become others.
    start = _start(replace(problem, points=easier, loss=SQUARES), resolved, best, seed, False)
    assert start is not None
    solution = solve(fenced(problem, start, best.spectrum), start)
    trusted = len(model.peaks) <= whole.MOST_AT_ONCE and Judge.of(best.spectrum).is_plain(best.scene)
    if trusted and at_fence(solution, problem):
        free = solve(problem, solution.theta)
        solution = free if is_sound(free, best.spectrum, may_leave=False) else solution
    return Found(in_order(unfenced(solution, problem), resolved.start), (), rank)


def _fit_stated(
    terms: Terms, variables: tuple[str, ...], points: Points, known: Constraints, loss: Loss, seed: int
) -> Found:
    """Only the starts are to be found, and only if the user's own do not serve."""
    model = build_model(terms, variables)
    resolved = known.resolve(model)
    problem = Problem.of(model, resolved, points, loss)
    searched: list[tuple[np.ndarray | None, Spectrum]] = []

    def finder(easier: Problem, incumbent: np.ndarray | None) -> np.ndarray | None:
        if incumbent is not None and len(model.peaks) > 3:
            return None
        found = _contest(terms, easier.points, known, variables[0], _count(terms), seed)[1]
        searched.append((_start(easier, resolved, found, seed, True), found.spectrum))
        return searched[-1][0]

    solution, notes = best_fit(problem, resolved.start, seed, finder)
    if searched and (start := searched[0][0]) is not None and not is_sound(solution, searched[0][1]):
        held = solve(fenced(problem, start, searched[0][1]), start)
        solution = in_order(unfenced(held, problem), resolved.start) if held.converged else solution
    return Found(solution, notes)
