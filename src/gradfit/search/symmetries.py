"""The ways in which different values of a model draw the same curve, and the numbering of like terms."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from gradfit.engine.derivatives import gradient
from gradfit.models.functions import compute
from gradfit.models.graph import Node, names, parameter, substitute, total, walk
from gradfit.models.named import NAMED
from gradfit.models.shapes import SHAPES
from gradfit.models.structure import linear_parameters
from gradfit.problem.curve import Curve, Layout
from gradfit.search.starts import PERIODIC
from gradfit.solvers.solution import Solution

FAR = 1e3  # A phase is moved by this multiple of its size, lest the rest of the angle take its digits.


class Wave(NamedTuple):
    angle: Node
    rates: list[int]  # The parameters that set its frequency.
    phase: int | None
    amplitudes: list[int]

    def angle_at(self, curve: Curve, theta: np.ndarray, x: Any) -> np.ndarray:
        return compute(self.angle, curve.named(theta) | {curve.model.variables[0]: np.asarray(x)})

    def turn(self, curve: Curve, theta: np.ndarray, x: Any) -> Any:
        """The change in the phase parameter that makes one whole turn."""
        moved, shift = theta.copy(), FAR * np.maximum(np.maximum(abs(theta[..., self.phase]), abs(x)), 1.0)
        moved[..., self.phase] += shift
        return 2 * np.pi * shift / abs(self.angle_at(curve, moved, x) - self.angle_at(curve, theta, x))


class Symmetries(NamedTuple):
    signed: list[int]  # The parameters whose sign may be a matter of choice.
    waves: list[Wave]
    phases: list[int]
    # Sets of terms that can change places. A term lists its parameters, first the one to sort by.
    exchangeable_terms: list[list[list[int]]]


@lru_cache(maxsize=512)
def symmetries(layout: Layout) -> Symmetries:
    model, index = layout.model, layout.index
    # A peak's only free sign is its width's.
    settled = {name for peak in model.peaks for role, name in peak.names.items() if role != "fwhm"}
    signed = [k for name, k in index.items() if not layout.linear[k] and name not in settled]
    waves = []
    for node in walk(*(piece.node for piece in layout.pieces)) if len(model.variables) == 1 else ():
        if node.op in PERIODIC and node.varies:
            own = [name for name in names("parameter", node) if name in index]
            shifts = [name for name in own if _is_shift(node.args[0], name)]
            beside = {
                name for piece in layout.pieces if node in walk(piece.node) for name in piece.node.parameters
            }
            amplitudes = [k for name, k in index.items() if layout.linear[k] and name in beside]
            rates = [index[name] for name in own if name not in shifts]
            waves.append(Wave(node.args[0], rates, index[shifts[0]] if shifts else None, amplitudes))
    phases = [wave.phase for wave in waves if wave.phase is not None]
    return Symmetries(signed, waves, phases, _exchangeable_terms(layout, index))


def _is_shift(angle: Node, name: str) -> bool:
    """Whether the parameter moves the angle by the same amount at every x."""
    slope = gradient(angle, [name]).get(name)
    return slope is not None and not slope[1].varies and bool(linear_parameters([angle], [name]))


def _exchangeable_terms(layout: Layout, index: Mapping[str, int]) -> list[list[list[int]]]:
    units: list[list] = []
    for component in layout.model.components:  # Terms with a parameter of their own in common move together.
        formulas = (unit for unit in units if unit[0].kind == component.kind == "formula")
        joined = next((u for u in formulas if any(c.names.keys() & component.names.keys() for c in u)), None)
        if joined:
            joined.append(component)
        else:
            units.append([component])
    shared = {name for name, text in layout.ties.items() if text in index} | set(layout.ties.values())
    pinned = {*layout.fixed, *layout.tied}.union(*(node.parameters for node in layout.tied.values())) - shared
    alike = defaultdict(list)
    for unit in units:
        own = list(dict.fromkeys(name for c in unit for name in c.names.values()))
        movable = [name for name in own if name not in shared]
        kind = unit[0].kind
        role = "center" if kind in SHAPES else NAMED[kind].order if kind in NAMED else None
        nonlinear = [name for name in movable if name in index and not layout.linear[index[name]]]
        keys = [unit[0].names[role]] if role else nonlinear
        if keys and keys[0] in movable and pinned.isdisjoint(own):
            blanks = {name: parameter(f"<{k}>") for k, name in enumerate(movable)}
            form = substitute(substitute(total(c.node for c in unit), layout.tied), blanks)
            alike[form].append([index[name] for name in (keys[0], *movable)])
    return [terms for terms in alike.values() if len(terms) > 1]


@lru_cache(maxsize=512)
def exchanges(layout: Layout) -> list[list[tuple[int, int]]]:
    """The sets of pairs of parameters that may be able to change places, as two rates or two peaks can.

    They come from parts of the graph that are written alike. Without a graph, any pair might.
    """
    if not layout.evaluator.has_graph:
        return [[pair] for pair in combinations(range(len(layout.free)), 2)]
    forms: dict[tuple[object, ...], int] = {}
    form_of: dict[Node, int] = {}
    alike = defaultdict(list)
    for node in walk(*(piece.node for piece in layout.pieces)):
        label = None if node.op == "parameter" and node.value in layout.index else node.value
        form_of[node] = forms.setdefault((node.op, label, *map(form_of.get, node.args)), len(forms))
        if node.varies and any(not layout.linear[layout.index[n]] for n in node.parameters & {*layout.free}):
            alike[form_of[node]].append(node)
    found: list[list[tuple[int, int]]] = []
    covered: set[frozenset[str]] = set()
    for nodes in reversed(alike.values()):  # The largest parts first.
        own = [names("parameter", node) for node in nodes] if len(nodes) > 1 else []
        for one, other in combinations(own, 2):
            pairs = [(a, b) for a, b in zip(one, other, strict=False) if a != b]
            disjoint = len({name for pair in pairs for name in pair} & {*layout.free}) == 2 * len(pairs)
            if disjoint and not covered.issuperset(map(frozenset, pairs)):
                covered.update(map(frozenset, pairs))
                found.append([(layout.index[a], layout.index[b]) for a, b in pairs])
    return found


def in_order(solution: Solution, given: Mapping[str, float]) -> Solution:
    """Number like terms from left to right or, where the user started them all, as the starts were."""
    problem, theta = solution.problem, solution.theta
    source, free = np.arange(theta.size), problem.curve.free
    for terms in symmetries(problem.curve.layout).exchangeable_terms:
        started = [given[free[term[0]]] for term in terms if free[term[0]] in given]
        if 0 < len(started) < len(terms):
            continue
        places = sorted(range(len(terms)), key=started.__getitem__) if started else range(len(terms))
        for place, term in zip(places, sorted(terms, key=lambda term: theta[term[0]]), strict=True):
            if term is not terms[place]:
                source[terms[place]] = term
    if (source == np.arange(theta.size)).all() or (problem.bounds[:, source] != problem.bounds).any():
        return solution
    if problem.blocks and not math.isclose(problem.block_cost(theta), problem.block_cost(theta[source])):
        return solution  # Another block tells the terms apart.
    with_cost = np.append(source, theta.size)
    return replace(
        solution,
        theta=theta[source],
        trace=solution.trace[:, np.append(0, source + 1)],
        gram=None if solution.gram is None else solution.gram[np.ix_(with_cost, with_cost)],
        variances=None if solution.variances is None else solution.variances[source],
    )
