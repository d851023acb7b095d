"""The one compiled loop that runs every formula, an instruction at a time over a block of points.

Memory is an array of registers. A varying register holds a number for each point of the block. A uniform
one holds LANES copies of one number. An instruction is a row of eight integers: the operation, the place
of its result, the places of three operands, and for each operand a mask, 0 where it is uniform.
"""

import math
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gradfit.engine import vector_math
from gradfit.engine.jit import FLOAT, FLOATS, INDEXES, INT, linked
from gradfit.engine.lanes import LANES, WORD, Lanes
from gradfit.engine.tables import ON_TABLES
from gradfit.models.profile import SERIES_TERMS

BLOCK = 256
REGISTER = BLOCK + LANES  # The gap keeps registers from falling into the same cache sets.


def _times(a: Lanes, b: Lanes) -> Lanes:
    """A product in a derivative. 0 × ∞ arises at the edge of a domain, where the term is really zero."""
    product = a * b
    return (abs(product) < math.inf).choose(product, 0)


def _from_c_library(name: str) -> Callable[[Lanes], Lanes]:
    return lambda a: a.each(name)


OPERATIONS: dict[str, Callable[..., Any]] = {
    "copy": lambda a: a,
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a / b,
    "neg": lambda a: -a,
    "times": _times,
    "reciprocal": lambda a: 1 / a,
    # "outer inner" is outer(inner(a, b), c), which saves a trip through memory.
    "add mul": lambda a, b, c: a * b + c,
    "sub mul": lambda a, b, c: a * b - c,
    "mul sub": lambda a, b, c: (a - b) * c,
    "mul mul": lambda a, b, c: a * b * c,
    "times times": lambda a, b, c: _times(a * b, c),
    "reciprocal add": lambda a, b: 1 / (a + b),
    "reciprocal add mul": lambda a, b, c: 1 / (a * b + c),
    "exp mul": lambda a, b: vector_math.exp(a * b),
    "exp mul mul": lambda a, b, c: vector_math.exp(a * b * c),
    "abs": lambda a: abs(a),
    "sqrt": lambda a: a.call("sqrt"),
    "floor": lambda a: a.call("floor"),
    "sign": lambda a: (a > 0).choose(1, (a < 0).choose(-1, a)),
    "min": lambda a, b: (b < a).choose(b, b.differs(b).choose(b, a)),
    "max": lambda a, b: (b > a).choose(b, b.differs(b).choose(b, a)),
    "less": lambda a, b: (a < b).choose(1, 0),
    "less_equal": lambda a, b: (a <= b).choose(1, 0),
    "not_equal": lambda a, b: a.differs(b).choose(1, 0),
    "where": lambda condition, a, b: condition.differs(0).choose(a, b),
    "arctan2": lambda a, b: a.each("atan2", b),
    **{
        name: getattr(vector_math, name)
        for name in [
            "exp",
            "expm1",
            "tanh",
            "log",
            "log1p",
            "power",
            "sin",
            "cos",
            "arctan",
            "faddeeva",
            "erfcx_of_size",
            "erf",
        ]
    },
    **{f"arc{name}": _from_c_library(f"a{name}") for name in ("sin", "cos", "sinh", "cosh", "tanh")},
    "cbrt": _from_c_library("cbrt"),
    "gamma": _from_c_library("tgamma"),
    "gammaln": _from_c_library("lgamma"),
}
OPCODES = {name: code for code, name in enumerate([*OPERATIONS, "series", *ON_TABLES])}


def _emit_series(builder: Any, t: Lanes, coefficients: Any) -> Lanes:
    """Clenshaw's sum of a Chebyshev series whose coefficients are consecutive uniform registers."""
    first, second = t.like(0), t.like(0)
    for k in reversed(range(SERIES_TERMS)):
        coefficient = Lanes.load(builder, builder.gep(coefficients, [WORD(k * LANES)]))
        first, second = (2 * t if k else t) * first + (coefficient - second), first
    return first


def _emit_operation(context: Any, builder: Any, name: str, row: Any, memory: Any, count: Any) -> None:
    def field(index: int) -> Any:
        return builder.sext(builder.load(builder.gep(row, [WORD(index)])), WORD)

    result, *operands = (builder.gep(memory, [field(index)]) for index in range(1, 5))
    if name in ON_TABLES:
        signature = types.void(FLOATS, FLOATS, FLOATS, INT)
        context.compile_internal(builder, ON_TABLES[name], signature, [result, *operands[:2], count])
        return
    masks = [field(index) for index in range(5, 8)]
    before, loop, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
    builder.branch(loop)
    builder.position_at_end(loop)
    point = builder.phi(WORD)
    args = [
        Lanes.load(builder, builder.gep(operand, [builder.and_(point, mask)]))
        for operand, mask in zip(operands, masks, strict=True)
    ]
    if name == "series":
        value = _emit_series(builder, args[0], operands[1])
    else:
        value = OPERATIONS[name](*args[: OPERATIONS[name].__code__.co_argcount])
    if isinstance(value, tuple):  # A second result takes the third operand's place.
        value, second = value
        second.store(builder.gep(operands[2], [point]))
    value.store(builder.gep(result, [point]))
    following = builder.add(point, WORD(LANES))
    point.add_incoming(WORD(0), before)
    point.add_incoming(following, loop)
    builder.cbranch(builder.icmp_signed("<", following, count), loop, after)
    builder.position_at_end(after)


@intrinsic
def set_uniform(context: Any, register: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        Lanes.repeat(builder, args[1]).store(args[0])

    return types.void(FLOATS, FLOAT), emit


_SIGNATURE = types.void(INDEXES, INT, INT, FLOATS, INT)


@intrinsic
def _dispatch(context: Any, code: Any, begin: Any, end: Any, memory: Any, count: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        code, begin, end, memory, count = args
        with cgutils.for_range(builder, end, start=begin) as loop:
            row = builder.gep(code, [builder.mul(loop.index, WORD(8))])
            opcode, done = builder.load(row), builder.append_basic_block()
            switch = builder.switch(opcode, done)
            for name, number in OPCODES.items():
                case = builder.append_basic_block()
                switch.add_case(opcode.type(number), case)
                builder.position_at_end(case)
                _emit_operation(context, builder, name, row, memory, count)
                builder.branch(done)
            builder.position_at_end(done)

    return _SIGNATURE, emit


@linked(_SIGNATURE)
def execute(code: Any, begin: int, end: int, memory: Any, count: int) -> None:
    """Run the instructions from `begin` to `end` on `count` points, rounded up to whole LANES."""
    _dispatch(code, begin, end, memory, count)
