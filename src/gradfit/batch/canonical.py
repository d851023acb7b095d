"""The canonical form of a stack's solutions.

The rules are those of a single fit. Curves whose signs, phases and order are alike need the same change, so
one of them is put in canonical form and the others follow its example.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gradfit.batch import local
from gradfit.problem.likelihoods import SQUARES
from gradfit.problem.problem import Problem
from gradfit.problem.stack import StackedProblem
from gradfit.search.canonical import ALIASED_STEP, SAME_COST, canonicalise
from gradfit.search.symmetries import exchanges, symmetries
from gradfit.solvers.marquardt import CONVERGED, Settings
from gradfit.solvers.scales import SCALE_TOLERANCE
from gradfit.solvers.solution import Solution
from gradfit.solvers.stack import StackedSolution

_MATCH = Settings(tolerance=1e-12, evaluations=3, damping=0, project=1)  # Solves the linear parameters.
SAME_VALUE = 1e-6  # As a share of the value, or of half a turn.
ROUNDING = 1e-18  # Of the data's sum of squares.
SLACK = 1e4  # A fit that stopped at the problem's tolerance may be so many times as far from its minimum.


def canonicalise_stack(solved: StackedSolution) -> StackedSolution:
    """In place."""
    traits, odd = list(_traits(solved)), np.zeros(len(solved), bool)
    for trait, is_wrong in traits:
        odd |= is_wrong and trait != 0
    if not (rows := np.flatnonzero(odd & np.isfinite(solved.cost))).size:
        return solved
    if not (rows := rows[solved.converged[rows] | solved[rows].has_signal]).size:  # Noise has no one form.
        return solved
    table = np.array([np.broadcast_to(trait, len(solved))[rows] for trait, _ in traits], float)
    kinds = np.unique(np.nan_to_num(table), axis=1, return_inverse=True)[1].ravel()
    for alike in np.split(rows[np.argsort(kinds, kind="stable")], np.bincount(kinds).cumsum()[:-1]):
        old = solved[alike]
        if (theta := _by_example(old)) is None:
            theta = old.theta.copy()
            for k in np.flatnonzero(old.has_signal).tolist():  # A fit to noise is not worth the time.
                theta[k] = canonicalise(old.row(k), old.problem.given(k)).theta
        if (theta != old.theta).any():
            new, problem = local.descend(old.problem, theta), old.problem
            new.status[old.converged] = CONVERGED
            margin = max(SAME_COST, SLACK * problem.tolerance, SCALE_TOLERANCE * problem.estimates_scale)
            same = new.cost <= old.cost * (1 + margin) + ROUNDING * problem.points.total_ss
            solved[alike[same]] = new[same]
    return solved


def is_canonical(solved: StackedSolution) -> bool:
    return not any(is_wrong and np.any(trait) for trait, is_wrong in _traits(solved))


def _traits(solved: StackedSolution) -> Iterator[tuple[Any, bool]]:
    """What the canonical form looks at in each curve, and whether any value but 0 calls for a change."""
    problem, theta, layout = solved.problem, solved.theta, solved.problem.curve.layout
    found, given = symmetries(layout), problem.starts
    start = [given.get(name, 0.0) for name in layout.free]
    widths = {peak.names["fwhm"] for peak in layout.model.peaks}
    for k in {*found.signed, *(k for wave in found.waves for k in wave.amplitudes)}.difference(found.phases):
        wanted = layout.free[k] not in widths and start[k] < 0
        yield from (((theta[:, k] < 0) != wanted, True), (wanted, False))
    for wave in found.waves:
        first, *second = (wave.angle_at(problem.curve, theta, x) for x in problem.points.x[:, 0, :2].T)
        yield abs(first - (second or [first])[0]) > ALIASED_STEP, True
        if wave.phase is not None:
            k = wave.phase
            half_turn = wave.turn(problem.curve, theta, problem.points.extent[1]) / 2
            yield abs(theta[:, k] - np.nan_to_num(start[k])) > half_turn, True
            for sign in (1, -1):
                yield np.floor((sign * theta[:, k] - np.nan_to_num(start[k])) / half_turn), False
    for terms in found.exchangeable_terms:
        keys = [term[0] for term in terms]
        wanted = np.argsort(np.stack(np.broadcast_arrays(*(start[k] for k in keys)), axis=-1), kind="stable")
        order = np.argsort(theta[:, keys], kind="stable")
        yield (order != wanted).any(axis=1), True
        yield from ((place, False) for place in (*order.T, *wanted.T))
    if not layout.model.peaks and given.keys() >= layout.index.keys():
        for i, j in (pair for pairs in exchanges(layout) for pair in pairs if not layout.linear[pair[0]]):
            yield (theta[:, i] - theta[:, j]) * (start[i] - start[j]) < 0, True
    elif not (given or layout.model.peaks or found.exchangeable_terms) and (sets := exchanges(layout)):
        yield from ((theta[:, min(pair)] < theta[:, max(pair)], True) for pair in map(min, sets))
        yield from ((theta[:, k] < 0, True) for k in np.flatnonzero(layout.linear))


def _by_example(alike: StackedSolution) -> np.ndarray | None:
    """None where the example's change is more than signs, exchanges and half turns."""
    problem, layout = alike.problem, alike.problem.curve.layout
    k = int(np.argmin(np.nan_to_num(alike.cost / problem.points.total_ss, nan=np.inf)))
    one, old = problem.row(k), alike.theta[k]
    # Without its noise, the example is at an exact minimum, so that nothing else moves.
    exact = Problem(one.curve, replace(one.points, y=one.predict(old), weights=None), one.bounds)
    cost = ROUNDING * exact.points.power
    new = canonicalise(Solution(exact, old.copy(), cost, np.append(cost, old)[None]), problem.given(k)).theta
    if (new == old).all():
        return alike.theta
    theta, phases = alike.theta.copy(), {wave.phase: wave for wave in symmetries(layout).waves}
    nonlinear = np.flatnonzero(layout.linear == 0)
    candidates = np.hstack([alike.theta[:, nonlinear], -alike.theta[:, nonlinear]])
    for i in sorted(nonlinear.tolist(), key=phases.__contains__):  # A turn depends on the new rates.
        apart, unit, shifts = new[i] - candidates[k], abs(new[i]), np.zeros(candidates.shape[1])
        if i in phases:
            half_turns = phases[i].turn(problem.curve, theta, problem.points.extent[1]) / 2
            shifts = np.round(apart / (unit := half_turns[k]))
        misses = np.abs(apart - shifts * unit)
        source = int(np.searchsorted(nonlinear, i)) if new[i] == old[i] else int(np.argmin(misses))
        if not misses[source] <= SAME_VALUE * unit:
            return None
        theta[:, i] = candidates[:, source] + (shifts[source] * half_turns if i in phases else 0.0)
    return _redrawn(problem, alike.theta, theta)


def _redrawn(problem: StackedProblem, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """`new`, with the linear parameters that bring it closest to the old curves."""
    drawn = replace(problem, points=replace(problem.points, y=problem.predict(old)), loss=SQUARES, blocks=())
    held = np.where(problem.curve.layout.linear == 0, new.clip(*problem.bounds)[:, None], problem.bounds)
    return local.run(drawn, new, _MATCH, np.ascontiguousarray(held)).theta
