"""Strict JSON, written from arrays and read back with every type and shape checked."""

import base64
import json
import math
import zlib
from collections.abc import Collection
from typing import Any

import numpy as np

from gradfit.errors import InputError

MOST_LISTED = 1000  # Longer arrays are packed, which halves their size and saves most of the time.
_SPECIAL = {"inf": math.inf, "-inf": -math.inf, "nan": math.nan}


def plain(value: Any) -> Any:
    """As JSON's own types. It has no infinity and no NaN, so those become "inf", "-inf" and "nan"."""
    if isinstance(value, np.ndarray) and value.size > MOST_LISTED and value.dtype.kind == "f":
        return {
            "shape": list(value.shape),
            "float64": base64.b64encode(value.astype("<f8").tobytes()).decode(),
        }
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist() if np.isfinite(value).all() else plain(value.tolist())
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def compact(value: Any) -> str:
    return json.dumps(value, allow_nan=False, separators=(",", ":"), sort_keys=True)


def checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode()):08x}"


def _numbers(value: Any) -> np.ndarray:
    if type(value) is dict:
        packed = base64.b64decode(value["float64"], validate=True)
        return np.frombuffer(packed, "<f8").reshape(tuple(value["shape"])).astype(float)
    cells = np.array(value, object)
    numbers = [float(cell) if type(cell) in (float, int) else _SPECIAL[cell] for cell in cells.flat]
    return np.array(numbers).reshape(cells.shape)


class Field:
    """A part of a document, which knows its place for the sake of error messages."""

    def __init__(self, value: Any, place: str = "") -> None:
        self.value, self.place = value, place

    def wrong(self, expected: str) -> InputError:
        return InputError(f"{self.place or 'its content'!r:.80} should be {expected}.")

    def _as(self, kind: type, expected: str) -> Any:
        if type(self.value) is not kind:
            raise self.wrong(expected)
        return self.value

    def __getitem__(self, key: str) -> "Field":
        found = Field(self._as(dict, "an object").get(key), f"{self.place}.{key}".lstrip("."))
        if key not in self.value:
            raise found.wrong("there")
        return found

    def __bool__(self) -> bool:
        return self.value is not None

    def named(self, allowed: Collection[str]) -> dict[str, "Field"]:
        if not self._as(dict, "an object").keys() <= set(allowed):
            raise self.wrong("keyed by the model's own names")
        return {key: self[key] for key in self.value}

    def items(self) -> list["Field"]:
        return [Field(item, f"{self.place}[{k}]") for k, item in enumerate(self._as(list, "a list"))]

    def text(self) -> str:
        text: str = self._as(str, "text")
        return text.encode(errors="replace").decode()  # Half of a surrogate pair could not be printed.

    def texts(self) -> tuple[str, ...]:
        return tuple(item.text() for item in self.items())

    def flag(self) -> bool:
        return bool(self._as(bool, "true or false"))

    def whole(self, least: int = 0, most: int = 2**62) -> int:
        if not least <= self._as(int, "a whole number") <= most:
            raise self.wrong(f"from {least} to {most}")
        return int(self.value)

    def number(self, finite: bool = False, least: float = -math.inf) -> float:
        return float(self.array(finite=finite, least=least))

    def array(self, *shape: int | None, finite: bool = False, least: float = -math.inf) -> np.ndarray:
        """None in the shape is any length."""
        try:
            found = _numbers(self.value)
        except (KeyError, TypeError, ValueError, OverflowError, RuntimeError):
            raise self.wrong("numbers" if shape else "a number") from None
        if not found.size and found.ndim < len(shape):  # An empty list does not show its further lengths.
            found = found.reshape(found.shape + tuple(size or 0 for size in shape[found.ndim :]))
        if found.ndim != len(shape) or any(
            size not in (None, found.shape[k]) for k, size in enumerate(shape)
        ):
            raise self.wrong(f"of shape {shape}".replace("None", "any") if shape else "a number")
        if finite and not np.isfinite(found).all():
            raise self.wrong("finite")
        if (found < least).any():
            raise self.wrong(f"at least {least:g}")
        return found
