"""Of the solutions that draw the same curve, the one nearest the start, or that people would write."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations, product
from typing import Any

import numpy as np

from gradfit.models.functions import compute
from gradfit.models.graph import walk
from gradfit.problem.curve import Layout
from gradfit.problem.problem import Problem
from gradfit.search.black_box_form import natural_form
from gradfit.search.features import even_spacing, thinned
from gradfit.search.starts import PERIODIC
from gradfit.search.symmetries import Symmetries, Wave, exchanges, in_order, symmetries
from gradfit.solvers.local import solve, solve_holding
from gradfit.solvers.marquardt import Settings
from gradfit.solvers.minimise import minimise, minimise_each
from gradfit.solvers.scales import SCALE_TOLERANCE
from gradfit.solvers.solution import Solution

_MATCH = Settings(tolerance=0, evaluations=6, damping=0, project=1)  # Solves the linear parameters.
_MIRROR = Settings(tolerance=1e-3, evaluations=20, project=1)
SAME_COST = 1e-7  # As a share of a converged fit's.
SAME_ROBUST_COST = 10 * SCALE_TOLERANCE  # A robust cost moves with its scale, which is found anew.
ANGLE_ROUNDING = 8 * np.finfo(float).eps  # What the few operations that make an angle lose of it.
# Shares of the data's sum of squares: what a converged fit of exact data leaves, and what `_MATCH` does.
ROUNDING, SAME_CURVE = 1e-24, 1e-16
MOST_FLIPS, FEW_SIGNS = 3, 8  # Signs are changed three at a time, unless the combinations are too many.
PHASE_ROUNDING, MOST_ROUNDING = 1e-20, 1e-6  # Such shares again: from where phases are held, and the limit.
ALIASED_STEP = np.pi / 2  # From point to point. Beyond it, the square of a sine is an alias.
MOST_COMPARED = 2048  # Points, at which two curves are compared.


def _wrong_signs(theta: np.ndarray, start: np.ndarray, found: Symmetries) -> np.ndarray:
    wrong = (theta < 0) != (start < 0)
    wrong[found.phases] = False
    return wrong


def _alternatives(
    problem: Problem, theta: np.ndarray, start: np.ndarray, found: Symmetries
) -> Iterator[np.ndarray]:
    """Parameters that may draw the same curve once the linear ones are solved again."""
    phases = {wave.phase: wave for wave in found.waves if wave.phase is not None}
    wrong = [k for k in np.flatnonzero(_wrong_signs(theta, start, found)).tolist() if k in found.signed]
    for size in range(1, 1 + (MOST_FLIPS if len(wrong) < FEW_SIGNS else 1)):
        for flipped in combinations(wrong, size):
            own = [phase for phase, wave in phases.items() if set(wave.rates) & set(flipped)]
            for chosen in {flipped, (*flipped, *own)}:
                changed = theta.copy()
                changed[list(chosen)] *= -1
                yield changed
                for k in (own or [*phases])[:1]:  # Where no linear amplitude can make up for the sign.
                    half_turn = phases[k].turn(problem.curve, changed, problem.points.extent[1]) / 2
                    yield changed + half_turn * (np.arange(theta.size) == k)
    for wave in found.waves:
        yield from _lowest_alias(problem, theta, wave)
        turn = np.nan if wave.phase is None else wave.turn(problem.curve, theta, problem.points.extent[1])
        if wave.phase is not None and np.isfinite(turn):
            for shift in np.arange(4) * turn / 4:  # A quarter turns sin² upside down.
                changed, top = theta.copy(), start[wave.phase] + turn / 2
                changed[wave.phase] = top - (top - theta[wave.phase] - shift) % turn
                yield changed


def _swept(problem: Problem, theta: np.ndarray, wave: Wave) -> float:
    first, last = wave.angle_at(problem.curve, theta, np.array(problem.points.extent)).tolist()
    return abs(last - first)


def _may_be_alias(first: float, second: float) -> bool:
    """From the angles at two points. Unless they coincide, a grid's step is no longer than their gap."""
    return not 0 < abs(second - first) <= ALIASED_STEP


def _lowest_alias(problem: Problem, theta: np.ndarray, wave: Wave) -> Iterator[np.ndarray]:
    """On a grid, a wave that goes more than half its period from point to point equals a slower one."""
    curve, (low, high), x = problem.curve, problem.points.extent, problem.points.x[0]
    if not _may_be_alias(*wave.angle_at(curve, theta, x.take([0, 1], mode="wrap"))) or not (
        step := even_spacing(x)
    ):
        return
    ends = np.array([low, low + step])
    first, second = wave.angle_at(curve, theta, ends)
    # The period is 2π or, as for sin², π. A rate is a frequency or a period.
    for period, rate, power in product((2 * np.pi, np.pi), wave.rates, (1, -1)):
        if not (excess := period * np.round((second - first) / period)):
            continue
        changed = theta.copy()
        changed[rate] *= 2.0**power
        own = np.diff(wave.angle_at(curve, changed, ends))[0] - (second - first)  # Its share of the step.
        changed[rate] = theta[rate] * (1 - excess / own) ** power
        if wave.phase is None:
            yield changed
            continue
        lag = (first - wave.angle_at(curve, changed, np.array(low))) / (2 * np.pi)
        drift = lag * wave.turn(curve, changed, high)
        for sign in (1, -1):
            yield changed + sign * drift * (np.arange(theta.size) == wave.phase)


def _distance(problem: Problem, theta: np.ndarray, start: np.ndarray, found: Symmetries) -> tuple[float, ...]:
    """From the start: in the waves' speeds, then the signs of widths and rates, of amplitudes, and phases.

    Numbers are rounded, so that a later one decides where an earlier one differs only by rounding.
    """
    wrong, speeds = _wrong_signs(theta, start, found), 0.0
    for wave in found.waves:
        stated = _swept(problem, np.where(start, start, theta), wave) if start[wave.rates].all() else 0.0
        speeds += abs(float(f"{_swept(problem, theta, wave):.3g}") - float(f"{stated:.3g}"))
    return (
        float(f"{speeds:.3g}"),
        wrong[found.signed].sum(),
        wrong.sum() if found.phases else 0,
        sum(float(f"{abs(theta[k] - start[k]):.6g}") for k in found.phases),
    )


def _is_odd(problem: Problem, theta: np.ndarray, start: list[float], wave: Wave) -> bool:
    """Whether the wave may be upside down, half a turn from its start in its phase, or an alias."""
    leaves: dict[str, Any] = problem.curve.named(theta)
    leaves[problem.curve.model.variables[0]] = problem.points.x[0].take([0, 1, 1], mode="wrap")
    if (k := wave.phase) is not None:
        leaves[problem.curve.free[k]] = np.array([theta.item(k), theta.item(k), start[k]])
    first, second, as_started = compute(wave.angle, leaves).tolist()
    upside_down = any((theta[k] < 0) != (start[k] < 0) for k in wave.amplitudes)
    return _may_be_alias(first, second) or upside_down or abs(second - as_started) > np.pi


def canonicalise(solution: Solution, given: Mapping[str, float], natural: bool = True) -> Solution:
    """With the signs, phases and order of the user's starts and, for the rest, the `natural` ones.

    Without `natural`, only a nonlinear parameter that has left its start's sign or place is brought back.
    """
    problem, layout = solution.problem, solution.problem.curve.layout
    if not math.isfinite(solution.cost):
        return solution
    found, values, start = symmetries(layout), solution.theta.tolist(), _start_of(layout, given)
    wrong = [k for k in found.signed if (values[k] < 0) != (start[k] < 0) and k not in found.phases]
    wrong = wrong if natural else [k for k in wrong if start[k]]
    if wrong and layout.evaluator.is_compiled and not found.waves and any(start[k] for k in wrong):
        solution = _turned_back(solution, wrong)
        wrong = wrong[1:]  # One sign alone has no other combination to try.
    if wrong or (natural and any(_is_odd(problem, solution.theta, start, wave) for wave in found.waves)):
        solution = _moved(solution, canonical_values(problem, solution.theta, given))
    if not given and layout.evaluator.is_compiled and not layout.model.peaks:
        solution = _as_people_write(solution, found)
    if layout.model.peaks or not given.keys() >= layout.index.keys():
        return in_order(solution, given) if found.exchangeable_terms else solution
    return _in_order_of(solution, start) if exchanges(layout) else solution


def _as_people_write(solution: Solution, found: Symmetries) -> Solution:
    """With no start to follow: positive values, and of two rates that can change places, the larger first."""
    layout = solution.problem.curve.layout
    negative = [k for k in found.signed if solution.theta[k] < 0]
    for k in negative[:MOST_FLIPS] if negative and not (found.waves or _hides_waves(layout)) else ():
        solution = _turned_back(solution, [k]) if solution.theta[k] < 0 else solution
    for pairs in () if found.exchangeable_terms else exchanges(layout):
        both = solution, _exchanged(solution, pairs)
        ranks = [((one.theta < 0).sum(), -one.theta[min(min(pairs))]) for one in both]
        solution = both[ranks.index(min(ranks))]
    return solution


def _exchanged(solution: Solution, pairs: list[tuple[int, int]]) -> Solution:
    theta, (ones, others) = solution.theta.copy(), map(list, zip(*pairs, strict=True))
    theta[ones + others] = theta[others + ones]
    return _moved(solution, theta, [k for k in ones + others if not solution.problem.curve.layout.linear[k]])


def _turned_back(solution: Solution, wrong: list[int]) -> Solution:
    """Fit again with these signs changed. A mirror image that is not exact, like a sigmoid's on a sloping
    baseline, is a minimum of its own, and often the poorer one."""
    theta = solution.theta.copy()
    theta[wrong] *= -1
    end = minimise(solution.problem, theta, _MIRROR)[0]
    if (end.theta[wrong] * theta[wrong] < 0).all():  # They have crossed again, so the data need them there.
        return solution
    other = _moved(solution, end.theta)
    has_stayed = (other.theta[wrong] * theta[wrong] > 0).any()
    return other if has_stayed or other.cost < (1 - SAME_COST) * solution.cost else solution


def canonicalise_afresh(solution: Solution, given: Mapping[str, float]) -> Solution:
    """`canonicalise`, after a search, which may have left a phase anywhere that no graph shows."""
    if _hides_waves(solution.problem.curve.layout) and math.isfinite(solution.cost):
        solution = _moved(solution, canonical_values(solution.problem, solution.theta, given))
    return canonicalise(solution, given)


def _start_of(layout: Layout, given: Mapping[str, float]) -> list[float]:
    """0 where there is none, which asks for a positive value. A peak's area needs a positive width."""
    if layout.model.peaks and given:
        given = {**given, **{peak.names["fwhm"]: 0.0 for peak in layout.model.peaks}}
    return [given.get(name, 0.0) for name in layout.free]


def _hides_waves(layout: Layout) -> bool:
    """`symmetries` reads waves only from a graph in one variable."""
    nodes = walk(*(piece.node for piece in layout.pieces)) if len(layout.model.variables) > 1 else ()
    return not layout.evaluator.has_graph or any(node.op in PERIODIC for node in nodes)


def _moved(solution: Solution, theta: np.ndarray, held: list[int] | None = None) -> Solution:
    """The fit from `theta`, if it is just as good. Parameters that are `held` stay while the rest adapt."""
    problem, found = solution.problem, symmetries(solution.problem.curve.layout)
    if theta is solution.theta or (theta != theta.clip(*problem.bounds)).any():
        return solution
    error = _rounding_error(problem, solution.theta, found)
    margin = (SAME_ROBUST_COST if problem.estimates_scale else SAME_COST) * solution.cost
    margin += (error + ROUNDING) * problem.points.power
    most = solution.cost + margin + math.sqrt(error * problem.points.power) * math.sqrt(solution.cost)
    if held:
        if not (other := solve_holding(problem, theta, held)).cost <= most:
            return solution
        theta = other.theta
    # Far from x = 0, rounding alone would move a phase by many turns.
    other = solve_holding(problem, theta, found.phases) if error > PHASE_ROUNDING else solve(problem, theta)
    if other.converged >= solution.converged and other.cost <= most:
        return replace(other, trace=np.vstack([solution.trace[:-1], other.trace[-1:]]))
    return solution


def _in_order_of(solution: Solution, start: list[float]) -> Solution:
    """Exchange like parts of the model until no exchange brings the values nearer to the start."""
    layout = solution.problem.curve.layout
    for _ in layout.free:
        before = solution
        for pairs in exchanges(layout):
            if _have_crossed(solution, start, pairs):
                solution = _exchanged(solution, pairs)
        if solution is before:
            break
    return solution


def _have_crossed(solution: Solution, start: list[float], pairs: list[tuple[int, int]]) -> bool:
    value, layout = solution.theta.item, solution.problem.curve.layout
    if not layout.evaluator.has_graph:
        # Any pair is suspect and trials are dear, so each must be nearer the other's start.
        ((i, j),) = pairs
        return all(abs(value(a) - start[b]) < abs(value(a) - start[a]) for a, b in ((i, j), (j, i)))
    agreement = {
        (i, j): (value(i) - value(j)) * (start[i] - start[j]) for i, j in pairs if not layout.linear[i]
    }
    if min(agreement.values(), default=0.0) >= 0:
        return False
    # Positions and widths may disagree. Each counts by its effect on the curve.
    effect = solution.problem.gram(solution.theta).diagonal()
    return sum((effect[i] + effect[j]) * product for (i, j), product in agreement.items()) < 0


def _rounding_error(problem: Problem, theta: np.ndarray, found: Symmetries) -> float:
    """The share of the curve's sum of squares by which rounding in the waves' angles can change it."""
    unshifted = theta.copy()
    unshifted[found.phases] = 0
    ends = np.array(problem.points.extent)
    angles = [
        wave.angle_at(problem.curve, values, ends) for wave in found.waves for values in (theta, unshifted)
    ]
    return float(min(MOST_ROUNDING, (ANGLE_ROUNDING * np.abs(angles).max(initial=0.0)) ** 2))


@np.errstate(all="ignore")
def canonical_values(problem: Problem, theta: np.ndarray, given: Mapping[str, float]) -> np.ndarray:
    """Values that draw the same curve, with the canonical signs and phases. Nothing is refitted."""
    layout = problem.curve.layout
    found, start = symmetries(layout), np.array(_start_of(layout, given))
    if _hides_waves(layout):
        theta = natural_form(problem, theta, start)
    if not layout.evaluator.has_graph:
        return theta
    sample = thinned(problem.points, MOST_COMPARED)
    drawn = Problem(
        problem.curve, replace(sample, y=problem.on(sample).predict(theta), weights=None), problem.bounds
    )
    negligible = (SAME_CURVE + _rounding_error(problem, theta, found)) * drawn.points.power
    for _ in range(2 * theta.size):
        others = np.array([t for t in _alternatives(problem, theta, start, found) if np.isfinite(t).all()])
        if not others.size:
            break
        # Only the linear parameters may move, or a poor candidate would just slide back.
        held = np.where(layout.linear == 0, others.clip(*problem.bounds)[:, None], problem.bounds)
        ends = minimise_each(drawn, others, _MATCH, held)
        same = ends.theta[ends.cost <= negligible]
        best = min([theta, *same], key=lambda candidate: _distance(problem, candidate, start, found))
        if best is theta:
            break
        theta = best
    return theta
