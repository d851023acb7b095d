"""A trace that is true at one x and near one start, for a function that has no graph for every x.

The function gets x as numbers, so it may take `x.max()` or use a measured template. Each array that meets a
parameter becomes a variable of the graph, and each `if` goes the way that it goes at the start.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gradfit.models.calling import name_of
from gradfit.models.functions import compute
from gradfit.models.model import Model
from gradfit.models.signature import by_position
from gradfit.models.stand_ins import with_stand_ins
from gradfit.models.tracing import Tape, Untraceable, replayed, run

MOST_COLUMNS = 64  # Each takes as much memory as y.
MOST_BRANCHES = 16  # Each replays the tape. More are those of a loop over the points, or of a solver.


class _SpecialTape(Tape):
    def __init__(self, length: int, start: Mapping[str, float]) -> None:
        self.length, self.start, self.branches = length, start, 0
        self.columns: dict[bytes, str] = {}

    def column(self, array: np.ndarray) -> tuple[Any, ...]:
        if (
            array.shape != (self.length,)
            or array.dtype.kind not in "fiub"
            or len(self.columns) >= MOST_COLUMNS
        ):
            raise Untraceable
        return "variable", self.columns.setdefault(array.astype(float).tobytes(), f"<{len(self.columns)}>")

    def truth(self, place: int) -> bool:
        self.branches += 1
        if self.branches > MOST_BRANCHES or (node := self.graph(place)).varies:
            raise Untraceable
        return bool(compute(node, self.start))


@np.errstate(all="ignore")
def specialised_model(
    function: Callable[..., Any], x: Any, length: int, start: Mapping[str, float]
) -> tuple[Model, np.ndarray] | None:
    """The model, and a row for each of its variables. The function may change `x`."""
    tape, parameters = _SpecialTape(length, start), tuple(start)
    try:
        result = run(with_stand_ins(by_position(function)), x, parameters, tape)
    except Exception:  # Calling it with numbers will show whether the fault is its own.
        return None
    columns = np.array([np.frombuffer(column) for column in tape.columns])
    if not (columns.size and np.isfinite(columns).all()):
        return None
    model = replayed(tuple(tape), result, name_of(function), parameters, tuple(tape.columns.values()))
    # A parameter that this branch leaves out may be needed in another.
    is_whole = model and not model.parameter_set.difference(*(c.names for c in model.components))
    return (model, columns) if model and is_whole else None
