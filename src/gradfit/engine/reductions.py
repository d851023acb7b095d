"""Reductions over one block: JᵀJ and Jᵀr, in tiles that stay in the processor's registers, and x's range."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gradfit.engine.cache import host_features
from gradfit.engine.jit import FLOAT, FLOATS, INDEXES, INT, inline, linked, pointer
from gradfit.engine.lane_type import IN_LANES
from gradfit.engine.lanes import DOUBLE, LANES, WORD, Lanes

# A column is three integers: its register, the uniform register that scales it, and its parameter.
COLUMN = 3
WIDEST = 8 if "+avx512f" in host_features() else 4  # The numbers in one of the processor's registers.


def _tile(height: int, width: int | None = None) -> Any:
    """The products of `height` columns with `width` others or, with no width, among themselves."""
    pairs = [(i, j) for i in range(height) for j in range(width or i + 1)]
    lanes = 4 if len(pairs) > 5 else 8  # Few sums need more lanes to keep the multipliers busy.

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        if signature.args[4] != IN_LANES:
            return sums_of(builder, args, lanes, None)
        # Each lane is a curve of its own, so the lanes are not added up. A few at a time fit the registers.
        at_once = min(LANES, WIDEST * (1 if len(pairs) > WIDEST * 5 // 4 else 2))
        with cgutils.for_range_slice(builder, WORD(0), WORD(LANES), WORD(at_once)) as (first, _):
            return sums_of(builder, args, at_once, first)

    def sums_of(builder: Any, args: Any, lanes: int, first: Any) -> None:
        memory, rows, others, count, gram, stride = args
        width_of_entry, step = (1, lanes) if first is None else (LANES, LANES)
        gram = builder.bitcast(gram, memory.type)
        memory, gram = (own if first is None else builder.gep(own, [first]) for own in (memory, gram))

        def field(columns: Any, column: int, index: int) -> Any:
            return builder.sext(builder.load(builder.gep(columns, [WORD(COLUMN * column + index)])), WORD)

        sides = ((rows, height), (others, width or height))
        starts = [[builder.gep(memory, [field(side, k, 0)]) for k in range(size)] for side, size in sides]
        zero = ir.Constant(ir.VectorType(DOUBLE, lanes), None)
        sums = {pair: cgutils.alloca_once_value(builder, zero) for pair in pairs}
        with cgutils.for_range_slice(builder, WORD(0), count, WORD(step)) as (point, _):
            left, right = (
                [Lanes.load(builder, builder.gep(s, [point]), lanes) for s in side] for side in starts
            )
            for (i, j), total in sums.items():
                product = left[i] * (right if width else left)[j]
                builder.store((product + Lanes(builder, builder.load(total))).value, total)
        kept = 1 if first is None else lanes
        scales = [
            [Lanes.load(builder, builder.gep(memory, [field(s, k, 1)]), kept) for k in range(n)]
            for s, n in sides
        ]
        for (i, j), total in sums.items():
            value = Lanes(builder, builder.load(total))
            value = Lanes.repeat(builder, value.reduce(Lanes.__add__), 1) if first is None else value
            value = value * scales[0][i] * scales[1][j]
            place = builder.add(builder.mul(field(rows, i, 2), stride), field(others, j, 2))
            entry = builder.gep(gram, [builder.mul(place, WORD(width_of_entry))])
            (Lanes.load(builder, entry, kept) + (value if width or i != j else 0.5 * value)).store(entry)

    @intrinsic
    def tile(context: Any, memory: Any, rows: Any, others: Any, count: Any, gram: Any, stride: Any) -> Any:
        return types.void(FLOATS, INDEXES, INDEXES, INT, gram, INT), emit

    return tile


_among_1, _among_2, _among_3, _among_4 = (_tile(height) for height in (1, 2, 3, 4))
_across_1, _across_2, _across_3 = (_tile(height, 4) for height in (1, 2, 3))


@inline
def products(memory: Any, columns: Any, n_columns: int, count: int, gram: Any, stride: int) -> None:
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


@linked(types.void(FLOATS, INDEXES, INT, INT, FLOATS, INT))
def add_products(memory: Any, columns: Any, n_columns: int, count: int, gram: Any, stride: int) -> None:
    products(memory, columns, n_columns, count, gram, stride)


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
