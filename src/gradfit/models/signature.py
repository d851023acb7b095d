"""Which arguments of a Python function are parameters, and how to pass them."""

import inspect
from collections.abc import Callable
from functools import partial
from numbers import Real
from types import FunctionType
from typing import Any

import numpy as np

from gradfit.errors import InputError


def _arguments(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        inner = function.pyfunc if isinstance(function, np.vectorize) else function
        return [] if isinstance(inner, np.ufunc) else list(inspect.signature(inner).parameters.values())
    except (TypeError, ValueError):
        return []


def _positional(function: Callable[..., Any]) -> list[inspect.Parameter]:
    return [a for a in _arguments(function) if a.kind in (a.POSITIONAL_ONLY, a.POSITIONAL_OR_KEYWORD)]


def _is_option(argument: inspect.Parameter) -> bool:
    """Whether its default shows that it takes something other than a number, as in `log=False`."""
    default = argument.default
    return default is not argument.empty and (isinstance(default, bool) or not isinstance(default, Real))


def _by_keyword(function: Callable[..., Any]) -> tuple[str, ...]:
    """The parameters that must be passed by name: those after a `*`, or after one that a partial has set."""
    if type(function) is FunctionType and not function.__code__.co_kwonlyargcount:
        return ()
    displaced: set[str] = set()
    if isinstance(function, partial) and function.keywords:
        displaced = {a.name for a in _positional(function.func) if not _is_option(a)} - set(function.keywords)
    elif not (hasattr(function, "__code__") and function.__code__.co_kwonlyargcount):
        return ()
    named = (a for a in _arguments(function) if a.kind is a.KEYWORD_ONLY)
    return tuple(a.name for a in named if a.default is a.empty or a.name in displaced)


def parameter_names(function: Callable[..., Any], count: int | None = None) -> tuple[str, ...]:
    """The names of the arguments after x. `count` is how many there are, where the caller knows."""
    if type(function) is FunctionType and not (function.__dict__ or function.__defaults__):
        own = function.__code__.co_varnames[1 : function.__code__.co_argcount]
    else:
        arguments = _positional(function)[1:]
        options = [k for k, argument in enumerate(arguments) if _is_option(argument)]
        own = tuple(a.name for a in arguments[: options[0] if options and options[0] and not count else None])
    own += _by_keyword(function)
    if count is not None and count != len(own):
        return (*own, *(f"p{k}" for k in range(len(own), count)))[:count]
    if not own and count is None:
        raise InputError(
            "Unable to determine number of fit parameters. Write the function as f(x, a, b, ...)."
        )
    return own


def by_position(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, in a form that takes all of its parameters by position."""
    names = _by_keyword(function)
    return partial(_call_by_name, function, names) if names else function


def _call_by_name(function: Callable[..., Any], names: tuple[str, ...], x: Any, *values: Any) -> Any:
    first = max(0, len(values) - len(names))
    return function(x, *values[:first], **dict(zip(names, values[first:], strict=False)))
