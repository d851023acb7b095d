"""A model's differential equations as the functions that the integrator calls.

A state is a row: its value, then its derivative by each free parameter. Each comparison in a rate is a
switch, whose value is held during a step, so that the integrator only ever sees smooth functions.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from gradfit.engine.derivatives import gradient
from gradfit.engine.ode import work as at
from gradfit.engine.ode.native import Entry, Library
from gradfit.models.functions import JUMPS, KINKS
from gradfit.models.graph import ONE, ZERO, Node, apply, parameter, rebuild, substitute, total, walk
from gradfit.models.system import TIME, Ode


class Compiled:
    """`header` tells kernels the functions' addresses and the sizes. `values` begin with the free ones."""

    def __init__(self, model: Ode, tied: Mapping[str, Node], values: Sequence[str], n_free: int) -> None:
        def plain(root: Node) -> Node:
            return substitute(_without_variables(root), tied)

        switches = _Switches(frozenset(model.rates))
        rates = {state: switches.held(plain(rate)) for state, rate in model.rates.items()}
        initial = [plain(node) for node in model.initial.values()]
        edges = list(switches.edges.values())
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

        def speed(edge: Node) -> Node:
            moving = [*rates.values(), ONE]
            return total(slope * moving[k] for k, slope in _slopes(edge, [*states, TIME]).items())

        derivatives, n = rows(list(rates.values())), len(states)
        slopes = (entry.by_state or {} for entry in derivatives)
        functions = {
            at.INITIAL: rows(initial),
            at.RATES: derivatives,
            at.OUTPUTS: rows([plain(node) for node in model.outputs]),
            at.JACOBIAN: [Entry(i * n + j, by) for i, row in enumerate(slopes) for j, by in row.items()],
            at.SWITCHES: [Entry(k, node) for k, node in enumerate(switches.edges)],
            at.EDGES: [entry._replace(value=speed(entry.value)) for entry in rows(edges)],
        }
        known = [*values, *model.constants, *(f"<switch {k}>" for k in range(len(edges)))]
        self._library = Library([functions[k] for k in sorted(functions)], known, states, width)
        is_forced = any(TIME in rate.parameters for rate in rates.values())
        sizes = n, width, n_free, len(values), len(model.constants), len(edges), len(model.outputs), is_forced
        self.header = np.array([*self._library.addresses, *sizes], np.int64)
        self.size, self.room = n * width, int(at.room.py_func(self.header))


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


class _Switches:
    def __init__(self, states: frozenset[str]) -> None:
        self.states = states
        self.edges: dict[Node, Node] = {}  # From each switch to what passes a threshold when it flips.

    def held(self, root: Node) -> Node:
        new: dict[Node, Node] = {}
        for node in walk(root):
            args, of_states = [new[arg] for arg in node.args], not self.states.isdisjoint(node.parameters)
            new[node] = same = rebuild(node, args)
            if node.op in JUMPS and (of_states or TIME in node.parameters):
                self.edges.setdefault(node, args[0] - args[1] if len(args) == 2 else args[0])
                new[node] = parameter(f"<switch {list(self.edges).index(node)}>")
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


def _is_whole(node: Node) -> bool:
    return node.op == "constant" and node.value.is_integer()
