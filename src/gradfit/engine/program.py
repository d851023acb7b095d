"""A model's pieces to instructions: what does not vary with x is computed once, the rest for each block."""

from collections import ChainMap, Counter
from collections.abc import MutableMapping, Sequence
from typing import NamedTuple

import numpy as np
from numba import types

from gradfit.engine.derivatives import gradient
from gradfit.engine.interpreter import OPCODES, REGISTER
from gradfit.engine.jit import INT, writes
from gradfit.engine.lanes import LANES
from gradfit.engine.lowering import lower
from gradfit.models.graph import ONE, Node, apply, parameter, total, variable, walk
from gradfit.models.losses import MEASURED, MODELLED, WEIGHT, Loss
from gradfit.models.model import Piece

# The fields of a row of `Program.pieces`. LOW and HIGH are the registers of its support.
BEGIN, END, FIRST_COLUMN, END_COLUMN, LOW, HIGH, PIECE = range(7)
ABSENT = -1


class Program(NamedTuple):
    """Places are indexes into the interpreter's memory, which starts with one register for each value."""

    code: np.ndarray
    pieces: np.ndarray  # The first applies everywhere; the others only within their supports.
    columns: np.ndarray  # Of the Jacobian. The last one is the residual.
    preset: np.ndarray  # The constants, which follow the values in memory.
    n_values: int
    n_free: int  # The first values are the free parameters.
    n_variables: int
    uniform_end: int  # The instructions up to here depend on the values alone.
    loss_begin: int  # Those from here on turn the model into the residual.
    inputs: int  # The place of y. The weights, the model and the variables follow.
    weighted: int  # Whether the data come with weights.
    weight: int  # The register by which the columns are multiplied.
    cost: int
    size: int


PROGRAM = types.NamedTuple([writes(2, types.int32)] * 3 + [writes(1)] + [INT] * 10, Program)


class _Assembler:
    """Gives each node a register and writes its instruction."""

    def __init__(self, roots: Sequence[Node], values: Sequence[str], variables: Sequence[str]) -> None:
        self.code: list[list[int]] = []
        uniform = [node for node in walk(*roots) if not node.varies]
        self.place = {parameter(name): LANES * k for k, name in enumerate(values)}
        self.constants: list[float] = []
        self.tables: dict[tuple[float, ...], int] = {}
        self.size = LANES * len(values)
        for node in walk(*roots):
            if node.op == "constant":
                self.place[node] = self._preset([node.value])
            elif node.op == "series" and node.value not in self.tables:
                self.tables[node.value] = self._preset(node.value)
        for node in uniform:
            if node not in self.place:
                self._write(node, self.reserve(LANES), self.place)
        self.uniform_end = len(self.code)
        self.inputs = self.size
        for leaf in (MEASURED, WEIGHT, MODELLED, *map(variable, variables)):
            self.place[leaf] = self.reserve(REGISTER)
        self.spare: list[int] = []

    def reserve(self, size: int) -> int:
        self.size += size
        return self.size - size

    def _preset(self, numbers: Sequence[float]) -> int:
        self.constants += numbers
        return self.reserve(LANES * len(numbers))

    def _emit(self, op: str, result: int, operands: list[int], varying: list[bool]) -> None:
        padding = [0] * (3 - len(operands))
        self.code.append([OPCODES[op], result, *operands, *padding, *(-int(v) for v in varying), *padding])

    def _write(self, node: Node, result: int, place: MutableMapping[Node, int]) -> None:
        operands, varying = [place[arg] for arg in node.args], [arg.varies for arg in node.args]
        second = apply("second", node) if node.op == "faddeeva" else None
        if node.op == "series":
            operands, varying = [*operands, self.tables[node.value]], [*varying, False]
        elif second:
            place[second] = self._temporary() if node.varies else self.reserve(LANES)
            operands, varying = [*operands, place[second]], [*varying, node.varies]
        place[node] = result
        self._emit(node.op, result, operands, varying)

    def _temporary(self) -> int:
        return self.spare.pop() if self.spare else self.reserve(REGISTER)

    def section(self, outputs: Sequence[tuple[Node, int]]) -> None:
        """Write the instructions that leave each node in its register. Other registers are used again."""
        nodes = [node for node in walk(*(node for node, _ in outputs)) if node.varies and node.args]
        wanted = {node: register for node, register in reversed(outputs)}
        uses = Counter([*wanted, *(arg for node in nodes for arg in node.args)])
        place: ChainMap[Node, int] = ChainMap({}, self.place)
        for node in nodes:
            if node not in place:
                self._write(node, wanted[node] if node in wanted else self._temporary(), place)
            for arg in node.args:
                uses[arg] -= 1
                if not uses[arg] and arg in place.maps[0]:
                    self.spare.append(place[arg])
        for node, register in outputs:
            if place[node] != register:
                self._emit("copy", register, [place[node]], [node.varies])


def compile_program(
    pieces: Sequence[Piece],
    values: Sequence[str],
    n_free: int,
    variables: Sequence[str],
    loss: Loss | None,
    weighted: bool = False,
) -> Program:
    """The program for the sum of the pieces, with derivatives by the first `n_free` values.

    With no loss, the model itself stands in for the residual.
    """
    index = {name: k for k, name in enumerate(values[:n_free])}
    everywhere = Piece(total(piece.node for piece in pieces if piece.support is None))
    lowered = []
    for piece in (everywhere, *(piece for piece in pieces if piece.support)):
        slopes = gradient(piece.node, index.keys() & piece.node.parameters)
        own = sorted(slopes, key=index.__getitem__)
        value = piece.node + MODELLED if piece.support else piece.node
        nodes = lower(
            [value, *(node for name in own for node in slopes[name]), *(piece.support or (ONE, ONE))]
        )
        lowered.append((own, nodes))
    residual, weight, cost = loss.graphs(weighted) if loss else (MODELLED, None, None)
    loss_nodes = lower([node for node in (residual, weight, cost) if node is not None and node is not WEIGHT])
    assembler = _Assembler(
        [*(node for _, nodes in lowered for node in nodes), *loss_nodes], values, variables
    )
    place = assembler.place

    rows, columns = [], []
    for own, (value, *slope_nodes, low, high) in lowered:
        begin, first_column, outputs = len(assembler.code), len(columns), [(value, place[MODELLED])]
        for name, scale, part in zip(own, slope_nodes[::2], slope_nodes[1::2], strict=True):
            columns.append([assembler.reserve(REGISTER), place[scale], index[name]])
            outputs.append((part, columns[-1][0]))
        assembler.section(outputs)
        rows.append([begin, len(assembler.code), first_column, len(columns), place[low], place[high]])

    loss_begin = len(assembler.code)
    registers = [assembler.reserve(REGISTER) for _ in loss_nodes]
    assembler.section(list(zip(loss_nodes, registers, strict=True)))
    columns.append([registers[0], place[ONE], n_free])
    return Program(
        *(np.array(table, np.int32) for table in (assembler.code, rows, columns)),
        preset=np.repeat(assembler.constants, LANES),
        n_values=len(values),
        n_free=n_free,
        n_variables=len(variables),
        uniform_end=assembler.uniform_end,
        loss_begin=loss_begin,
        inputs=assembler.inputs,
        weighted=int(weighted),
        weight=ABSENT if weight is None else place[WEIGHT] if weight is WEIGHT else registers[1],
        cost=ABSENT if cost is None else registers[2],
        size=assembler.size,
    )
