"""Of the solutions that draw the same curve, the same one for every curve: `search.tidy` for a block."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from gradfit.many import local
from gradfit.many.block import evenly
from gradfit.many.waves import angle
from gradfit.models.losses import SQUARES
from gradfit.search.features import even_spacing
from gradfit.search.symmetries import Wave, symmetries
from gradfit.search.tidy import tidied
from gradfit.solvers.local import solve
from gradfit.solvers.marquardt import CONVERGED, Settings
from gradfit.solvers.stack import StackedSolution

_MATCH = Settings(tolerance=1e-12, evaluations=3, damping=0, project=1)
PROBES = 8


def tidy(solved: StackedSolution) -> StackedSolution:
    """Positive widths, rates and amplitudes, phases within half a turn of 0, and like terms in order."""
    found = symmetries(solved.problem.curve.layout)
    phases = {
        wave.phase: wave
        for wave in found.waves
        if wave.phase is not None and solved.problem.moving[wave.phase]
    }
    signed = [
        k
        for k in found.signed
        if k not in phases and solved.problem.moving[k] and (solved.theta[:, k] < 0).any()
    ]
    for size in (1, 2)[: 2 if len(signed) < 8 else 1]:
        for flipped in combinations(signed, size):
            with_phases = (*flipped, *(k for k, wave in phases.items() if set(wave.rates) & set(flipped)))
            for chosen in dict.fromkeys([with_phases, flipped]):
                signs = np.where(np.isin(np.arange(solved.p), chosen), -1, 1)
                rows = np.flatnonzero((solved.theta[:, list(flipped)] < 0).all(axis=1))
                starts = solved.theta * signs
                # A few curves show whether this is a symmetry, or a centre that happens to be negative.
                if _redrawn(solved, rows[evenly(rows.size, PROBES)], starts)[0].size:
                    _adopt(solved, *_redrawn(solved, rows, starts))
    for wave in found.waves:
        _fold_aliases(solved, wave)
    for wave in phases.values():
        _turn_phase(solved, wave)
    for terms in found.twins:
        _put_in_order(solved, np.array(terms))
    return solved


def _redrawn(solved: StackedSolution, rows: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows that these starts fit just as well once the linear parameters are solved, and their values."""
    if not rows.size:
        return rows, starts[rows]
    old, theta = solved[rows], starts[rows].clip(*solved.problem.bounds)
    held = np.ascontiguousarray(
        np.where(solved.problem.curve.layout.linear == 0, theta[:, None], solved.problem.bounds)
    )
    if not (
        part := old.problem
    ).loss.is_quadratic:  # Only least squares finds them in one step, so it matches the old curve.
        drawn = replace(part, points=replace(part.points, y=part.predict(old.theta)), loss=SQUARES)
        theta = local.run(drawn, theta, _MATCH, held).theta
    new = local.run(part, theta, _MATCH, held)
    same = (
        new.cost <= old.cost * (1 + max(1e-7, 1e4 * solved.problem.tolerance)) + 1e-18 * part.points.total_ss
    )
    return rows[same], new.theta[same]


def _adopt(solved: StackedSolution, rows: np.ndarray, theta: np.ndarray) -> None:
    if rows.size:
        status = solved.status[rows]
        solved[rows] = local.descend(solved.problem.take(rows), theta)
        solved.status[rows[status == CONVERGED]] = CONVERGED


def _fold_aliases(solved: StackedSolution, wave: Wave) -> None:
    """A wave that is too fast for an even grid is rare, so each goes the way of a single fit."""
    if solved.problem.points.x.shape[2] < 3 or np.isfinite(solved.problem.bounds[:, wave.rates]).all():
        return
    first, second = (
        angle(solved.problem.curve, solved.theta, wave, solved.problem.points.x[:, 0, k]) for k in (0, 1)
    )
    for row in np.flatnonzero((np.abs(second - first) > np.pi) & np.isfinite(solved.cost)).tolist():
        problem = solved.problem.row(row)
        if even_spacing(problem.points.x[0]):
            found = tidied(solve(problem, solved.theta[row].copy()), {})
            _adopt(solved, np.array([row]), found.theta[None])


def _turn_phase(solved: StackedSolution, wave: Wave) -> None:
    assert wave.phase is not None
    layout, phase = solved.problem.curve.layout, solved.theta[:, wave.phase]
    right, moved = solved.problem.points.extent[1], solved.theta.copy()
    moved[:, wave.phase] += (shift := 1e3 * np.maximum(np.maximum(np.abs(phase), np.abs(right)), 1.0))
    before, after = (angle(solved.problem.curve, theta, wave, right) for theta in (solved.theta, moved))
    turn = 2 * np.pi * shift / np.abs(after - before)

    def negatives(theta: np.ndarray) -> np.ndarray:
        return (theta < 0).sum(axis=1) - (theta[:, wave.phase] < 0)

    for half_turn in (False, True):
        starts = solved.theta.copy()
        starts[:, wave.phase] = turn / 2 - (turn / 2 - phase - half_turn * turn / 2) % turn
        odd = np.abs(phase) > turn / 2
        if half_turn:  # It changes the sign of the amplitude, if there is one.
            odd = (solved.theta[:, layout.linear != 0] < 0).any(axis=1) | ~layout.linear.any()
        rows, new = _redrawn(solved, np.flatnonzero(odd), starts)
        nearer = np.abs(new[:, wave.phase]) < np.abs(phase[rows])
        plainer = negatives(new) < negatives(solved.theta[rows]) + nearer
        _adopt(solved, rows[plainer], new[plainer])


def _put_in_order(solved: StackedSolution, terms: np.ndarray) -> None:
    """From left to right or, where the user started them all, as the starts were."""
    keys, outcomes = terms[:, 0], solved
    started = [
        solved.problem.curve.layout.free[k]
        in {*solved.problem.constraints.start, *solved.problem.points.start}
        for k in keys
    ]
    if (solved.problem.bounds[:, terms] != solved.problem.bounds[:, terms[:1]]).any() or any(started) != all(
        started
    ):
        return
    order = np.argsort(solved.theta[:, keys], axis=1, kind="stable")
    if all(started):
        ranks = np.argsort(solved.problem.given_starts()[:, keys], axis=1, kind="stable").argsort(axis=1)
        order = np.take_along_axis(order, ranks, axis=1)
    rows = np.flatnonzero((order != np.arange(keys.size)).any(axis=1))
    source = np.tile(np.arange(outcomes.p + 1), (rows.size, 1))
    source[:, terms] = terms[order[rows]]
    for table in (outcomes.theta, outcomes.variances):
        table[rows] = np.take_along_axis(table[rows], source[:, :-1], axis=1)
    if solved.has_gram:
        outcomes.gram[rows] = outcomes.gram[rows[:, None, None], source[:, :, None], source[:, None, :]]
