"""A Python function to a model, by calling it with stand-ins that record what is done to them."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial, reduce
from typing import Any

import numpy as np

from gradfit.errors import InputError
from gradfit.models import functions
from gradfit.models.graph import (
    Node,
    apply,
    constant,
    is_tangled,
    names,
    parameter,
    summands,
    variable,
)
from gradfit.models.model import Model, formula_component
from gradfit.models.signature import by_position

MOST_OPERATIONS = 20_000
MOST_REFUSALS = 200
Arrange = Callable[[np.ndarray], Any] | None
_UFUNCS = {"subtract": "sub", "multiply": "mul", "divide": "div", "negative": "neg"}


class Untraceable(Exception):
    pass


class _Misshapen(InputError):
    """An answer that no other values would mend. A complex one may come from a negative number's power."""


# A tape lists what a function did: each entry is an operation and the places of its arguments on the tape,
# or a leaf and its name or value. The same tape always gives the same graph, so that is built only once.
Tape = list[tuple[Any, ...]]


def _place(value: Any, tape: Tape) -> int:
    if type(value) is Tracer and value.tape is tape:
        return value.place
    if type(value) is np.ndarray and value.dtype == object and value.size == 1:
        return _place(value.item(), tape)
    if not (
        isinstance(value, (int, float)) or (np.ndim(value) == 0 and np.asarray(value).dtype.kind in "fiub")
    ):
        raise Untraceable
    tape.append(("constant", float(value)))
    return len(tape) - 1


def _record(tape: Tape, name: str, operands: Iterable[Any]) -> "Tracer":
    entry: list[Any] = [name]
    for operand in operands:
        entry.append(_place(operand, tape))
    tape.append(tuple(entry))
    if len(tape) > MOST_OPERATIONS:
        raise Untraceable
    return Tracer(tape, len(tape) - 1)


def _operator(name: str, reflected: bool = False) -> Callable[..., "Tracer"]:
    return lambda *operands: _record(operands[0].tape, name, operands[::-1] if reflected else operands)


class Tracer:
    """Stands for x or a parameter. Whatever needs its actual value raises, which ends the tracing."""

    __slots__ = ("place", "tape")

    def __init__(self, tape: Tape, place: int) -> None:
        self.tape, self.place = tape, place

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __pow__, __rpow__ = _operator("power"), _operator("power", True)
    __mod__, __rmod__ = _operator("mod"), _operator("mod", True)
    __neg__, __abs__, __invert__ = _operator("neg"), _operator("abs"), _operator("logical_not")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]
    __and__, __or__ = _operator("logical_and"), _operator("logical_or")

    def __pos__(self) -> "Tracer":
        return self

    def __bool__(self) -> bool:
        raise Untraceable

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        """For np.asarray(x). NumPy computes with an array of objects by calling their methods."""
        if dtype not in (None, object):
            raise Untraceable
        boxed = np.empty(1, object)
        boxed[0] = self
        return boxed

    def __getattr__(self, name: str) -> Callable[..., "Tracer"]:
        if name in ("min", "max") or functions.arity(name) is None:
            raise AttributeError(name)
        return partial(_operator(name), self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> "Tracer":
        name = _UFUNCS.get(ufunc.__name__, ufunc.__name__)
        if method != "__call__" or options or functions.arity(name) != len(operands):
            raise Untraceable
        return _record(self.tape, name, operands)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        name = function.__name__
        if name in ("zeros_like", "ones_like", "full_like"):
            return Tracer(
                self.tape, _place(args[1] if name == "full_like" else name == "ones_like", self.tape)
            )
        if name == "polyval":
            return reduce(lambda value, coefficient: value * args[1] + coefficient, args[0])
        if name in ("where", "clip", "sinc") and not options and functions.arity(name) == len(args):
            return _record(self.tape, name, args)
        raise Untraceable


class _Columns(tuple[Any, ...]):
    """Several variables, which a function may unpack, index or look up by name."""

    names: Sequence[str]

    @classmethod
    def of(cls, columns: Any, names: Sequence[str]) -> "_Columns":
        made = cls(columns)
        made.names = names
        return made

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple) and len(key) == 2 and slice(None) in key:  # As x[0, :] or x[:, 0].
            key = key[key[0] == slice(None)]
        return super().__getitem__(self.names.index(key) if isinstance(key, str) else key)

    def __getattr__(self, name: str) -> Any:
        if name != "T" and name not in self.__dict__.get("names", ()):
            raise AttributeError(name)
        return self if name == "T" else self[name]


def _argument(columns: Any, variables: tuple[str, ...]) -> Any:
    return columns[0] if len(variables) == 1 else _Columns.of(columns, variables)


def _name(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", None) or type(function).__name__


def call_with_numbers(
    function: Callable[..., Any],
    x: np.ndarray,
    values: Sequence[float],
    variables: tuple[str, ...],
    arrange: Arrange,
) -> np.ndarray:
    """`arrange` turns the rows of x into the kind of object that the user gave."""
    x = x.copy()  # So that a function which changes its x in place changes nothing.
    try:
        with np.errstate(all="ignore"):
            result = np.asarray(
                by_position(function)(
                    arrange(x) if arrange else _argument(x, variables), *map(np.float64, values)
                )
            )
    except (ArithmeticError, np.linalg.LinAlgError):
        return np.full(x.shape[1], np.nan)
    if result.dtype.kind not in "fiub" or result.size not in (1, x.shape[1]):
        raise (InputError if result.dtype.kind == "c" else _Misshapen)(
            f"{_name(function)} returned {result.dtype} values of shape {result.shape}, "
            f"but must return one real number for each of the {x.shape[1]} points."
        )
    return result.astype(float).ravel() if result.size > 1 else np.full(x.shape[1], result.item(), float)


class _Opaque:
    """A function to be called with values that nobody asked for. Where it refuses them, it is undefined."""

    def __init__(self, function: Callable[..., Any], variables: tuple[str, ...], arrange: Arrange) -> None:
        self.function, self.variables, self.arrange = by_position(function), variables, arrange
        self.refusals, self.sizes = 0, set[int]()
        self.accepted: Sequence[float] | None = None  # Values at which it has given an answer.

    def __call__(self, x: np.ndarray, values: Sequence[float]) -> np.ndarray:
        try:
            found = call_with_numbers(self.function, x, values, self.variables, self.arrange)
        except _Misshapen as error:
            raise InputError(str(error)) from None
        except (TypeError, ValueError, RuntimeError, Warning):
            if self.accepted is None:
                if (found_singly := self._singly(x, values)) is not None:
                    return found_singly
                self.refusals += 1
                if self.refusals >= MOST_REFUSALS:  # It refuses everything, so the fault is its own.
                    raise
            elif x.shape[1] not in self.sizes:  # This raises if it is the x that the function refuses.
                call_with_numbers(self.function, x, self.accepted, self.variables, self.arrange)
                self.sizes.add(x.shape[1])
            return np.full(x.shape[1], np.nan)
        if self.accepted is None and np.isfinite(found).any():
            self.accepted, self.sizes = values, {x.shape[1]}
        return found

    def _singly(self, x: np.ndarray, values: Sequence[float]) -> np.ndarray | None:
        """Try one x at a time, which math.exp(x) and `if x > 0` need, and keep to that if it works."""
        if len(x) > 1 or isinstance(self.function, np.vectorize):
            return None
        singly = np.vectorize(self.function, otypes=[float])
        try:
            found = call_with_numbers(singly, x, values, self.variables, None)
        except Exception:  # The first refusal is the one to report.
            return None
        if not np.isfinite(found).any():
            return None
        self.function, self.arrange, self.accepted = singly, None, values
        return found


def opaque_model(
    function: Callable[..., Any],
    parameters: tuple[str, ...],
    variables: tuple[str, ...],
    arrange: Arrange = None,
) -> Model:
    return Model(_name(function), (), parameters, variables, opaque=_Opaque(function, variables, arrange))


def traced_model(
    function: Callable[..., Any], parameters: tuple[str, ...], variables: tuple[str, ...]
) -> Model | None:
    """The function's graph as it is now, or None. It is traced anew each time, since what it captures may
    change; the same graph is still compiled only once."""
    tape: Tape = [("variable", name) for name in variables] + [("parameter", name) for name in parameters]
    leaves = [Tracer(tape, place) for place in range(len(tape))]
    try:
        result = _place(
            by_position(function)(_argument(leaves[: len(variables)], variables), *leaves[len(variables) :]),
            tape,
        )
    except Exception:  # Whatever went wrong, calling it with numbers will show whether the fault is its own.
        return None
    return _replayed(tuple(tape), result, _name(function), parameters, variables)


@lru_cache(maxsize=256)
def _replayed(
    tape: tuple[tuple[Any, ...], ...],
    result: int,
    text: str,
    parameters: tuple[str, ...],
    variables: tuple[str, ...],
) -> Model | None:
    leaves: dict[str, Callable[[Any], Node]] = {
        "constant": constant,
        "parameter": parameter,
        "variable": variable,
    }
    nodes: list[Node] = []
    for name, *rest in tape:
        nodes.append(
            leaves[name](*rest) if name in leaves else functions.call(name, *(nodes[k] for k in rest))
        )
    # A loop that integrates step by step is better run than read.
    return None if is_tangled(nodes[result]) else graph_model(nodes[result], text, parameters, variables)


@lru_cache(maxsize=256)
def graph_model(node: Node, text: str, parameters: tuple[str, ...], variables: tuple[str, ...]) -> Model:
    terms = [term if sign > 0 else apply("neg", term) for sign, term in summands(node)]
    components = (
        formula_component(term, ", ".join(names("parameter", term)) or "fixed part") for term in terms
    )
    return Model(text, tuple(components), parameters, variables)
