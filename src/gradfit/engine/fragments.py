"""One summand of a model to instructions, with registers that are named but not yet placed."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gradfit.engine.derivatives import gradient
from gradfit.engine.interpreter import OPCODES
from gradfit.engine.lowering import lower
from gradfit.models.graph import ONE, Node, apply, names, parameter, walk
from gradfit.models.losses import MODELLED, WEIGHT, Loss
from gradfit.models.model import Piece, substituted

# A register is a kind and a detail: a "parameter" or "variable" and its name, "constants" and their values,
# a "temporary" and its number, or a fragment's own "uniform" or "varying" register and None.
# A "table" holds its detail, an instrument's response, and "room" is for a table of the same length.
Register = tuple[str, Any]


class Fragment(NamedTuple):
    registers: list[Register]
    uniform_code: np.ndarray  # Its places are indexes into `registers`, like all those below.
    code: np.ndarray
    results: list[int]  # A piece's support; a loss's residual, then its weight and cost if it has them.
    columns: list[tuple[int, int, str]]  # The varying part, the scale and the parameter of each derivative.


class _Writer:
    """Gives each node a register and writes its instruction."""

    def __init__(self, roots: Sequence[Node]) -> None:
        self.registers: list[Register] = []
        self.code: dict[bool, list[list[int]]] = {False: [], True: []}
        self.place: dict[Node, int] = {}
        self.spare: list[int] = []
        self.temporaries: set[int] = set()
        for node in walk(*roots):
            if node.op == "constant":
                self.place[node] = self.new("constants", (node.value,))
            elif not node.args:
                self.place[node] = self.new(node.op, node.value)
            elif node.op == "recursion":
                self._write(node, self.new("room", self.registers[self.place[node.args[0]]][1]))
            elif not node.varies and node not in self.place:
                self._write(node, self.new("uniform"))

    def new(self, kind: str, detail: Any = None) -> int:
        self.registers.append((kind, detail))
        return len(self.registers) - 1

    def _temporary(self) -> int:
        if not self.spare:
            self.spare.append(self.new("temporary", len(self.temporaries)))
            self.temporaries.add(self.spare[0])
        return self.spare.pop()

    def _emit(self, op: str, varies: bool, result: int, operands: list[tuple[int, bool]]) -> None:
        places, varying = zip(*operands, *[(result, False)] * (3 - len(operands)), strict=True)
        self.code[varies].append([OPCODES[op], result, *places, *(-int(flag) for flag in varying)])

    def _write(self, node: Node, result: int) -> None:
        operands = [(self.place[arg], arg.varies) for arg in node.args]
        if node.op == "series":
            operands.append((self.new("constants", node.value), False))
        elif node.op == "faddeeva":
            second = self.place[apply("second", node)] = (
                self._temporary() if node.varies else self.new("uniform")
            )
            operands.append((second, node.varies))
        self.place[node] = result
        self._emit(node.op, node.varies, result, operands)

    def write(self, outputs: Sequence[tuple[Node, int]]) -> None:
        """The instructions that leave each node in its register. Other registers are used again."""
        nodes = [node for node in walk(*(node for node, _ in outputs)) if node.varies and node.args]
        wanted = dict(reversed(outputs))
        uses = Counter([*wanted, *(arg for node in nodes for arg in node.args)])
        for node in nodes:
            if node not in self.place:
                self._write(node, wanted[node] if node in wanted else self._temporary())
            for arg in node.args:
                uses[arg] -= 1
                if not uses[arg] and self.place[arg] in self.temporaries:
                    self.spare.append(self.place[arg])
        for node, register in outputs:
            if self.place[node] != register:
                self._emit("copy", True, register, [(self.place[node], node.varies)])

    def fragment(self, results: list[int], columns: list[tuple[int, int, str]]) -> Fragment:
        uniform, varying = (np.array(self.code[flag], np.int32).reshape(-1, 8) for flag in (False, True))
        return Fragment(self.registers, uniform, varying, results, columns)


@lru_cache(maxsize=8192)
def piece_fragment(piece: Piece, free: frozenset[str]) -> Fragment:
    """Sets the model's register to the piece or, if the piece has a support, adds the piece to it."""
    if not piece.support:
        return _compiled(piece, free)
    own = names("parameter", piece.node, *piece.support)
    # Peaks of one shape differ only in their names, so they are compiled once, under blank ones.
    blanks = {name: parameter(f"<{k}>") for k, name in enumerate(own)}
    found = _compiled(substituted(piece, blanks), frozenset(blanks[name].value for name in free))
    real = {blank.value: name for name, blank in blanks.items()}
    return found._replace(
        registers=[
            (kind, real[detail] if kind == "parameter" else detail) for kind, detail in found.registers
        ],
        columns=[(part, scale, real[name]) for part, scale, name in found.columns],
    )


@lru_cache(maxsize=1024)
def _compiled(piece: Piece, free: frozenset[str]) -> Fragment:
    slopes = gradient(piece.node, free)
    value = piece.node + MODELLED if piece.support else piece.node
    nodes = lower(
        [value, *(node for pair in slopes.values() for node in pair), *(piece.support or (ONE, ONE))]
    )
    writer = _Writer([*nodes, MODELLED])
    value, *pairs, low, high = nodes
    parts = [(part, writer.new("varying")) for part in pairs[1::2]]
    writer.write([(value, writer.place[MODELLED]), *parts])
    columns = [
        (register, writer.place[scale], name)
        for (_, register), scale, name in zip(parts, pairs[::2], slopes, strict=True)
    ]
    return writer.fragment([writer.place[low], writer.place[high]], columns)


@lru_cache(maxsize=32)
def loss_fragment(loss: Loss | None, weighted: bool) -> Fragment:
    """With no loss, the model itself stands in for the residual."""
    nodes = lower([node for node in (loss.graphs(weighted) if loss else [MODELLED]) if node is not None])
    writer = _Writer(nodes)
    results = [writer.place[node] if node is WEIGHT else writer.new("varying") for node in nodes]
    writer.write(list(zip(nodes, results, strict=True)))
    return writer.fragment(results, [])
