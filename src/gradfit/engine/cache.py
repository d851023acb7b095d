"""Names for kernels in Numba's cache, which change whenever their machine code would.

Numba's own key has only a kernel's file, its signature, Numba's version and the processor. It misses callees
and constants from other files. And it numbers the files of different processors as they come, so two machines
that share a folder and compile at once can each load the other's code. A name that says it all mends both.
"""

import inspect
import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from llvmlite import binding

PACKAGE = Path(__file__).parent.parent
# Numba's settings that change the code that it emits.
_SETTINGS = (
    "CPU_NAME",
    "CPU_FEATURES",
    "ENABLE_AVX",
    "OPT",
    "LOOP_VECTORIZE",
    "SLP_VECTORIZE",
    "BOUNDSCHECK",
)
_ENTRY = re.compile(r"(?P<module>\w+)\.(?P<name>\w+?)_(?P<code>[0-9a-f]{8})(_[0-9a-f]{8})?-\d+\.py.*\.nb[ic]")


def cached_name(function: Callable[..., Any], signature: Any) -> str:
    """The function's name, a checksum of what it is compiled from, and one of what it is compiled for."""
    home = Path(function.__code__.co_filename).parent
    parts = {*_sources(function, home, set()), *map(_checksum, (PACKAGE / "engine").glob("*.py"))}
    code = numba.__version__, llvmlite.__version__, str(signature), sorted(parts)
    return f"{function.__name__}_{zlib.crc32(repr(code).encode()):08x}_{_target():08x}"


@cache
def host_features() -> str:
    with suppress(RuntimeError):  # LLVM cannot list them on every system.
        return str(binding.get_host_cpu_features().flatten())
    return ""


@cache
def _target() -> int:
    settings = [getattr(numba.config, name, None) for name in _SETTINGS]
    host = binding.get_process_triple(), binding.get_host_cpu_name(), host_features()
    return zlib.crc32(repr((host, settings)).encode())


@cache
def _checksum(path: Path) -> str:
    return f"{path.name} {zlib.crc32(path.read_bytes())}"


def _names(code: CodeType) -> set[str]:
    return {*code.co_names}.union(*(_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def _sources(value: Any, home: Path, seen: set[int], name: str = "") -> Iterator[str]:
    """The constants and the files of the functions that a value reaches, in this package or beside `home`."""
    if isinstance(value, (int, float, str, np.generic, np.ndarray, numba.types.Type)):
        plain = (
            value.tolist()
            if isinstance(value, np.ndarray)
            else value.key
            if isinstance(value, numba.types.ExternalFunction)
            else value
        )
        yield f"{name} = {plain}"
    elif isinstance(value, (tuple, list, Mapping)):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _sources(item, home, seen, f"{name}[{key if isinstance(key, (int, str)) else ''}]")
    elif callable(value) and isinstance(function := inspect.unwrap(value), FunctionType):
        path = Path(function.__code__.co_filename)
        if id(function) in seen or not (path.parent == home or PACKAGE in path.parents) or not path.is_file():
            return
        seen.add(id(function))
        yield _checksum(path)
        names, own = sorted(_names(function.__code__)), f"{path.stem}.{function.__name__}"
        used = {name: function.__globals__.get(name) for name in names}
        modules = {name: vars(module) for name, module in used.items() if isinstance(module, ModuleType)}
        used |= {f"{module}.{key}": inside.get(key) for module, inside in modules.items() for key in names}
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        yield from _sources((used, cells, function.__defaults__), home, seen, own)


def remove_outdated(folder: Path, function: Callable[..., Any]) -> None:
    """Delete earlier builds of this kernel, and those of kernels that are gone, for every processor."""
    path = Path(function.__code__.co_filename)
    code = function.__qualname__.split("_")[-2]
    for file in folder.iterdir():
        if entry := _ENTRY.fullmatch(file.name):
            source = path.with_name(f"{entry['module']}.py")
            exists = source.is_file() and f"def {entry['name']}(".encode() in source.read_bytes()
            if not exists or (
                source == path and entry["name"] == function.__name__ and entry["code"] != code
            ):
                file.unlink(missing_ok=True)
