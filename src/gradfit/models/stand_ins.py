"""Tracers cannot pass through `math`, `np.vectorize` or `scipy.stats`. A copy of a function can be given
stand-ins for them, and nothing of the user's or of those libraries is changed."""

import math
from collections.abc import Callable
from functools import partial
from types import BuiltinFunctionType, CellType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

TINY = 1e-300  # It makes a density 0 at 0, not 0/0.
# In the standard variable and the shapes. On a tracer, a method is the function of that name.
FORMULAS: dict[str, Callable[..., Any]] = {
    "norm.pdf": (_normal := lambda z: np.exp(-0.5 * z**2) / math.sqrt(2 * math.pi)),
    "norm.cdf": lambda z: z.ndtr(),
    "skewnorm.pdf": lambda z, a: 2 * _normal(z) * (a * z).ndtr(),
    "lognorm.pdf": lambda z, s: _normal(np.log(z + TINY) / s) / (s * (z + TINY)),
    "lognorm.cdf": lambda z, s: (np.log(z) / s).ndtr(),
    "cauchy.pdf": lambda z: 1 / math.pi / (1 + z**2),
    "logistic.cdf": lambda z: z.expit(),
    "expon.pdf": lambda z: np.exp(-z),
    "expon.cdf": lambda z: -np.expm1(-z),
    "gamma.pdf": lambda z, a: np.exp((a - 1) * np.log(z) - z - _from_math(math.lgamma, a)),
    "weibull_min.pdf": lambda z, c: c * z ** (c - 1) * np.exp(-(z**c)),
    "weibull_min.cdf": lambda z, c: -np.expm1(-(z**c)),
    "poisson.pmf": lambda k, mu: np.exp(k * np.log(mu) - mu - (k + 1).gammaln()),
}


def _from_math(function: Any, *args: Any) -> Any:
    tracer = next((arg for arg in args if hasattr(arg, "tape")), None)
    return function(*args) if tracer is None else tracer.__array_ufunc__(function, "__call__", *args)


class _Wrapped(SimpleNamespace):
    """A module, or one of SciPy's distributions, which may be frozen by a call."""

    def __getattr__(self, name: str) -> Any:
        return _stand_in(getattr(self.own, name)) if type(self.own) is ModuleType else partial(self._at, name)

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return _Wrapped(own=self.own, frozen=(args, keywords))

    def _at(self, method: str, x: Any, *args: Any, **keywords: Any) -> Any:
        args, keywords = vars(self).get("frozen", (args, keywords))
        shapes, loc, scale = self.own._parse_args(*args, **keywords)
        value = FORMULAS[f"{self.own.name}.{method}"]((x - loc) / scale, *shapes)
        value = value / scale if method == "pdf" else value
        return np.where(x < loc, 0.0, value) if self.own.a == 0 else value


def _stand_in(value: Any) -> Any:
    """The value itself, where it needs none."""
    kind = type(value)
    if kind is np.vectorize:
        return _stand_in(value.pyfunc)
    if kind is BuiltinFunctionType and value.__module__ == "math":
        return partial(_from_math, value)
    if kind is FunctionType and not (value.__module__ or "").startswith(("numpy", "scipy")):
        return lambda *args, **keywords: with_stand_ins(value)(*args, **keywords)
    is_module = kind is ModuleType and value.__name__ in ("math", "scipy", "scipy.stats")
    return _Wrapped(own=value) if is_module or kind.__module__.endswith("_distns") else value


def with_stand_ins(function: Any) -> Any:
    if type(function) is not FunctionType:
        return _stand_in(function)
    code, known = function.__code__, function.__globals__
    used = {name: _stand_in(known[name]) for name in code.co_names if name in known}
    if not function.__closure__ and all(known[name] is value for name, value in used.items()):
        return function
    cells = tuple(CellType(_stand_in(cell.cell_contents)) for cell in function.__closure__ or ())
    copy = FunctionType(code, known | used, None, function.__defaults__, cells)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy
