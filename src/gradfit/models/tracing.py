"""A Python function to a model, by calling it with stand-ins that record what is done to them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from gradfit.data.points import RESPONSE
from gradfit.errors import InputError
from gradfit.models import functions
from gradfit.models.calling import as_argument, name_of
from gradfit.models.graph import (
    IMAGINARY,
    Node,
    apply,
    constant,
    is_tangled,
    names,
    parameter,
    summands,
    variable,
)
from gradfit.models.model import Model, formula_component, in_real_numbers
from gradfit.models.signature import by_position
from gradfit.models.stand_ins import with_stand_ins

MOST_OPERATIONS = 20_000
_UFUNCS = {"subtract": "sub", "multiply": "mul", "divide": "div", "negative": "neg"}
_LEAVES: dict[str, Callable[[Any], Node]] = {
    "constant": constant,
    "complex": lambda z: z.real + z.imag * IMAGINARY if z.imag else constant(z.real),
    "parameter": parameter,
    "variable": variable,
}


class Untraceable(Exception):
    pass


class Tape(list[tuple[Any, ...]]):
    """What a function did: each entry is an operation and the places of its arguments on the tape, or a
    leaf and its name or value. The same tape always gives the same graph, so that is built only once."""

    length = 0  # What len(x) answers.
    was_measured = False

    def column(self, array: np.ndarray) -> tuple[Any, ...]:
        """The entry for an array with a number for each point. At other x it would be another."""
        raise Untraceable

    def truth(self, place: int) -> bool:
        """Which way a branch goes. At other values it might go the other."""
        raise Untraceable

    def graph(self, place: int) -> Node:
        nodes: list[Node] = []
        for name, *rest in self[: place + 1]:
            is_leaf = name in _LEAVES
            nodes.append(_LEAVES[name](*rest) if is_leaf else functions.call(name, *(nodes[k] for k in rest)))
        return nodes[place]


def _place(value: Any, tape: Tape) -> int:
    if type(value) in _TRACERS and value.tape is tape:
        return value.place
    if not isinstance(value, (int, float, complex)):
        array = np.asarray(value)
        if array.dtype == object and array.size == 1 and array is value:
            return _place(array.item(), tape)
        is_constant = not array.ndim or (
            tape.was_measured and array.shape == (tape.length,) and (array == array[0]).all()
        )
        if not (is_constant and array.dtype.kind in "fiubc"):
            tape.append(tape.column(array))
            return len(tape) - 1
        value = array.item(0)
    tape.append(("complex", complex(value)) if isinstance(value, complex) else ("constant", float(value)))
    return len(tape) - 1


def _record(tape: Tape, name: str, operands: Sequence[Any]) -> Tracer:
    kind = ArrayTracer if any(type(o) in _ARRAYS for o in operands) else Tracer
    return kind(tape, (name, *[_place(operand, tape) for operand in operands]))


@lru_cache(maxsize=256)
def _operation(ufunc: np.ufunc) -> tuple[str, int | None]:
    name = _UFUNCS.get(ufunc.__name__, ufunc.__name__)
    return name, functions.arity(name)


def _unary(name: str) -> Callable[..., Tracer]:
    return lambda self: type(self)(self.tape, (name, self.place))


def _binary(name: str, reflected: bool = False) -> Callable[..., Tracer]:
    def operate(self: Tracer, other: Any) -> Tracer:
        tape, kind = self.tape, type(other)
        place = other.place if kind in _TRACERS and other.tape is tape else _place(other, tape)
        entry = (name, place, self.place) if reflected else (name, self.place, place)
        return (ArrayTracer if kind in _ARRAYS else type(self))(tape, entry)

    return operate


def _in_place(name: str) -> Callable[..., Tracer]:
    return lambda self, other: _overwritten(self, _record(self.tape, name, (self, other)))


def _overwritten(array: Any, result: Tracer) -> Tracer:
    """Whoever else holds the array must see the change too, or else be unable to go on."""
    if type(array) is ArrayTracer:
        array.place = result.place
        return array
    if type(array) is not np.ndarray or array.dtype != float or array.shape != (result.tape.length,):
        raise Untraceable
    array.fill(np.nan)
    return result


class Tracer:
    """Stands for a number. Whatever needs its actual value raises, which ends the tracing."""

    __slots__ = ("place", "tape")

    def __init__(self, tape: Tape, entry: tuple[Any, ...]) -> None:
        self.tape, self.place = tape, len(tape)
        if self.place > MOST_OPERATIONS:
            raise Untraceable
        tape.append(entry)

    __add__, __radd__ = _binary("add"), _binary("add", True)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", True)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", True)
    __truediv__, __rtruediv__ = _binary("div"), _binary("div", True)
    __pow__, __rpow__ = _binary("power"), _binary("power", True)
    __mod__, __rmod__ = _binary("mod"), _binary("mod", True)
    __neg__, __abs__, __invert__ = _unary("neg"), _unary("abs"), _unary("logical_not")
    __lt__, __le__ = _binary("less"), _binary("less_equal")
    __gt__, __ge__ = _binary("greater"), _binary("greater_equal")
    __eq__, __ne__ = _binary("equal"), _binary("not_equal")  # type: ignore[assignment]
    __and__, __or__ = _binary("logical_and"), _binary("logical_or")

    real, imag = property(_unary("real")), property(_unary("imag"))

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance` sends the function down the branch that numbers take."""
        return np.ndarray if type(self) is ArrayTracer else np.float64

    def __pos__(self) -> Tracer:
        return self

    def __bool__(self) -> bool:
        return self.tape.truth(self.place)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        """For np.asarray(x). NumPy computes with an array of objects by calling their methods."""
        if dtype not in (None, object):
            raise Untraceable
        boxed = np.empty(1, object)
        boxed[0] = self
        return boxed

    def __getattr__(self, name: str) -> Callable[..., Tracer]:
        if name in ("min", "max") or functions.arity(name) is None:
            raise AttributeError(name)
        return lambda *others: _record(self.tape, name, (self, *others))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Tracer:
        name, arity = _operation(ufunc)
        out = options.pop("out", None)
        if method != "__call__" or options or arity != len(operands):
            raise Untraceable
        if arity == 1 and not out:
            return type(self)(self.tape, (name, self.place))
        result = _record(self.tape, name, operands)
        if out and out[0] is not operands[0]:  # Only as in y += ..., lest a buffer of the user's be spoilt.
            raise Untraceable
        return _overwritten(out[0], result) if out else result

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        name = function.__name__
        if name in ("zeros_like", "ones_like", "full_like"):
            value = _place(args[1] if name == "full_like" else name == "ones_like", self.tape)
            return ArrayTracer(self.tape, ("add", _place(0, self.tape), value))
        if name == "piecewise" and len(args) == 3 and not options:
            return _piecewise(*args)
        if name == "polyval":
            return reduce(lambda value, coefficient: value * args[1] + coefficient, args[0])
        if (
            name in ("where", "clip", "sinc", "real", "imag", "angle")
            and not options
            and functions.arity(name) == len(args)
        ):
            return _record(self.tape, name, args)
        raise Untraceable


class ArrayTracer(Tracer):
    """Stands for x, or for what follows from it."""

    __slots__ = ()
    __iadd__, __isub__, __imul__ = _in_place("add"), _in_place("sub"), _in_place("mul")
    __itruediv__, __ipow__, __imod__ = _in_place("div"), _in_place("power"), _in_place("mod")

    def __len__(self) -> int:
        self.tape.was_measured = True
        return self.tape.length

    def __getitem__(self, mask: Any) -> Tracer:
        """Under a mask, as in y[x > 0] = f(x[x > 0]), all points are computed and some are chosen."""
        if type(mask) is not ArrayTracer:
            raise Untraceable
        return ArrayTracer(self.tape, ("add", _place(0, self.tape), self.place))

    def __setitem__(self, mask: Any, value: Any) -> None:
        self.place = _record(self.tape, "where", (mask, value, self[mask])).place

    size = property(__len__)
    shape = property(lambda self: (len(self),))


_ARRAYS, _TRACERS = (ArrayTracer, np.ndarray), (ArrayTracer, Tracer)


def _piecewise(x: Tracer, conditions: Any, pieces: Any) -> Any:
    """As in NumPy, later conditions win, and one piece more is for everywhere else."""
    conditions = [conditions] if isinstance(conditions, Tracer) else conditions
    values = [piece(x) if callable(piece) else piece for piece in pieces]
    result = values.pop() if len(values) > len(conditions) else 0.0
    for condition, value in zip(conditions, values, strict=True):
        result = _record(x.tape, "where", (condition, value, result))
    return result


def run(function: Callable[..., Any], x: Any, parameters: tuple[str, ...], tape: Tape) -> int:
    """Call it with tracers for its parameters. Returns the place of its answer."""
    return _place(function(x, *[Tracer(tape, ("parameter", name)) for name in parameters]), tape)


def _traced(
    function: Callable[..., Any], parameters: tuple[str, ...], variables: tuple[str, ...], length: int
) -> tuple[Tape, int]:
    tape = Tape()
    tape.length = length
    own = variables[:-1] if variables[-1] == RESPONSE else variables
    x = as_argument([ArrayTracer(tape, ("variable", name)) for name in own], own)
    return tape, run(function, x, parameters, tape)


def traced_model(
    function: Callable[..., Any], parameters: tuple[str, ...], variables: tuple[str, ...], length: int
) -> Model | None:
    """The function's graph as it is now, or None. It is traced anew each time, since what it captures may
    change; the same graph is still compiled only once."""
    for form in (by_position, with_stand_ins):
        try:
            if (called := form(function)) is function and form is with_stand_ins:
                break
            tape, result = _traced(called, parameters, variables, length)
            # np.zeros(len(x)) is harmless, but a graph cannot depend on the number of points.
            if tape.was_measured and _traced(called, parameters, variables, length + 1) != (tape, result):
                return None
        except Exception:  # Calling it with numbers will show whether the fault is its own.
            continue
        return replayed(tuple(tape), result, name_of(function), parameters, variables)
    return None


@lru_cache(maxsize=256)
def replayed(
    tape: tuple[tuple[Any, ...], ...],
    result: int,
    text: str,
    parameters: tuple[str, ...],
    variables: tuple[str, ...],
) -> Model | None:
    if is_tangled(node := Tape(tape).graph(result)):  # A loop that integrates is better run than read.
        return None
    with suppress(InputError):  # It is complex in a way that has no graph, or where y is not.
        return graph_model(node, text, parameters, variables)
    return None


@lru_cache(maxsize=256)
def graph_model(node: Node, text: str, parameters: tuple[str, ...], variables: tuple[str, ...]) -> Model:
    terms = [term if sign > 0 else apply("neg", term) for sign, term in summands(node)]
    components = (
        formula_component(term, ", ".join(names("parameter", term)) or "fixed part") for term in terms
    )
    return Model(text, in_real_numbers(tuple(components), variables, text), parameters, variables)
