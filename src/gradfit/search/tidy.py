"""Of the solutions that draw the same curve, the one that people would write down."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from gradfit.models.functions import compute
from gradfit.models.graph import Node, names, parameter, substitute, total, walk
from gradfit.models.named import NAMED
from gradfit.models.shapes import SHAPES
from gradfit.models.structure import linear_parameters
from gradfit.search.features import even_spacing
from gradfit.search.starts import PERIODIC
from gradfit.solvers.curve import Layout
from gradfit.solvers.local import solve, solve_holding
from gradfit.solvers.marquardt import Settings
from gradfit.solvers.minimise import minimise_each
from gradfit.solvers.problem import Problem
from gradfit.solvers.solution import Solution

_MATCH = Settings(tolerance=0, evaluations=6, damping=0, project=1)


class Wave(NamedTuple):
    angle: Node
    rates: list[int]  # The parameters that set its frequency.
    phase: int | None
    amplitudes: list[int]


class Symmetries(NamedTuple):
    signed: list[int]  # The parameters whose sign may be a matter of choice.
    waves: list[Wave]
    # Sets of terms that can change places. A term lists its parameters, first the one to sort by.
    twins: list[list[list[int]]]


@lru_cache(maxsize=512)
def symmetries(layout: Layout) -> Symmetries:
    model, index = layout.model, {name: k for k, name in enumerate(layout.free)}
    # A peak's only free sign is its width's.
    settled = {name for peak in model.peaks for role, name in peak.names.items() if role != "fwhm"}
    signed = [k for name, k in index.items() if not layout.linear[k] and name not in settled]
    waves = []
    for node in walk(*(piece.node for piece in layout.pieces)) if len(model.variables) == 1 else ():
        if node.op in PERIODIC and node.varies:
            own = [name for name in names("parameter", node) if name in index]
            shifts = [name for name in own if _is_shift(node.args[0], name, model.variables[0])]
            beside = {
                name for piece in layout.pieces if node in walk(piece.node) for name in piece.node.parameters
            }
            amplitudes = [k for name, k in index.items() if layout.linear[k] and name in beside]
            rates = [index[name] for name in own if name not in shifts]
            waves.append(Wave(node.args[0], rates, index[shifts[0]] if shifts else None, amplitudes))
    return Symmetries(signed, waves, _twins(layout, index))


def _is_shift(angle: Node, name: str, x: str) -> bool:
    """Whether the parameter moves the angle by the same amount at every x."""
    leaves = dict.fromkeys(angle.parameters, 1.3) | {x: np.array([2.1, 3.7])}
    change = compute(angle, leaves | {name: 1.7}) - compute(angle, leaves)
    return bool(linear_parameters([angle], [name])) and bool(np.isclose(*change))


def _twins(layout: Layout, index: Mapping[str, int]) -> list[list[list[int]]]:
    units: list[list] = []
    for component in layout.model.components:  # Terms with a parameter of their own in common move together.
        joined = next(
            (
                u
                for u in units
                if u[0].kind == "formula" and any(c.names.keys() & component.names.keys() for c in u)
            ),
            None,
        )
        joined.append(component) if joined and component.kind == "formula" else units.append([component])
    shared = {name for name, text in layout.ties.items() if text in index} | set(layout.ties.values())
    pinned = {*layout.fixed, *layout.tied}.union(*(node.parameters for node in layout.tied.values())) - shared
    alike = defaultdict(list)
    for unit in units:
        own = list(dict.fromkeys(name for c in unit for name in c.names.values()))
        movable = [name for name in own if name not in shared]
        kind = unit[0].kind
        role = "center" if kind in SHAPES else NAMED[kind].order if kind in NAMED else None
        keys = (
            [unit[0].names[role]]
            if role
            else [n for n in movable if n in index and not layout.linear[index[n]]]
        )
        if keys and keys[0] in movable and pinned.isdisjoint(own):
            blanks = {name: parameter(f"<{k}>") for k, name in enumerate(movable)}
            form = substitute(substitute(total(c.node for c in unit), layout.tied), blanks)
            alike[form].append([index[name] for name in (keys[0], *movable)])
    return [terms for terms in alike.values() if len(terms) > 1]


def in_order(solution: Solution, given: Mapping[str, float]) -> Solution:
    """Number like terms from left to right or, where the user started them all, as the starts were."""
    problem, theta = solution.problem, solution.theta
    source, free = np.arange(theta.size), problem.curve.free
    for terms in symmetries(problem.curve.layout).twins:
        started = [given[free[term[0]]] for term in terms if free[term[0]] in given]
        if 0 < len(started) < len(terms):
            continue
        places = sorted(range(len(terms)), key=started.__getitem__) if started else range(len(terms))
        for place, term in zip(places, sorted(terms, key=lambda term: theta[term[0]]), strict=True):
            if term is not terms[place]:
                source[terms[place]] = term
    if (source == np.arange(theta.size)).all() or (problem.bounds[:, source] != problem.bounds).any():
        return solution
    with_cost = np.append(source, theta.size)
    return replace(
        solution,
        theta=theta[source],
        trace=solution.trace[:, np.append(0, source + 1)],
        gram=None if solution.gram is None else solution.gram[np.ix_(with_cost, with_cost)],
        variances=None if solution.variances is None else solution.variances[source],
    )


def _turn(problem: Problem, theta: np.ndarray, wave: Wave) -> float:
    """The change in the phase parameter that makes one whole turn."""
    assert wave.phase is not None
    moved, x = theta.copy(), np.array(problem.points.extent[1])
    moved[wave.phase] += (shift := 1e3 * max(abs(theta[wave.phase]), abs(x), 1.0))
    return float(2 * np.pi * shift / abs(_sweep(problem, moved, wave, x) - _sweep(problem, theta, wave, x)))


def _alternatives(problem: Problem, theta: np.ndarray, found: Symmetries) -> Iterator[np.ndarray]:
    """Parameters that may draw the same curve once the linear ones are solved again."""
    phases = {wave.phase: wave for wave in found.waves if wave.phase is not None}
    negative = [k for k in found.signed if theta[k] < 0 and k not in phases]
    for size in (1, 2, 3)[: 3 if len(negative) < 8 else 1]:
        for flipped in combinations(negative, size):
            own = [phase for phase, wave in phases.items() if set(wave.rates) & set(flipped)]
            for chosen in {flipped, (*flipped, *own)}:
                changed = theta.copy()
                changed[list(chosen)] *= -1
                yield changed
    for wave in found.waves:
        yield from _lowest_alias(problem, theta, wave)
        if wave.phase is not None and np.isfinite(turn := _turn(problem, theta, wave)):
            for shift in (0, turn / 2):
                changed = theta.copy()
                changed[wave.phase] = turn / 2 - (turn / 2 - theta[wave.phase] - shift) % turn
                yield changed


def _sweep(problem: Problem, theta: np.ndarray, wave: Wave, x: np.ndarray) -> np.ndarray:
    return compute(wave.angle, problem.curve.named(theta) | {problem.curve.model.variables[0]: x})


def _lowest_alias(problem: Problem, theta: np.ndarray, wave: Wave) -> Iterator[np.ndarray]:
    """On a grid, a wave that turns by more than π from point to point equals a slower one."""
    low, high = problem.points.extent
    if (
        abs(np.diff(_sweep(problem, theta, wave, np.array([low, high]))).item())
        < np.pi * len(problem.points) / 20
    ):
        return
    step = even_spacing(problem.points.x[0])
    if step is None:
        return
    first, second = _sweep(problem, theta, wave, np.array([low, low + step]))
    folded = (second - first + np.pi) % (2 * np.pi) - np.pi
    for rate in wave.rates if abs(second - first) > np.pi and folded else ():
        for power in (1, -1):  # A frequency or a period.
            changed = theta.copy()
            changed[rate] *= (folded / (second - first)) ** power
            if wave.phase is None:
                yield changed
                continue
            drift = (
                (first - _sweep(problem, changed, wave, np.array(low)))
                / (2 * np.pi)
                * _turn(problem, changed, wave)
            )
            for sign in (1, -1):
                yield changed + sign * drift * (np.arange(theta.size) == wave.phase)


def _oddness(problem: Problem, theta: np.ndarray, found: Symmetries) -> tuple[float, ...]:
    """Lower is more natural: slow waves, then positive widths and rates, amplitudes, and small phases."""
    phases = [wave.phase for wave in found.waves if wave.phase is not None]
    ends = np.array(problem.points.extent)
    swept = sum(abs(np.diff(_sweep(problem, theta, wave, ends)).item()) for wave in found.waves)
    negative = theta < 0
    negative[phases] = False
    return (
        float(f"{swept:.3g}"),
        negative[found.signed].sum(),
        negative.sum() if phases else 0,
        sum(float(f"{abs(theta[k]):.6g}") for k in phases),
    )


def _is_odd(problem: Problem, theta: np.ndarray, wave: Wave) -> bool:
    """Whether the wave may be upside down, past half a turn in its phase, or an alias."""
    low, high = problem.points.extent
    leaves = problem.curve.named(theta) | {problem.curve.model.variables[0]: np.array([low, high, high])}
    if wave.phase is not None:
        leaves[problem.curve.free[wave.phase]] = theta[wave.phase] * np.array([1, 1, 0])
    first, last, unshifted = compute(wave.angle, leaves).tolist()
    too_fast = abs(last - first) > np.pi * len(problem.points) / 20
    return too_fast or abs(last - unshifted) > np.pi or any(theta[k] < 0 for k in wave.amplitudes)


def tidied(solution: Solution, given: Mapping[str, float]) -> Solution:
    problem, found = solution.problem, symmetries(solution.problem.curve.layout)
    values = solution.theta.tolist()
    odd = any(values[k] < 0 for k in found.signed) or any(
        _is_odd(problem, solution.theta, wave) for wave in found.waves
    )
    if odd and np.isfinite(solution.cost):
        blur = _blur(problem, solution.theta, found)
        theta = _most_natural(problem, solution.theta, found, blur)
        if theta is not solution.theta:
            # Far from x = 0, rounding alone would move a phase by many turns.
            phases = [wave.phase for wave in found.waves if wave.phase is not None]
            other = solve_holding(problem, theta, phases) if blur > 1e-20 else solve(problem, theta)
            rounding = (blur + 1e-24) * problem.points.power
            margin = (
                1e-7 * solution.cost
                + rounding
                + np.sqrt(blur * problem.points.power) * np.sqrt(solution.cost)
            )
            if other.converged >= solution.converged and other.cost <= solution.cost + margin:
                solution = replace(other, trace=np.vstack([solution.trace[:-1], other.trace[-1:]]))
    return in_order(solution, given) if found.twins else solution


def _blur(problem: Problem, theta: np.ndarray, found: Symmetries) -> float:
    """The share of the curve's power by which rounding in the waves' angles can change it."""
    unshifted = theta.copy()
    unshifted[[wave.phase for wave in found.waves if wave.phase is not None]] = 0
    ends = np.array(problem.points.extent)
    angles = [_sweep(problem, values, wave, ends) for wave in found.waves for values in (theta, unshifted)]
    return float(min(1e-6, (8 * np.finfo(float).eps * np.abs(angles).max(initial=0.0)) ** 2))


def _most_natural(problem: Problem, theta: np.ndarray, found: Symmetries, blur: float) -> np.ndarray:
    sample = problem.points.take(slice(None, None, len(problem.points) // 2048 + 1))
    drawn = Problem(
        problem.curve, replace(sample, y=problem.on(sample).predict(theta), weights=None), problem.bounds
    )
    for _ in range(2 * theta.size):
        with np.errstate(all="ignore"):
            starts = [start for start in _alternatives(problem, theta, found) if np.isfinite(start).all()]
        if not starts:
            break
        # Only the linear parameters may move, or a poor candidate would just slide back.
        held = np.where(
            problem.curve.layout.linear == 0, np.array(starts).clip(*problem.bounds)[:, None], problem.bounds
        )
        ends = minimise_each(drawn, np.array(starts), _MATCH, held)
        same = ends.theta[ends.cost <= (1e-16 + blur) * drawn.points.power]
        best = min([theta, *same], key=lambda candidate: _oddness(problem, candidate, found))
        if best is theta:
            break
        theta = best
    return theta
