"""The default interval. The noise sets how far the cost may rise, and the model's profile where that is.

Where the model is nearly linear that is the value ± a half-width, which a few evaluations can tell.
"""

import math
from collections.abc import Iterator, Sequence
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from gradfit.data.sums import dot
from gradfit.errors import InputError
from gradfit.inference.covariance import Covariance
from gradfit.inference.estimate import Interval
from gradfit.inference.profile import ends_of_free, valley_of
from gradfit.inference.standard_errors import ParameterErrors, StandardErrors
from gradfit.inference.student import NORMAL_95
from gradfit.inference.widths import NoiseModel, Widths
from gradfit.lazy import lazy
from gradfit.models.calling import check_unchanged
from gradfit.models.graph import Node
from gradfit.noise.chance import FREQUENCIES, chance_level, tries_for
from gradfit.noise.pattern import WHITE, Character, Findings
from gradfit.search.ranking import Alternatives
from gradfit.solvers.profile import Valley
from gradfit.solvers.solution import Solution

SLIGHT = 0.1  # Of the half-width. Ends that would move by less stay symmetric.
PROBE = 0.2  # Of the half-width: the step over which a bend is measured. A longer one might cross a pole.
PRECISION = 3e-3  # Of a profile's end, as a share of its distance.
MOST_SKEW = 3.0  # Beyond it, the second order says no more than that an end lies far away.
LEAST_PROBED = 1e-20  # Of the data's sum of squares. The bend over a shorter step is lost in rounding.
# The work of profiling every parameter, in multiplications: about half a second's, and a call from Python.
MOST_WORK, PYTHON_CALL = 1e8, 3e6
FEWEST_INDEPENDENT = 12  # Points, as which correlated ones count. With fewer, no peak would beat chance.
_SIGNS = np.array([[-1.0], [1.0]])


class Effort(Enum):
    """How closely the intervals follow a model's nonlinearity."""

    TANGENT = "tangent"  # Not at all, since the model or the points are not at hand.
    BEND = "bend"  # To second order, by two evaluations for each quantity.
    PROFILE = "profile"  # By refits.


class FreeIntervals(NamedTuple):
    ends: list[Interval]
    is_straight: bool = False  # Whether the model is unbounded, and nearly linear across all of them.
    by_chance: Sequence[int] = ()  # The amplitudes that a search could have found in noise.


class Uncertainty(Widths):
    """The standard errors of one fit, and its intervals."""

    shared: Sequence[int] = ()  # The parameters that other curves of a joint fit have too.

    def __init__(
        self,
        solution: Solution,
        covariance: Covariance | None = None,
        errors: ParameterErrors | None = None,
        noise_model: NoiseModel | None = None,
        effort: Effort | None = None,
        usual: Character = WHITE,
        alternatives: Alternatives = list,
    ) -> None:
        self.solution, self._covariance, self._errors = solution, covariance, errors
        self._noise_model, self._effort, self._usual, self._rivals = noise_model, effort, usual, alternatives
        self.intervals: dict[str, Interval] = {}  # By formula, as they were found or saved.

    def __getstate__(self) -> dict[str, Any]:
        return {"rivals": self.rivals} | vars(self) | {"_rivals": list}

    def about(self, node: Node) -> tuple["Uncertainty", Node]:
        """What answers for this formula, and in which terms. A fit of many groups asks only a few of them."""
        return self, node

    def along(self, x: np.ndarray) -> Iterator[tuple["Uncertainty", Any, np.ndarray]]:
        """Likewise for the curve at x: what answers for which of the points, and their x in its terms."""
        yield self, slice(None), x

    def of_group(self, k: int) -> "Uncertainty":
        return self

    @property
    def findings(self) -> Findings | None:
        return self.noise.findings if self.noise else None

    @lazy
    def rivals(self) -> list[tuple[StandardErrors, float]]:
        """The same peaks in other forms that fit about as well, and how far each is behind."""
        return [(StandardErrors(solution), behind) for solution, behind in self._rivals()]

    @lazy
    def effort(self) -> Effort:
        problem, p = self.solution.problem, self.solution.theta.size
        try:
            check_unchanged(problem.curve.model, 0.0 if self.absolute else math.sqrt(self.variance))
        except InputError:
            return Effort.TANGENT
        work = len(problem.points) * p * (p + 100) + (0 if problem.is_compiled else PYTHON_CALL)
        work *= p if problem.evaluator.has_exact_derivatives else p * p
        found = Effort.PROFILE if work < MOST_WORK else Effort.BEND
        return self._effort or (found if math.isfinite(self.solution.cost) else Effort.TANGENT)

    @lazy
    def valley(self) -> Valley:
        return valley_of(self, PRECISION, self.noise)

    @lazy
    def limits(self) -> np.ndarray:
        """The free parameters' bounds. A peak's width needs none to be fitted, but is never negative."""
        found, layout = self.solution.problem.bounds.copy(), self.solution.problem.curve.layout
        for k in (layout.index.get(peak.names["fwhm"]) for peak in layout.model.peaks):
            if k is not None and self.free_values[k] > 0:
                found[0, k] = max(found[0, k], 0.0)
        return found

    def bend(self, step: np.ndarray, reach: float) -> tuple[float, float]:
        """How the curve's velocity changes over a step of length `reach`: along itself, and in all."""
        problem, theta = self.weighted, self.solution.theta
        least = max(LEAST_PROBED, (1e3 * problem.evaluator.accuracy) ** 2) * problem.points.power
        if problem.curve.layout.is_linear or not reach**2 > least:
            return 0.0, 0.0
        if (np.abs(step) * PROBE > np.abs(problem.bounds - theta)).any():
            return 0.0, math.inf if problem.evaluator.has_exact_derivatives else 0.0
        below, here, above = (problem.residuals(theta + side * PROBE * step) for side in (-1, 0, 1))
        bend, tangent = (above + below - 2 * here) / (PROBE**2 * reach), (above - below) / (2 * PROBE * reach)
        along = dot(bend, tangent) / (1.0 if problem.blocks else dot(tangent, tangent) or 1.0)
        return along if math.isfinite(along) else 0.0, math.sqrt(dot(bend, bend))

    def step_to(self, gradient: np.ndarray, half: float) -> tuple[np.ndarray, float]:
        """The step in `theta` to a quantity's upper end, with the other parameters following; its length."""
        part = gradient @ self.factor.root
        return self.factor.root @ part * (half / (part @ part)), half / math.sqrt(part @ part)

    def sides(self, step: np.ndarray, skew: float, bend: float) -> tuple[np.ndarray, bool]:
        """Where the ends lie, in half-widths, and whether a profile would place them better."""
        problem, theta = self.solution.problem, self.solution.theta
        is_cut = not problem.curve.layout.is_linear and (np.abs(step) > np.abs(problem.bounds - theta)).any()
        # A bound alone is not worth hundreds of calls of a function that cannot be traced.
        is_curved = (is_cut and problem.evaluator.has_exact_derivatives) or not abs(
            skew
        ) / 2 + bend**2 / 4 < SLIGHT
        # A quantity with this skew is linear on a shifted logarithmic scale.
        skew = min(max(skew, -MOST_SKEW), MOST_SKEW)
        sides = np.expm1([-skew, skew]) / skew if abs(skew) / 2 >= SLIGHT else np.array([-1.0, 1.0])
        return sides, bool(is_curved) and self.effort is Effort.PROFILE

    @lazy
    @np.errstate(all="ignore")
    def free(self) -> FreeIntervals:
        values, stderr, problem = np.array(self.free_values), np.array(self.stderr), self.solution.problem
        halves = self.student * stderr
        if self.noise is not None:
            halves = np.where(stderr < np.inf, self.half_widths(self.directions), np.inf)
        # Each end takes the variance that it would have there, as in Wilson's interval for few counts.
        shifts = NORMAL_95**2 / 2 * self.noise_model.variance_derivative
        ends, is_straight, by_chance = values + shifts + _SIGNS * np.hypot(halves, shifts), False, list[int]()
        if self.effort is not Effort.TANGENT and (
            problem.loss.takes_trials or not problem.curve.layout.is_linear
        ):
            is_straight, by_chance = self._follow(values, halves, ends)
        ends = np.minimum(np.maximum(ends, self.limits[0]), self.limits[1])
        return FreeIntervals(list(zip(*ends.tolist(), strict=True)), is_straight, by_chance)

    def _follow(self, values: np.ndarray, halves: np.ndarray, ends: np.ndarray) -> tuple[bool, list[int]]:
        """Moves the `ends` to where the model puts them."""
        root, is_open, by_chance = self.factor.root, halves == np.inf, list[int]()
        reach = np.where(is_open, 0.0, halves / np.hypot.reduce(self.directions @ root, 1, initial=0.0))
        # One step that moves all the parameters at once spares most fits a step for each.
        most, curved = reach.max(initial=0.0), is_open & (self.effort is Effort.PROFILE)
        is_straight = self.bend(np.hypot.reduce(root, 1, initial=0.0) * most, most)[1] < 1.5 * SLIGHT
        if not (is_free := is_straight and bool(np.isinf(self.solution.problem.bounds).all())):
            for k in np.flatnonzero(reach > 0).tolist():
                step, _ = self.step_to(self.directions[k], halves[k])
                along, bend = (0.0, 0.0) if is_straight else self.bend(step, reach[k])
                sides, curved[k] = self.sides(step, -along, bend)
                ends[:, k] = values[k] + halves[k] * sides if sides.sum() else ends[:, k]
        rises = np.where(reach > 0, reach**2, self.student**2 * self.variance)
        # Near a probability of 0 or 1 the likelihood is far from a parabola, however straight the model is.
        curved |= self.solution.problem.loss.takes_trials and self.effort is Effort.PROFILE
        if curved.any():
            ends[:, curved] = ends_of_free(self, self.valley, np.flatnonzero(curved), rises[curved])
        dof = math.inf if self.absolute else self.dof
        if self.noise and self.noise.ceiling is None and (rho := self.noise.findings.rho):
            dof = max(self.dof * (1 - rho) / (1 + rho), min(self.dof, FEWEST_INDEPENDENT))
        highest = chance_level(FREQUENCIES * len(self.solution.problem.points), dof) / self.student
        # Where the variance follows the curve, a dip to no counts at all seems to have no error.
        is_weak = (np.abs(values) < highest * halves) | (curved & self.solution.problem.loss.models_variance)
        for k in np.flatnonzero((ends[0] * ends[1] > 0) & is_weak).tolist():
            if level := self._chance(k, np.flatnonzero(is_weak).tolist(), rises[k], dof):
                inner = min(abs(values[k]) - level * halves[k], -SLIGHT * halves[k])
                ends[int(values[k] < 0), k], by_chance = np.sign(values[k]) * inner, [*by_chance, k]
        return is_free, by_chance

    def _chance(self, k: int, weak: list[int], rise: float, dof: float) -> float:
        """The half-widths that an amplitude would need to beat what a search finds in noise; 0 if it does."""
        problem, layout = self.solution.problem, self.solution.problem.curve.layout
        scales = [
            j for j in weak if (layout.linear[j] or not layout.linear.any()) and j not in layout.coefficients
        ]
        # A sine and a cosine of one frequency vanish only together.
        partners = sorted((j for j in scales if j != k), key=lambda j: abs(j - k))[:2]
        for amplitudes in ([k], *([k, j] for j in partners)) if k in scales else ():
            if tries := tries_for(problem, self.solution.theta, amplitudes, self.shared):
                level = chance_level(tries, dof) / self.student
                return level if self.valley.rise_at(amplitudes, 0.0) < level**2 * rise else 0.0
        return 0.0
