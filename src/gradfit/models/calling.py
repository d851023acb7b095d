"""Calling a user's function with numbers, and coping with what it refuses."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from gradfit.data.points import RESPONSE
from gradfit.errors import InputError
from gradfit.lazy import lazy
from gradfit.models.grids import beside_grid, is_pointwise
from gradfit.models.model import Model
from gradfit.models.signature import by_position

MOST_REFUSALS = 200
_FLOAT = np.dtype(float)
Arrange = Callable[[np.ndarray], Any] | None


class _Misshapen(InputError):
    """An answer that no other values would mend. A complex one may come from a negative number's power."""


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


def as_argument(columns: Any, variables: tuple[str, ...]) -> Any:
    return columns[0] if len(variables) == 1 else _Columns.of(columns, variables)


def name_of(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", None) or type(function).__name__


def call_with_numbers(
    function: Callable[..., Any],
    x: np.ndarray,
    values: np.ndarray,
    variables: tuple[str, ...],
    arrange: Arrange,
) -> np.ndarray:
    """`function` takes its parameters by position. `arrange` turns the rows of x into the kind of object
    that the user gave. The caller silences NumPy's warnings, once for many calls."""
    is_imaginary, variables = (x[-1] != 0, variables[:-1]) if variables[-1] == RESPONSE else (None, variables)
    # Copies, so that a function which changes its x in place, or reuses its result, changes nothing.
    given = x[0].copy() if len(variables) == 1 and not arrange else x[: len(variables)].copy()
    try:
        given = arrange(given) if arrange else given if given.ndim == 1 else as_argument(given, variables)
        result = np.array(function(given, *map(np.float64, values.tolist())))
    except (ArithmeticError, np.linalg.LinAlgError):
        return np.full(x.shape[1], np.nan)
    if result.dtype is _FLOAT and result.shape == x.shape[1:] and is_imaginary is None:
        return result
    if is_imaginary is not None and result.size in (1, x.shape[1]):
        if result.dtype.kind in "fiub":
            raise _Misshapen(f"y is complex, but the model {name_of(function)} is real. Fit one part of y.")
        result = np.where(is_imaginary, result.imag.ravel(), result.real.ravel())
    if result.dtype.kind not in "fiub" or result.size not in (1, x.shape[1]):
        raise (InputError if result.dtype.kind == "c" else _Misshapen)(
            f"{name_of(function)} returned {result.dtype} values of shape {result.shape}, "
            f"but must return one real number for each of the {x.shape[1]} points."
        )
    return result.astype(float).ravel() if result.size > 1 else np.full(x.shape[1], result.item(), float)


class _BlackBoxFunction:
    """A function to be called with values that nobody asked for. Where it refuses them, it is undefined."""

    def __init__(self, function: Callable[..., Any], variables: tuple[str, ...], arrange: Arrange) -> None:
        self.function, self.variables, self.arrange = by_position(function), variables, arrange
        self.refusals, self.sizes = 0, set[int]()
        self.accepted: np.ndarray | None = None  # Values at which it has given an answer.
        self.grid: np.ndarray | None = None  # Once it is fitted, the x that it was given.
        self.recorded: dict[bytes, np.ndarray] = {}  # What it gave there at and around the solution.
        self.is_recording = False

    @lazy
    def _is_pointwise(self) -> bool:
        assert self.grid is not None
        return self.accepted is None or is_pointwise(partial(self._at, values=self.accepted), self.grid)

    def __call__(self, x: np.ndarray, values: np.ndarray) -> np.ndarray:
        if self.grid is None:
            return self._at(x, values)
        if x is self.grid or np.array_equal(x, self.grid):
            if self.is_recording and values.tobytes() not in self.recorded:
                self.recorded[values.tobytes()] = self._at(x, values)
            found = self.recorded.get(values.tobytes())
            return self._at(x, values) if found is None else found.copy()
        if self._is_pointwise:
            return self._at(x, values)
        return beside_grid(partial(self._at, values=values), self.grid, x, name_of(self.function))

    def _at(self, x: np.ndarray, values: np.ndarray) -> np.ndarray:
        try:
            found = call_with_numbers(self.function, x, values, self.variables, self.arrange)
        except _Misshapen as error:
            raise InputError(str(error)) from None
        except Exception as error:
            if self.accepted is None:
                is_complex = isinstance(error, InputError)  # One x at a time would lose the imaginary part.
                if not is_complex and (found_singly := self._singly(x, values)) is not None:
                    return found_singly
                self.refusals += 1
                if self.refusals >= MOST_REFUSALS:  # It refuses everything, so the fault is its own.
                    raise
            elif x.shape[1] not in self.sizes:  # This raises if it is the x that the function refuses.
                call_with_numbers(self.function, x, self.accepted, self.variables, self.arrange)
                self.sizes.add(x.shape[1])
            return np.full(x.shape[1], np.nan)
        if self.accepted is None and np.isfinite(found).any():
            self.accepted, self.sizes = values.copy(), {x.shape[1]}
        return found

    def _singly(self, x: np.ndarray, values: np.ndarray) -> np.ndarray | None:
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
        self.function, self.arrange, self.accepted = singly, None, values.copy()
        return found


def black_box_model(
    function: Callable[..., Any],
    parameters: tuple[str, ...],
    variables: tuple[str, ...],
    arrange: Arrange = None,
) -> Model:
    return Model(
        name_of(function),
        (),
        parameters,
        variables,
        black_box=_BlackBoxFunction(function, variables, arrange),
    )


def anchor(model: Model, x: np.ndarray, values: np.ndarray) -> None:
    """After the fit, so that a function which depends on all of x predicts the curve that was fitted."""
    if isinstance(model.black_box, _BlackBoxFunction):
        model.black_box.grid, model.black_box.accepted = x, values


@contextmanager
def recording(model: Model) -> Iterator[None]:
    """What an anchored function answers meanwhile it will answer again, even if its globals change."""
    function = model.black_box
    assert isinstance(function, _BlackBoxFunction)
    function.is_recording = True
    try:
        yield
    finally:
        function.is_recording = False


@np.errstate(all="ignore")
def check_unchanged(model: Model, margin: float) -> None:
    """For what needs new calls of the function. `margin` allows for noise of its own."""
    function = model.black_box
    if isinstance(function, _BlackBoxFunction) and function.recorded:
        assert function.grid is not None and function.accepted is not None
        now, then = (call(function.grid, function.accepted) for call in (function._at, function))
        if not np.allclose(now, then, rtol=1e-7, atol=margin, equal_nan=True):
            raise InputError(
                f"{model.text} no longer gives the fitted curve, so something that it uses has changed. "
                "Restore that, or fit again."
            )
