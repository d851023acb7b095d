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
# Of an array with no larger share of entries that are not 0, as the groups' covariance, only those are kept.
SPARSE, MOST_SPARSE = 0.25, 1 << 27  # The second is a gibibyte, like the largest file.
_SPECIAL = {"inf": math.inf, "-inf": -math.inf, "nan": math.nan}


def plain(value: Any) -> Any:
    """As JSON's own types. It has no infinity and no NaN, so those become "inf", "-inf" and "nan"."""
    if isinstance(value, np.ndarray) and value.size > MOST_LISTED and value.dtype.kind == "f":
        if np.count_nonzero(value) > SPARSE * value.size:
            return {"shape": list(value.shape), "float64": _packed(value, "<f8")}
        if value.size > MOST_SPARSE:
            raise InputError(
                "This fit has too many parameters to be saved. Write its JSON, or fit fewer groups."
            )
        places = np.flatnonzero(value)
        return {
            "shape": list(value.shape),
            "float64": _packed(value.flat[places], "<f8"),
            "at": _packed(places, "<u4"),
        }
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist() if np.isfinite(value).all() else plain(value.tolist())
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _packed(values: np.ndarray, kind: str) -> str:
    return base64.b64encode(values.astype(kind).tobytes()).decode()


def compact(value: Any) -> str:
    return json.dumps(value, allow_nan=False, separators=(",", ":"), sort_keys=True)


def checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode()):08x}"


def _numbers(value: Any) -> np.ndarray:
    if type(value) is dict:
        packed = np.frombuffer(base64.b64decode(value["float64"], validate=True), "<f8")
        if "at" not in value:
            return packed.reshape(tuple(value["shape"])).astype(float)
        found = np.zeros(min(math.prod(map(int, value["shape"])), MOST_SPARSE))
        found[np.frombuffer(base64.b64decode(value["at"], validate=True), "<u4")] = packed
        return found.reshape(tuple(value["shape"]))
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
        except (LookupError, TypeError, ValueError, OverflowError, RuntimeError):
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
