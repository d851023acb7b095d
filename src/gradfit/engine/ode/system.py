"""A model's differential equations as the functions that the integrator calls.

A state is a row: its value, then its derivative by each free parameter. Each comparison in a rate is a
switch, whose value is held during a step, so that the integrator only ever sees smooth functions.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gradfit.engine.derivatives import gradient
from gradfit.engine.ode import work as at
from gradfit.engine.ode.native import Entry, Library
from gradfit.models.functions import JUMPS, KINKS
from gradfit.models.graph import ONE, ZERO, Node, apply, constant, parameter, rebuild, substitute, total, walk
from gradfit.models.system import TIME, Ode

SIDES = {"sign": (-1, 1), "less": (1, 0), "less_equal": (1, 0)}  # A switch below its threshold, and above.
Rates = dict[str, Node]
MOST_SLIDING = 3  # Thresholds that may hold a state. Each can treble the size of the rates.


class Compiled:
    """`header` tells kernels the functions' addresses and the sizes. `values` begin with the free ones."""

    def __init__(self, model: Ode, tied: Mapping[str, Node], values: Sequence[str], n_free: int) -> None:
        inputs, elapsed = model.inputs.names, parameter(TIME) - parameter("<since>")
        piece = "<until>", "<since>", *(f"<{part} {name}>" for part in ("value", "slope") for name in inputs)
        lines = {n: parameter(f"<value {n}>") + parameter(f"<slope {n}>") * elapsed for n in inputs}

        def plain(root: Node) -> Node:
            return substitute(_without_variables(root), {**tied, **lines})

        switches = _Switches(frozenset(model.rates))
        rates = switches.sliding({state: switches.held(plain(rate)) for state, rate in model.rates.items()})
        initial, found = [plain(node) for node in model.initial.values()], list(switches.found.values())
        edges = [switch.edge for switch in found]
        # A wave may cross its threshold twice in a long step. Integrated too, it keeps the steps short.
        for k, edge in enumerate(edges):
            if TIME in _slopes(edge, [TIME]).get(0, ZERO).parameters:
                rates[f"<pace {k}>"], initial = edge, [*initial, ZERO]
        states, width = list(rates), -(-(1 + n_free) // at.SIMD) * at.SIMD

        def rows(nodes: Sequence[Node]) -> list[Entry]:
            return [
                Entry(k * width, node, _slopes(node, states), _slopes(node, values[:n_free]))
                for k, node in enumerate(nodes)
            ]

        def speed(switch: _Switch) -> Node:
            """Where sliding ends, nothing jumps. To an infinite speed there belongs no delay."""
            return apply("where", switch.is_sliding, math.inf, _speed(switch.edge, rates))

        derivatives, n = rows(list(rates.values())), len(states)
        slopes = (entry.by_state or {} for entry in derivatives)
        functions = {
            at.INITIAL: rows(initial),
            at.RATES: derivatives,
            at.OUTPUTS: rows([plain(node) for node in model.outputs]),
            at.JACOBIAN: [Entry(i * n + j, by) for i, row in enumerate(slopes) for j, by in row.items()],
            at.SWITCHES: [Entry(k, switch.value) for k, switch in enumerate(found)],
            at.EDGES: [entry._replace(value=speed(found[k])) for k, entry in enumerate(rows(edges))],
        }
        known = [*values, *model.constants, *(switch.held.value for switch in found), *piece]
        self._library = Library([functions[k] for k in sorted(functions)], known, states, width)
        runs = model.inputs.runs if inputs else []
        is_forced = any(TIME in rate.parameters for rate in rates.values())
        sizes = n, width, n_free, len(values), len(model.constants), len(edges), len(model.outputs), is_forced
        self.header = np.array([*self._library.addresses, *sizes, len(runs), len(piece)], np.int64)
        self.schedule = _schedule(model.start, runs)
        self.size, self.room = n * width, int(at.room.py_func(self.header))


def _schedule(start: float, runs: list[np.ndarray]) -> np.ndarray:
    """Before its first reading and after its last, an input is constant."""
    parts = []
    for run in runs or [np.zeros((1, 1))]:
        slopes = np.pad(np.diff(run[:, 1:], axis=0) / np.diff(run[:, :1], axis=0), ((1, 1), (0, 0)))
        pieces = np.column_stack([np.append(run[:, 0], math.inf), np.vstack([run[0], run]), slopes])
        parts.append(pieces[0 if runs else -1 :].ravel())
    return np.concatenate([[start], np.cumsum([1 + len(parts), *map(len, parts[:-1])]), *parts])


def _speed(edge: Node, rates: Mapping[str, Node]) -> Node:
    moving = [*rates.values(), ONE]
    return total(slope * moving[k] for k, slope in _slopes(edge, [*rates, TIME]).items())


def _slopes(node: Node, names: Sequence[str]) -> dict[int, Node]:
    found = gradient(node, node.parameters.intersection(names))
    return {k: found[name][0] for k, name in enumerate(names) if name in found}


def _without_variables(root: Node) -> Node:
    """At one point of time, nothing varies."""
    new: dict[Node, Node] = {}
    for node in walk(root):
        new[node] = (
            parameter(node.value) if node.op == "variable" else rebuild(node, [new[a] for a in node.args])
        )
    return new[root]


class _Switch(NamedTuple):
    held: Node  # The parameter that stands for it during a step,
    value: Node  # and what that should be.
    edge: Node  # What passes a threshold when it flips.
    is_sliding: Node = ZERO


class _Switches:
    def __init__(self, states: frozenset[str]) -> None:
        self.states = states
        self.found: dict[Node, _Switch] = {}

    def _add(self, node: Node, edge: Node) -> Node:
        return self.found.setdefault(node, _Switch(parameter(f"<switch {len(self.found)}>"), node, edge)).held

    def held(self, root: Node) -> Node:
        new: dict[Node, Node] = {}
        for node in walk(root):
            args, of_states = [new[arg] for arg in node.args], not self.states.isdisjoint(node.parameters)
            new[node] = same = rebuild(node, args)
            if node.op in JUMPS and (of_states or TIME in node.parameters):
                new[node] = self._add(node, args[0] - args[1] if len(args) == 2 else args[0])
            elif node.op in KINKS and TIME in node.parameters and not of_states:  # As in abs(x - 5) < 1.
                a, b = (node.args[0], -node.args[0]) if node.op == "abs" else node.args
                takes_a = apply("less", a, b) if node.op == "min" else apply("less", b, a)
                new[node] = apply(
                    "where", self.held(takes_a), args[0], -args[0] if node.op == "abs" else args[1]
                )
            elif node.op in ("sqrt", "pow") and of_states and not _is_whole(args[-1]):
                # A tank that has drained stays empty, though a step overshoots zero.
                new[node] = apply("where", apply("not_equal", same, same), 0, same)
        return new[root]

    def sliding(self, rates: Rates) -> Rates:
        """Where the rates on both sides push a state to its threshold, as dry friction does, it stays there.

        The states then move by the mean of the two that keeps it there, as in Filippov's definition.
        """
        thresholds, unheld = defaultdict[frozenset[Node], list[Node]](list), len(self.found)
        for node in (node for node in self.found if node.op in SIDES):
            thresholds[frozenset([*node.args, ZERO][:2])].append(node)
        for nodes in thresholds.values():
            edge, (below, above) = self.found[nodes[0]].edge, (self._on(k, nodes, rates) for k in (0, 1))
            rise, fall = _speed(edge, below), _speed(edge, above)
            if rise is fall or len(self.found) - unheld == MOST_SLIDING:
                continue
            is_on = self._mode(nodes, apply("less", 0, rise) * apply("less", fall, 0), rise)
            share, moving = rise / apply("where", is_on, rise - fall, 1), edge.parameters & {*rates, TIME}
            for state in (state for state in rates if above[state] is not below[state]):
                # A state at rest must not move by rounding, which no relative tolerance would allow.
                mean = ZERO if moving == {state} else below[state] + share * (above[state] - below[state])
                rates[state] = apply("where", is_on, mean, rates[state])
        return rates

    def _on(self, side: int, nodes: list[Node], rates: Rates) -> Rates:
        """Of the first node's threshold. Others may have their arguments the other way round."""
        sides = {node: SIDES[node.op][side == (node.args[0] is nodes[0].args[0])] for node in nodes}
        held = {self.found[node].held.value: constant(value) for node, value in sides.items()}
        return {state: substitute(rate, held) for state, rate in rates.items()}

    def _mode(self, nodes: list[Node], attracts: Node, edge: Node) -> Node:
        """A switch that is on from a crossing of these for as long as their threshold attracts."""
        held, crossed = self._add(key := parameter(f"<sliding {len(self.found)}>"), edge), ZERO
        is_on = apply("less", 0, held)  # Before the first step it is NaN, which is neither less nor greater.
        for node in nodes:
            own = self.found[node]
            value = apply("where", is_on * attracts, own.held, node)
            self.found[node] = own._replace(value=value, is_sliding=is_on)
            crossed += apply("less", 0, apply("abs", own.held - node))
        self.found[key] = _Switch(held, attracts * apply("less", 0, is_on + crossed), edge, ONE)
        return is_on


def _is_whole(node: Node) -> bool:
    return node.op == "constant" and node.value.is_integer()
