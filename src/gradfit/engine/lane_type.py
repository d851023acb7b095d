"""A Numba type for a number in each SIMD lane, so that one function serves one fit and LANES fits at once.

Such a function has no `if` on a number. It chooses with `where`, and skips work unless `some` lane needs it.
For plain numbers those two are an ordinary choice and an ordinary test.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model

from gradfit.engine.lanes import DOUBLE, LANES, WORD, Lanes


class _Vector(types.Type):
    """A plain number or truth value stands for itself in every lane."""

    plain: tuple[type, ...]

    def can_convert_from(self, context: Any, other: Any) -> Any:
        from numba.core.typeconv import Conversion

        return Conversion.safe if isinstance(other, self.plain) else None


class _Numbers(_Vector):
    plain = (types.Float, types.Integer)


class _Truths(_Vector):
    plain = (types.Boolean,)


NUMBERS, TRUTHS = _Numbers("lanes"), _Truths("lane truths")
IN_LANES = types.CPointer(NUMBERS)  # Its address must be a multiple of the lanes' size.

for _kind, _element in ((_Numbers, DOUBLE), (_Truths, ir.IntType(1))):
    register_model(_kind)(
        lambda manager, own, element=_element: models.PrimitiveModel(
            manager, own, ir.VectorType(element, LANES)
        )
    )


@lower_cast(types.Number, _Numbers)
def _repeated(context: Any, builder: Any, given: Any, wanted: Any, value: Any) -> Any:
    return Lanes.repeat(builder, context.cast(builder, value, given, types.float64)).value


@lower_cast(types.Boolean, _Truths)
def _all_or_none(context: Any, builder: Any, given: Any, wanted: Any, value: Any) -> Any:
    kind = context.get_value_type(TRUTHS)
    return builder.select(value, kind([1] * LANES), kind(None))


def _define(function: Callable[..., Any], takes: _Vector, gives: _Vector, emit: Callable[..., Lanes]) -> None:
    count = emit.__code__.co_argcount

    class Template(AbstractTemplate):
        def generic(self, args: Any, _: Any) -> Any:
            return gives(*[takes] * count) if takes in args and len(args) == count else None

    infer_global(function)(Template)
    lower_builtin(function, *[type(takes)] * count)(
        lambda context, builder, _, args: emit(*(Lanes(builder, arg) for arg in args)).value
    )


def _logical(name: str) -> Callable[..., Lanes]:
    return lambda a, b: Lanes(a.builder, getattr(a.builder, name)(a.value, b.value))


def _not(a: Lanes) -> Lanes:
    return Lanes(a.builder, a.builder.not_(a.value))


_OPERATIONS: dict[tuple[_Vector, _Vector], dict[Any, Callable[..., Lanes]]] = {
    (NUMBERS, NUMBERS): {
        **dict.fromkeys([operator.add, operator.iadd], lambda a, b: a + b),
        **dict.fromkeys([operator.sub, operator.isub], lambda a, b: a - b),
        **dict.fromkeys([operator.mul, operator.imul], lambda a, b: a * b),
        operator.truediv: lambda a, b: a / b,
        operator.neg: lambda a: -a,
        abs: lambda a: abs(a),
        max: lambda a, b: a.call("maxnum", b),
        min: lambda a, b: a.call("minnum", b),
        math.sqrt: lambda a: a.call("sqrt"),
    },
    (NUMBERS, TRUTHS): {
        operator.lt: lambda a, b: a < b,
        operator.le: lambda a, b: a <= b,
        operator.gt: lambda a, b: b < a,
        operator.ge: lambda a, b: b <= a,
        operator.ne: lambda a, b: a.differs(b),
        operator.eq: lambda a, b: _not(a.differs(b)),
    },
    (TRUTHS, TRUTHS): {
        **dict.fromkeys([operator.and_, operator.iand], _logical("and_")),
        **dict.fromkeys([operator.or_, operator.ior], _logical("or_")),
        operator.invert: lambda a: _not(a),
    },
}
for _types, _functions in _OPERATIONS.items():
    for _function, _emit in _functions.items():
        _define(_function, *_types, _emit)


@intrinsic
def where(context: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    is_plain = NUMBERS not in (if_true, if_false) and condition != TRUTHS
    test, kind = (types.boolean, types.float64) if is_plain else (TRUTHS, NUMBERS)
    return kind(test, kind, kind), lambda context, builder, _, args: builder.select(*args)


@intrinsic
def some(context: Any, truths: Any) -> Any:
    """Whether it holds in any lane."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        bits = ir.IntType(LANES)
        return (
            builder.icmp_unsigned("!=", builder.bitcast(args[0], bits), bits(0))
            if truths == TRUTHS
            else args[0]
        )

    return types.boolean(truths), emit


@intrinsic
def first_lane(context: Any, numbers: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.extract_element(args[0], WORD(0)) if numbers == NUMBERS else args[0]

    return types.float64(numbers), emit


@intrinsic
def store_singly(context: Any, address: Any, number: Any) -> Any:
    """LLVM would turn a loop of plain stores into one lane into scatters, which are slower."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store_atomic(args[1], args[0], "unordered", 8)

    return types.void(address, types.float64), emit


@intrinsic
def in_lanes(context: Any, address: Any) -> Any:
    """The same memory, LANES numbers at a time."""
    return IN_LANES(address), lambda context, builder, _, args: builder.bitcast(
        args[0], context.get_value_type(IN_LANES)
    )
