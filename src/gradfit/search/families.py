"""Choosing a degree, a number of decays or a whole family of curves."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from gradfit.data.points import Points
from gradfit.errors import InputError
from gradfit.lazy import lazy
from gradfit.models.constraints import Constraints
from gradfit.models.graph import parameter, variable
from gradfit.models.language import Term, Terms, parse_model
from gradfit.models.losses import SQUARES, Loss
from gradfit.models.model import build_model
from gradfit.search import features
from gradfit.search.peaks.search import fit_peaks
from gradfit.search.ranking import Found, Rival, has_bump, rivals, scores
from gradfit.search.single import best_fit, for_search
from gradfit.search.trials import JUDGED_POINTS, MOST_ROUNDS, find_start
from gradfit.solvers.local import THOROUGH, solve
from gradfit.solvers.problem import Problem
from gradfit.solvers.solution import Solution

MOST_POINTS = 100_000  # More would not change the choice.
LADDERS = {
    "poly": range(21),
    "spline": (4, 5, 6, 8, 10, 13, 17, 22, 28, 36, 46, 60, 80, 110, 150, 200),
    "exponential": range(1, 7),
    "sine": range(1, 11),
}
# What `auto` tries besides peaks. Of two that fit alike, the earlier wins.
FAMILIES = (
    "constant",
    "line",
    "poly(2)",
    "poly(3)",
    "poly(4)",
    "poly(5)",
    "poly(6)",
    "exponential",
    "exponential + constant",
    "exponentials(2)",
    "exponentials(2) + constant",
    "power_law",
    "power_law + constant",
    "michaelis_menten",
    "logistic",
    "logistic + constant",
    "dose_response",
    "sine",
    "sine + constant",
    "sine + line",
    "sines(2) + constant",
    "damped_sine",
    "damped_sine + constant",
    "gaussian",
    "gaussian + constant",
    "lorentzian + constant",
)
_BRIEF = THOROUGH._replace(tolerance=1e-9, evaluations=60)
_NUDGE = _BRIEF._replace(evaluations=12)  # After a search on a sample, among points that are slow to fit.
NEED_POSITIVE_X = ("power_law", "michaelis_menten", "dose_response")


class Tryouts:
    """Models fitted to the same points by least squares, to be compared."""

    def __init__(
        self, points: Points, variables: tuple[str, ...], known: Constraints, loss: Loss, seed: int
    ) -> None:
        points = for_search(points, loss)
        if len(points) > MOST_POINTS:
            points = points.take(
                features.sample_rows(features.interest(points.y), MOST_POINTS, np.random.default_rng(seed))
            )
        self.points = points
        self.variables, self.known, self.seed = variables, known, seed
        self.solutions: list[Solution] = []
        self.refusal: InputError | None = None
        self._ranked: list[tuple[Solution, float]] = []
        self._settled: Solution | None = None

    @lazy
    def _outline(self) -> features.Outline:
        return features.Outline(self.points.y)

    def enter(self, terms: Terms, rounds: int) -> Solution | None:
        """None where the model does not suit the constraints, has too many parameters or is undefined."""
        try:
            model = build_model(terms, self.variables)
            known = self.known.resolve(model)
            problem = Problem.of(model, known, self.points)
            if problem.curve.layout.is_linear:
                solution = solve(problem, np.zeros(len(problem.curve.free)))
            elif (
                start := find_start(problem, known.start, self.seed, rounds, outline=self._outline)
            ) is None:
                return None
            else:
                solution = solve(problem, start, _BRIEF if len(self.points) <= JUDGED_POINTS else _NUDGE)
        except InputError as error:
            self.refusal = self.refusal or error
            return None
        if np.isfinite(solution.cost):
            self.solutions.append(solution)
        return solution

    def ranked(self) -> list[tuple[Solution, float]]:
        if not self.solutions:
            raise self.refusal or InputError("None of the models is finite on this data.")
        if {solution for solution, _ in self._ranked} != set(self.solutions):
            # A fit that runs away is some simpler model in disguise.
            found = scores(self.solutions) + [0.0 if own.converged else 10.0 for own in self.solutions]
            best, *others = np.argsort(found, kind="stable").tolist()
            self._ranked = [(self.solutions[best], 0.0)]
            self._ranked += [(self.solutions[k], float(found[k] - found[best])) for k in others]
        return self._ranked

    def is_settled(self) -> bool:
        """Whether the leader leaves only noise, with no bump in it."""
        leader = self.ranked()[0][0]
        if leader.cost <= 1e-26 * self.points.power or leader is self._settled:
            return True
        residuals = self.points.y - leader.problem.predict(leader.theta)
        if not features.looks_like_noise(self.points.weigh(residuals)):
            return False
        if len(self.variables) == 1 and has_bump(self.points.weigh(residuals)):
            return False
        self._settled = leader
        return True

    def conclude(self, points: Points, loss: Loss) -> Found:
        """Fit the leader to the real points, with the real loss."""
        ranked = self.ranked()
        leader = ranked[0][0]
        known = self.known.resolve(leader.problem.curve.model)
        problem = Problem.of(leader.problem.curve.model, known, points, loss)
        start = problem.curve.from_user(leader.problem.curve.named(leader.theta))
        if problem.curve.model.peaks:
            problem = replace(problem, bounds=leader.problem.bounds)

        def finder(easier: Problem, incumbent: np.ndarray | None) -> np.ndarray | None:
            if problem.curve.model.peaks or (incumbent is None and self.is_settled()):
                return start
            return find_start(easier, known.start, self.seed, incumbent=start)

        solution, notes = best_fit(problem, known.start, self.seed, finder)
        margins = [(rival.problem.curve.model.text, margin) for rival, margin in ranked]
        return Found(solution, notes, partial(rivals, margins))


def choose_numbers(
    terms: Terms, variables: tuple[str, ...], points: Points, known: Constraints, loss: Loss, seed: int
) -> Found:
    """Raise each open number in turn until it has stopped paying for a while."""
    tryouts = Tryouts(points, variables, known, loss, seed)
    open_places = [k for k, term in enumerate(terms) if term.is_open]
    current = tuple(term.counted(LADDERS[term.kind][0]) if term.is_open else term for term in terms)
    for place in open_places * min(2, len(open_places)):
        idle, linear = 0, terms[place].kind in ("poly", "spline")
        for number in LADDERS[terms[place].kind]:
            solution = tryouts.enter(
                (*current[:place], terms[place].counted(number), *current[place + 1 :]), MOST_ROUNDS
            )
            if not tryouts.solutions:
                continue
            idle = 0 if solution is tryouts.ranked()[0][0] else idle + 1
            # A polynomial may skip several powers.
            if idle >= (2 if linear else 1) and (tryouts.is_settled() or (idle >= 2 and not linear)):
                break
        current = tryouts.ranked()[0][0].problem.curve.model.terms
    return tryouts.conclude(points, loss)


def _families(points: Points) -> Iterator[Terms]:
    for text in FAMILIES:
        if points.extent[0] >= 0 or not text.startswith(NEED_POSITIVE_X):
            yield parse_model(text)
    low, high = points.extent
    if abs(low) > 3 * (high - low):  # On years or timestamps, an amplitude at x = 0 would overflow.
        decay = f"amplitude*exp(-(x {'-' if low > 0 else '+'} {abs(low)!r})/tau)"
        yield from map(parse_model, (decay, f"{decay} + constant"))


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


def choose_family(
    variables: tuple[str, ...], points: Points, known: Constraints, loss: Loss, seed: int
) -> Found:
    tryouts = Tryouts(points, variables, known, loss, seed)
    if len(variables) > 1:
        tryouts.enter(plane(variables), 0)
        return tryouts.conclude(points, loss)
    for terms in _families(points):
        tryouts.enter(terms, 1)
    for contender, _ in tryouts.ranked()[: 2 if tryouts.is_settled() else 8]:
        if not contender.problem.curve.layout.is_linear:
            tryouts.enter(contender.problem.curve.model.terms, 3)
    leader, shapes = tryouts.ranked()[0][0], list[Rival]()
    suggests_peaks = leader.problem.curve.model.peaks or leader.theta.size > 5 or not tryouts.is_settled()
    if suggests_peaks and len(points) > 6 and np.ptp(points.x[0]):
        with suppress(InputError):  # The constraints may name the parameters of another family.
            solution, _, ranking = fit_peaks(
                (Term("peaks", None),), variables, tryouts.points, known, SQUARES, seed
            )
            # The lone peaks were only scouts: they have not been checked for being spikes or backgrounds.
            tryouts.solutions = [s for s in tryouts.solutions if not s.problem.curve.model.peaks] + [solution]
            shapes = ranking()
    found = tryouts.conclude(points, loss)
    if not shapes or shapes[0].model != found.solution.problem.curve.model.text:
        return found
    others = [rival for rival in found.rank() if rival.model not in {shape.model for shape in shapes}]
    return found._replace(rank=sorted([*shapes[:4], *others], key=lambda rival: rival.behind).copy)
