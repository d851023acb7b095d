"""Graphs to machine code. An integrator evaluates one point at a time, for which an interpreter is slow."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from llvmlite import binding, ir

from gradfit.engine.interpreter import OPERATIONS
from gradfit.engine.lanes import DOUBLE, WORD, Lanes
from gradfit.engine.lowering import lower
from gradfit.models.graph import Node, walk
from gradfit.models.system import TIME

# Of the time, the values, the states' rows and the result.
SIGNATURE = ir.FunctionType(ir.VoidType(), [DOUBLE, *[DOUBLE.as_pointer()] * 3])


def _from_c_library(name: str) -> Callable[[Lanes], Lanes]:
    return lambda a: a.each(name)


# For one number, the C library is as fast as the engine's own functions, and needs no compiling.
_OPERATIONS: dict[str, Callable[..., Any]] = OPERATIONS | {
    **{name: _from_c_library(name) for name in ("exp", "expm1", "tanh", "log", "log1p", "sin", "cos")},
    "arctan": _from_c_library("atan"),
    "power": lambda a, b, _: a.each("pow", b),
    "exp mul": lambda a, b: (a * b).each("exp"),
    "exp mul mul": lambda a, b, c: (a * b * c).each("exp"),
}


class Entry(NamedTuple):
    """A result: one number or, with derivatives, a row of the number and its sensitivities."""

    place: int
    value: Node
    by_state: Mapping[int, Node] | None = None
    by_parameter: Mapping[int, Node] | None = None

    @property
    def nodes(self) -> list[Node]:
        return [self.value, *(self.by_state or {}).values(), *(self.by_parameter or {}).values()]


class Library:
    """The machine code of some functions, which lasts as long as this object. Every leaf is a parameter."""

    def __init__(
        self, functions: Sequence[Sequence[Entry]], values: Sequence[str], states: Sequence[str], width: int
    ) -> None:
        module = ir.Module()
        for k, entries in enumerate(functions):
            _emit(ir.Function(module, SIGNATURE, f"f{k}"), entries, values, states, width)
        machine = binding.Target.from_default_triple().create_target_machine(*_host(), opt=1, jit=True)
        self._engine = binding.create_mcjit_compiler(binding.parse_assembly(str(module)), machine)
        self._engine.finalize_object()
        self.addresses = [self._engine.get_function_address(f"f{k}") for k in range(len(functions))]


@cache
def _host() -> tuple[str, str]:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    try:
        return binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on every system.
        return "", ""


def _emit(
    function: Any, entries: Sequence[Entry], values: Sequence[str], states: Sequence[str], width: int
) -> None:
    builder, (time, known, rows, result) = ir.IRBuilder(function.append_basic_block()), function.args
    places = {name: (known, k) for k, name in enumerate(values)}
    places |= {name: (rows, k * width) for k, name in enumerate(states)}

    def load(base: Any, offset: int, lanes: int = 1) -> Lanes:
        return Lanes.load(builder, builder.gep(base, [WORD(offset)]), lanes)

    roots = [node for entry in entries for node in entry.nodes]
    lowered, now = lower(roots), Lanes.repeat(builder, time, 1)
    done: dict[Node, Any] = {}
    for node in walk(*lowered):
        if node.op == "constant":
            done[node] = now.like(node.value)
        elif node.op == "parameter":
            done[node] = now if node.value == TIME else load(*places[node.value])
        elif node.op == "second":
            done[node] = done[node.args[0]][1]
        else:
            done[node] = _OPERATIONS[node.op](*(_first(done[arg]) for arg in node.args))
    number = {root: _first(done[node]).value for root, node in zip(roots, lowered, strict=True)}

    def put(row: Lanes, node: Node, lane: int) -> Lanes:
        scalar = builder.extract_element(number[node], WORD(0))
        return Lanes(builder, builder.insert_element(row.value, scalar, WORD(lane)))

    everywhere = ir.Constant(ir.VectorType(ir.IntType(32), width), None)
    used = {k: load(rows, k * width, width) for k in sorted({k for e in entries for k in e.by_state or ()})}
    for entry in entries:
        row = Lanes(builder, number[entry.value])
        if entry.by_state is not None and entry.by_parameter is not None:
            row = Lanes(builder, ir.Constant(ir.VectorType(DOUBLE, width), None))
            for k, node in entry.by_parameter.items():
                row = put(row, node, 1 + k)
            for k, node in entry.by_state.items():
                row += (
                    Lanes(builder, builder.shuffle_vector(number[node], number[node], everywhere)) * used[k]
                )
            row = put(row, entry.value, 0)
        row.store(builder.gep(result, [WORD(entry.place)]))
    builder.ret_void()


def _first(result: Any) -> Lanes:
    return result[0] if isinstance(result, tuple) else result
