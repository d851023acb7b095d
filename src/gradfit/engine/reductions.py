"""Reductions over one block: JᵀJ and Jᵀr, in tiles that stay in the processor's registers, and x's range."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gradfit.engine.jit import FLOAT, FLOATS, INDEXES, INT, linked, pointer
from gradfit.engine.lanes import DOUBLE, LANES, WORD, Lanes

# A column is three integers: its register, the uniform register that scales it, and its parameter.
COLUMN = 3


def _tile(height: int, width: int | None = None) -> Any:
    """The products of `height` columns with `width` others or, with no width, among themselves."""
    pairs = [(i, j) for i in range(height) for j in range(width or i + 1)]
    lanes = 4 if len(pairs) > 5 else 8  # Few sums need more lanes to keep the multipliers busy.

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        memory, rows, others, count, gram, stride = args

        def field(columns: Any, column: int, index: int) -> Any:
            return builder.sext(builder.load(builder.gep(columns, [WORD(COLUMN * column + index)])), WORD)

        sides = ((rows, height), (others, width or height))
        starts = [[builder.gep(memory, [field(side, k, 0)]) for k in range(size)] for side, size in sides]
        zero = ir.Constant(ir.VectorType(DOUBLE, lanes), None)
        sums = {pair: cgutils.alloca_once_value(builder, zero) for pair in pairs}
        with cgutils.for_range_slice(builder, WORD(0), count, WORD(lanes)) as (point, _):
            left, right = (
                [Lanes.load(builder, builder.gep(s, [point]), lanes) for s in side] for side in starts
            )
            for (i, j), total in sums.items():
                product = left[i] * (right if width else left)[j]
                builder.store((product + Lanes(builder, builder.load(total))).value, total)
        scales = [[builder.load(builder.gep(memory, [field(s, k, 1)])) for k in range(n)] for s, n in sides]
        for (i, j), total in sums.items():
            value = builder.fmul(
                builder.fmul(Lanes(builder, builder.load(total)).reduce(Lanes.__add__), scales[0][i]),
                scales[1][j],
            )
            if not width and i == j:
                value = builder.fmul(value, DOUBLE(0.5))
            entry = builder.gep(
                gram, [builder.add(builder.mul(field(rows, i, 2), stride), field(others, j, 2))]
            )
            builder.store(builder.fadd(builder.load(entry), value), entry)

    @intrinsic
    def tile(context: Any, memory: Any, rows: Any, others: Any, count: Any, gram: Any, stride: Any) -> Any:
        return types.void(FLOATS, INDEXES, INDEXES, INT, FLOATS, INT), emit

    return tile


_among_1, _among_2, _among_3, _among_4 = (_tile(height) for height in (1, 2, 3, 4))
_across_1, _across_2, _across_3 = (_tile(height, 4) for height in (1, 2, 3))


@linked(types.void(FLOATS, INDEXES, INT, INT, FLOATS, INT))
def add_products(memory: Any, columns: Any, n_columns: int, count: int, gram: Any, stride: int) -> None:
    """Add each pair's product to one side of `gram`, and half of each square: gram + gramᵀ is the whole.

    Several columns may belong to one parameter, as when peaks share a width.
    """
    for first in range(0, n_columns, 4):
        group, size = pointer(columns, COLUMN * first), n_columns - first
        if size == 1:
            _among_1(memory, group, group, count, gram, stride)
        elif size == 2:
            _among_2(memory, group, group, count, gram, stride)
        elif size == 3:
            _among_3(memory, group, group, count, gram, stride)
        else:
            _among_4(memory, group, group, count, gram, stride)
        for row in range(first + 4, n_columns, 3):
            rows, size = pointer(columns, COLUMN * row), n_columns - row
            if size == 1:
                _across_1(memory, rows, group, count, gram, stride)
            elif size == 2:
                _across_2(memory, rows, group, count, gram, stride)
            else:
                _across_3(memory, rows, group, count, gram, stride)


@intrinsic
def extent(context: Any, register: Any, count: Any) -> Any:
    """The least and the greatest number in a register, whose last lanes are filled."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        register, count = args
        least, most = (cgutils.alloca_once_value(builder, Lanes.load(builder, register).value) for _ in "lm")
        with cgutils.for_range_slice(builder, WORD(0), count, WORD(LANES)) as (point, _):
            value = Lanes.load(builder, builder.gep(register, [point]))
            builder.store(_lesser(value, Lanes(builder, builder.load(least))).value, least)
            builder.store(_greater(value, Lanes(builder, builder.load(most))).value, most)
        ends = [
            Lanes(builder, builder.load(end)).reduce(how) for end, how in ((least, _lesser), (most, _greater))
        ]
        return context.make_tuple(builder, signature.return_type, ends)

    return types.UniTuple(FLOAT, 2)(FLOATS, INT), emit


def _lesser(a: Lanes, b: Lanes) -> Lanes:
    return (a < b).choose(a, b)


def _greater(a: Lanes, b: Lanes) -> Lanes:
    return (a > b).choose(a, b)
