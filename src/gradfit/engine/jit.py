"""Compiling with Numba: on first use, once per machine, and with a word to the user."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numba
from llvmlite import binding
from numba import types
from numba.core import caching, event
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

from gradfit.engine.cache import cached_name, remove_outdated
from gradfit.engine.pipeline import Pipeline
from gradfit.errors import InputError

INT, FLOAT, BOOL = types.int64, types.float64, types.boolean
FLOATS, INDEXES = types.CPointer(types.float64), types.CPointer(types.int32)

# Kernels allocate nothing, so they need no reference counts; a division by zero gives infinity.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "fastmath": {"contract"}}
_INLINED = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def inline(function: Callable[..., Any], **options: Any) -> Any:
    """A function for kernels to call, which becomes part of their code."""
    if numba.config.DISABLE_JIT:
        raise InputError("gradfit's kernels cannot run uncompiled. Unset NUMBA_DISABLE_JIT.")
    compiled = numba.njit(**_INLINED | options)(function)
    # Numba would compile it anew for each constant that it is given. LLVM folds those in anyway.
    typed = compiled.get_call_template
    compiled.get_call_template = lambda args, named: typed(tuple(map(types.unliteral, args)), named)
    return compiled


def inline_sum(function: Callable[..., Any]) -> Any:
    """Likewise, for a sum that may be taken in any order, and so in SIMD lanes."""
    return inline(function, fastmath={"contract", "reassoc"})


def reads(dimensions: int, dtype: Any = FLOAT) -> Any:
    return types.Array(dtype, dimensions, "C", readonly=True)


def writes(dimensions: int, dtype: Any = FLOAT) -> Any:
    return types.Array(dtype, dimensions, "C")


@intrinsic
def pointer(context: Any, source: Any, offset: Any) -> Any:
    """The address of an element of an array, or of one further along from an address.

    Indexing an address costs no check for negative indexes, and passing one costs a word.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        base = args[0]
        if isinstance(source, types.Array):
            base = context.make_array(source)(context, builder, base).data
        return builder.gep(base, [args[1]])

    return types.CPointer(source.dtype)(source, INT), emit


@cache
def _say_once(message: str) -> None:
    print(f"gradfit: {message}", file=sys.stderr, flush=True)


class _Announcer(event.Listener):
    has_compiled = False

    def on_start(self, _: event.Event) -> None:
        self.has_compiled = True
        _say_once("compiling for this processor. This is done once.")

    def on_end(self, _: event.Event) -> None:
        pass


@contextmanager
def _loading_directly() -> Iterator[None]:
    """Before it reads its cache, Numba imports everything that compiling could need, SciPy's BLAS too.

    These kernels need none of it, and it is a third of the command's start-up. The compiler lock is held,
    so no other function is loaded this way.
    """
    usual = caching.Cache.load_overload

    def load(store: Any, *request: Any) -> Any:
        try:
            return getattr(caching.Cache, "_load_overload", usual)(store, *request)
        except (EOFError, UnpicklingError):  # A crash cut a file short. Left so, it would stop every run.
            return store.flush()

    caching.Cache.load_overload = load
    try:
        yield
    finally:
        caching.Cache.load_overload = usual


def _compile(decorator: Any, function: Callable[..., Any], signature: Any, **options: Any) -> Any:
    options |= _OPTIONS | {"pipeline_class": Pipeline}
    function.__qualname__, announcer = cached_name(function, signature), _Announcer()
    try:
        with event.install_listener("numba:run_pass", announcer), _loading_directly():
            compiled = decorator(signature, cache=True, **options)(function)
    except (RuntimeError, OSError):  # No folder can be written, or the disk is full.
        _say_once("compiling on every run. To keep the result, set NUMBA_CACHE_DIR to a writable folder.")
        return decorator(signature, **options)(function)
    if announcer.has_compiled:
        with suppress(OSError):  # The files may belong to another user.
            remove_outdated(Path(caching.FunctionCache(function).cache_path), function)
    return compiled


def _symbol(function: Callable[..., Any]) -> str:
    """LLVM has one table of symbols for the whole process, in which a second entry replaces the first."""
    return f"{function.__module__}.{function.__name__}".replace(".", "_")


_UNLINKED: list[tuple[Callable[..., Any], Any]] = []
_LINKED: list[Any] = []


def linked(signature: Any) -> Callable[[Callable[..., Any]], Any]:
    """A large function that kernels call by its address, so that it is optimised only once."""

    def declare(function: Callable[..., Any]) -> Any:
        _UNLINKED.append((function, signature))
        return types.ExternalFunction(_symbol(function), signature)

    return declare


class Kernel:
    """A compiled function that Python calls as `kernel.run(...)`. It lets other threads run meanwhile."""

    def __init__(self, function: Callable[..., Any], signature: Any) -> None:
        self.function, self.signature = function, signature

    @cached_property
    def run(self) -> Callable[..., Any]:
        with global_compiler_lock:
            while _UNLINKED:
                function, signature = _UNLINKED[0]
                _LINKED.append(_compile(numba.cfunc, function, signature))
                binding.add_symbol(_symbol(function), _LINKED[-1].address)
                del _UNLINKED[0]
            return _compile(numba.njit, self.function, self.signature, nogil=True, no_cfunc_wrapper=True)


def kernel(signature: Any) -> Callable[[Callable[..., Any]], Kernel]:
    return lambda function: Kernel(function, signature)
