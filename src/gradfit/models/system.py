"""A model of several equations, which may use each other and may be differential."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import Any

from gradfit.data.experiments import NO_INPUTS, Drivers, Inputs
from gradfit.data.points import RESPONSE
from gradfit.errors import InputError, printable, unknown
from gradfit.lazy import lazy
from gradfit.models.equations import TIMES, Equation, is_system, read_equations
from gradfit.models.graph import Node, apply, constant, is_tangled, names, parameter, substitute, variable
from gradfit.models.model import Model, formula_component

__all__ = ["Ode", "System", "defined_in", "drivers_in", "is_system", "names_in_system", "system_model"]

# The work of a stiff step grows as the square of the states, times the parameters or the states.
MOST_STATES, MOST_ODE_PARAMETERS = 60, 100
TIME = "<time>"


@dataclass(frozen=True, eq=False)
class System(Model):
    """Without derivatives, its one component selects among the outputs by the variable RESPONSE."""

    responses: tuple[str, ...] = ()  # The names of the equations that are fitted.
    outputs: tuple[Node, ...] = ()  # Their graphs.
    definitions: Mapping[str, Node] = field(default_factory=dict)  # Those made of parameters alone.

    @lazy
    def derived(self) -> dict[str, Node]:
        return dict(self.definitions)


@dataclass(frozen=True, eq=False)
class Ode(System):
    """It has no components. In its graphs, TIME and the states are variables, as the constants are."""

    rates: Mapping[str, Node] = field(default_factory=dict)  # For each state that the outputs depend on.
    initial: Mapping[str, Node] = field(default_factory=dict)
    start: float = 0.0  # The time of the initial values.
    first_value: str = ""  # The equation of one of them.
    inputs: Inputs = NO_INPUTS  # They are variables too.

    @property
    def least_x(self) -> float:
        return self.start

    @lazy
    def constants(self) -> tuple[str, ...]:
        """The variables that tell experiments apart."""
        return tuple(name for name in self.variables[1:] if name != RESPONSE)


def defined_in(text: str) -> tuple[str, ...]:
    return tuple(e.name for e in read_equations(text).by_left.values() if e.time is None)


@lru_cache(maxsize=256)
def names_in_system(text: str) -> tuple[str, ...]:
    """Those that may be columns of x."""
    equations = read_equations(text).by_left
    own = {*equations, *(e.name + "'" * k for e in equations.values() for k in range(e.order))}
    return tuple(n for n in names("parameter", *(e.right for e in equations.values())) if n not in own)


def drivers_in(text: str) -> Drivers | None:
    """None where no equation is differential."""
    equations, _, inputs = read_equations(text)
    rights = {left: e.right for left, e in equations.items()}
    own = [e.right for e in equations.values() if e.order or e.time is not None]
    used = {*names("parameter", *own, *map(rights.__getitem__, _needed(own, rights, "parameter")))}
    return Drivers(tuple(used - {*inputs}), inputs) if own else None


@lru_cache(maxsize=256)
def system_model(
    text: str, variables: tuple[str, ...], responses: tuple[str, ...] = (), inputs: Inputs = NO_INPUTS
) -> Model:
    """With several `responses`, the last variable is RESPONSE. With none, y has no name."""
    equations, reserved, of_time = read_equations(text)
    if not equations:
        raise InputError("The model has no equation. Write one as in A' = -k*A; A(0) = A0.")
    states = {e.name + "'" * k: e for e in equations.values() if e.time is None for k in range(e.order)}
    start = _initial_time(equations, states)
    for name in (name for name in of_time if name not in (*variables[1:], *inputs.names)):
        user = next(e for e in equations.values() if name in e.right.parameters)
        raise user.error(f"no equation or column of x gives {name}(t). Add one, or write a product with *.")
    if states and of_time != inputs.names:
        raise InputError(f"A batch takes no measured input, such as {of_time[0]}(t). Use fit with group.")
    leaves = _leaves((*variables, *inputs.names), equations, states)
    parameters = tuple(name for name in names_in_system(text) if name not in leaves)
    _check_parameters(parameters, equations, states, reserved)
    graphs = _resolved(equations, leaves)
    responses = responses or (_only_response(equations, graphs),)
    for name in responses:
        if name not in equations and name not in states:
            known = unknown("equation", name, defined_in(text))
            raise InputError(f"No equation explains the column {name!r} of y. {known}")
    outputs = tuple(graphs[name] for name in responses)
    plain = (e.name for e in equations.values() if e.left == e.name and e.name.isidentifier())
    common: dict[str, Any] = {"responses": responses, "outputs": outputs}
    common["definitions"] = {n: graphs[n] for n in plain if graphs[n].parameters and not graphs[n].varies}
    if not any(node.varies for node in outputs):
        raise InputError(f"The equations for {', '.join(responses)} do not use the variable {variables[0]}.")
    if not states:
        return System(text, (formula_component(_selection(outputs), text),), parameters, variables, **common)
    at_start = {name: parameter(f"{name}({start:.15g})") for name in states} | {TIME: constant(start)}
    initial = _initial_values(equations, leaves, at_start)
    rates = {f"<{name}>": graphs[name + "'"] for name in states}
    needed = _needed(outputs, rates, "variable")
    return Ode(
        *(text, (), parameters, variables),
        **common,
        rates={state: rate for state, rate in rates.items() if state in needed},
        initial={f"<{name}>": initial[at_start[name].value] for name in states if f"<{name}>" in needed},
        start=start,
        inputs=inputs,
        first_value=next(printable(e.source) for e in equations.values() if e.time is not None),
    )


def _initial_time(equations: Mapping[str, Equation], states: Mapping[str, Equation]) -> float:
    given = [e for e in equations.values() if e.time is not None]
    start = (given[0].time or 0.0) if given else 0.0
    for equation in given:
        if (name := equation.name + "'" * equation.order) not in states:
            raise equation.error(f"{name} takes no initial value, since no equation gives {name}'.")
        if equation.time != start:
            raise equation.error(f"all initial values must be at one time, and {given[0].left} is not.")
    for name, equation in states.items():
        if (left := f"{name}({start:.15g})") not in equations:
            raise equation.error(f"{name} has no initial value. Add {left} = a number or a parameter.")
    return start


def _leaves(
    variables: tuple[str, ...], equations: Mapping[str, Equation], states: Collection[str]
) -> dict[str, Node]:
    """What the names mean that are neither parameters nor left sides. A state may well be called x."""
    aliases = (variables[0], *TIMES) if states else (variables[0], "x")
    leaves = dict.fromkeys(aliases, variable(TIME if states else variables[0]))
    leaves |= {name: variable(name) for name in variables[1:]}
    for name in equations.keys() & variables[bool(states) :]:
        raise equations[name].error(f"{name} is a column of x, so it cannot be defined. Rename it.")
    leaves = {name: node for name, node in leaves.items() if name not in equations}
    return leaves | {name: variable(f"<{name}>") for name in states}


def _check_parameters(
    parameters: tuple[str, ...],
    equations: Mapping[str, Equation],
    states: Collection[str],
    reserved: Collection[str],
) -> None:
    for name in parameters:
        if name in reserved or not name.isidentifier():
            user = next(e for e in equations.values() if name in e.right.parameters)
            raise user.error(f"no equation or column of x gives {name}, and a parameter cannot be called so.")
    if not parameters:
        raise InputError("The equations have no parameter to fit.")
    if states and (len(states) > MOST_STATES or len(parameters) > MOST_ODE_PARAMETERS):
        raise InputError(
            f"The system has {len(states)} states and {len(parameters)} parameters; "
            f"the limits are {MOST_STATES} and {MOST_ODE_PARAMETERS}. Simplify it, or write known values in."
        )


def _resolved(equations: Mapping[str, Equation], leaves: Mapping[str, Node]) -> dict[str, Node]:
    """Each name's graph, in which no left side is left."""
    uses = {left: sorted(e.right.parameters & equations.keys()) for left, e in equations.items()}
    try:
        order = list(TopologicalSorter(uses).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        raise equations[cycle[0]].error(
            f"the equations form a cycle, {' -> '.join(cycle)}. Solve them for one of these names."
        ) from None
    graphs = dict(leaves)
    for left in order:
        graphs[left] = substitute(equations[left].right, graphs)
        if is_tangled(graphs[left]):
            raise equations[left].error("it is nested too deeply. Write it more simply.")
    return graphs


def _initial_values(
    equations: Mapping[str, Equation], leaves: Mapping[str, Node], at_start: Mapping[str, Node]
) -> dict[str, Node]:
    """In an initial value, the time is the initial one, and a state stands for its own initial value."""
    then = dict(at_start) | {name: at_start[TIME] for name, node in leaves.items() if node.value == TIME}
    restated = {left: e._replace(right=substitute(e.right, then)) for left, e in equations.items()}
    return _resolved(restated, leaves)


def _only_response(equations: Mapping[str, Equation], graphs: Mapping[str, Node]) -> str:
    """The equation for a y that has no name: y, the one result that nothing else uses, or the one state."""
    own = [e for e in equations.values() if e.time is None]
    used = {name for e in equations.values() for name in e.right.parameters}
    results = [e.name for e in own if not e.order and e.name not in used and graphs[e.name].varies]
    candidates = [e.name for e in own if e.name == "y"] or results or [e.name for e in own if e.order]
    if len(candidates := candidates or [own[-1].name]) > 1:
        raise InputError(
            f"y could be any of {', '.join(candidates)}. Add an equation such as y = {candidates[-1]}, "
            f"or give y as a mapping such as {{{candidates[-1]!r}: values}}."
        )
    return candidates[0]


def _selection(outputs: tuple[Node, ...], first: int = 0) -> Node:
    """By halves, so that many responses do not make a deep graph."""
    if not (half := len(outputs) // 2):
        return outputs[0]
    lower, upper = _selection(outputs[:half], first), _selection(outputs[half:], first + half)
    return apply("where", apply("less", variable(RESPONSE), first + half - 0.5), lower, upper)


def _needed(roots: Collection[Node], graphs: Mapping[str, Node], leaf: str) -> set[str]:
    """The names of the graphs that the roots use as leaves of this kind, directly or through each other."""
    needed: set[str] = set()
    while more := (graphs.keys() - needed) & set(names(leaf, *roots, *(graphs[name] for name in needed))):
        needed |= more
    return needed
