"""A model's pieces to instructions: what does not vary with x is computed once, the rest for each block."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import types

from gradfit.engine.fragments import Fragment, Register, loss_fragment, piece_fragment
from gradfit.engine.interpreter import OPCODES, REGISTER
from gradfit.engine.jit import INT, writes
from gradfit.engine.lanes import LANES
from gradfit.engine.tables import ON_TABLES
from gradfit.models.graph import total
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

    @property
    def has_tables(self) -> bool:
        """Whether it convolves, for which a uniform register must hold one number."""
        return bool((self.code[:, 0] >= OPCODES[next(iter(ON_TABLES))]).any())


PROGRAM = types.NamedTuple([writes(2, types.int32)] * 3 + [writes(1)] + [INT] * 10, Program)


class _Memory:
    """Places the registers of one fragment after another."""

    def __init__(
        self, fragments: Sequence[Fragment], values: Sequence[str], variables: Sequence[str]
    ) -> None:
        self.size = 0
        self.shared: dict[Register, int] = {("parameter", name): self._reserve(LANES) for name in values}
        self.constants: list[np.ndarray] = []
        for kind, detail in (
            ("constants", (1.0,)),
            *(r for fragment in fragments for r in fragment.registers),
        ):
            if kind == "constants" and (kind, detail) not in self.shared:
                self.shared[kind, detail] = self._reserve(LANES * len(detail))
                self.constants.append(np.repeat(detail, LANES))
            elif kind == "table" and (kind, detail) not in self.shared:
                self.constants.append(_laid_out(detail))
                self.shared[kind, detail] = self._reserve(self.constants[-1].size)
        self.inputs = self.size
        for name in (MEASURED.value, WEIGHT.value, MODELLED.value, *variables):
            self.shared["variable", name] = self._reserve(REGISTER)

    def _reserve(self, size: int) -> int:
        self.size += size
        return self.size - size

    def _place(self, register: Register) -> int:
        if register[0] in ("uniform", "varying"):
            return self._reserve(LANES if register[0] == "uniform" else REGISTER)
        if register[0] == "room":
            return self._reserve(_laid_out(register[1]).size)
        if register[0] == "temporary" and register not in self.shared:
            self.shared[register] = self._reserve(REGISTER)
        return self.shared[register]

    def places(self, fragment: Fragment) -> np.ndarray:
        return np.array([self._place(register) for register in fragment.registers])


def _laid_out(response: Any) -> np.ndarray:
    """Its length and its values, in whole LANES."""
    table = response.table
    return np.resize(np.append(table.size, table), (table.size // LANES + 1) * LANES)


def _placed(code: np.ndarray, places: np.ndarray) -> np.ndarray:
    code = code.copy()
    code[:, 1:5] = places[code[:, 1:5]]
    return code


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
    fragments = [
        piece_fragment(piece, piece.node.parameters.intersection(index))
        for piece in (everywhere, *(piece for piece in pieces if piece.support))
    ]
    fragments.append(loss_fragment(loss, weighted))
    memory = _Memory(fragments, values, variables)
    placed = [(fragment, memory.places(fragment)) for fragment in fragments]

    uniform_end = begin = sum(len(fragment.uniform_code) for fragment in fragments)
    rows: list[list[int]] = []
    columns: list[list[int]] = []
    for fragment, places in placed[:-1]:
        first, end = len(columns), begin + len(fragment.code)
        columns += [[places[part], places[scale], index[name]] for part, scale, name in fragment.columns]
        rows.append([begin, end, first, len(columns), *places[fragment.results]])
        begin = end
    results: list[int] = placed[-1][1][fragments[-1].results].tolist()
    residual, weight, cost = [*results, ABSENT, ABSENT][:3]
    columns.append([residual, memory.shared["constants", (1.0,)], n_free])
    code = [_placed(f.uniform_code, places) for f, places in placed] + [
        _placed(f.code, places) for f, places in placed
    ]
    return Program(
        code=np.concatenate(code),
        pieces=np.array(rows, np.int32),
        columns=np.array(columns, np.int32),
        preset=np.concatenate(memory.constants),
        n_values=len(values),
        n_free=n_free,
        n_variables=len(variables),
        uniform_end=uniform_end,
        loss_begin=begin,
        inputs=memory.inputs,
        weighted=int(weighted),
        weight=weight,
        cost=cost,
        size=memory.size,
    )
