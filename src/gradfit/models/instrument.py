"""An instrument's measured response. It is a constant of the model, which is then a function of x alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gradfit.data.columns import as_array, named_columns
from gradfit.data.points import Dataset
from gradfit.errors import InputError
from gradfit.lazy import lazy
from gradfit.models.graph import Node, make, replaced, variable, walk
from gradfit.models.language import Terms, parse_model

OFF_GRID = 0.05  # In channels. Files round their x by about so much.
MARGIN = 3  # Empty channels on either side, so that a cubic through four of them finds nothing there.


@dataclass(frozen=True)
class InstrumentResponse:
    name: str
    start: float
    step: float
    counts: bytes = field(repr=False)  # As bytes, equal responses make one graph, which is compiled once.

    @classmethod
    def of(cls, name: str, x_name: str, x: Any, counts: Any) -> "InstrumentResponse":
        """From rows in any order. A channel may recur, as it does among several curves."""
        x, counts = (np.ravel(array) for array in np.broadcast_arrays(x, counts))
        if (missing := np.isfinite(x) & ~np.isfinite(counts)).any():
            raise InputError(
                f"{name} is missing at index {missing.argmax()}. Set it to 0 where it was not measured."
            )
        x, counts = x[np.isfinite(x)], counts[np.isfinite(x)]
        grid, first, channel = np.unique(x, return_index=True, return_inverse=True)
        if grid.size < 2 or not counts.sum() > 0:
            raise InputError(f"The response {name} needs at least two channels and a positive sum.")
        step, gaps = float(grid[-1] - grid[0]) / (grid.size - 1), np.diff(grid)
        if np.abs((grid - grid[0]) / step - np.arange(grid.size)).max() > OFF_GRID:
            raise InputError(
                f"convolve needs evenly spaced {x_name}, but its steps are uneven, from {gaps.min():.4g} to "
                f"{gaps.max():.4g}. Give every channel, and leave points out with exclude or a missing y."
            )
        if (counts != counts[first][channel]).any():
            raise InputError(
                f"The response {name} has different values at the same {x_name}. "
                "Fit together only curves that have the same response."
            )
        return cls(name, float(grid[0]), step, counts[first].astype(float).tobytes())

    @property
    def values(self) -> np.ndarray:
        return np.frombuffer(self.counts)

    @lazy
    def table(self) -> np.ndarray:
        """With its margins, an even length and a sum of 1."""
        return np.pad(self.values / self.values.sum(), (MARGIN, MARGIN + self.values.size % 2))

    def channel(self, x: Any) -> Any:
        """The place of x in `table`."""
        return (x - self.start) / self.step + MARGIN


def responses_in(terms: Terms) -> list[InstrumentResponse]:
    return [node.value for node in _nodes(terms) if node.op == "response"]


def _nodes(terms: Terms) -> list[Node]:
    return walk(*(term.formula for term in terms if term.formula is not None))


def measured_for(text: str, columns: Mapping[str, Any]) -> list[InstrumentResponse]:
    """The responses that a model names. The first column is x, and each has all of its rows."""
    nodes, x = _nodes(parse_model(text, tuple(columns))), next(iter(columns))
    named = {n.args[1].value for n in nodes if n.op == "convolve" and n.args[1].op == "variable"}
    return [InstrumentResponse.of(name, x, columns[x][:], columns[name][:]) for name in sorted(named)]


def parse_with(
    responses: Sequence[InstrumentResponse], text: str, variables: tuple[str, ...], *known: tuple[str, ...]
) -> Terms:
    """`parse_model`, with the responses in place of their names."""
    leaves = {variable(response.name): make("response", (), response) for response in responses}
    terms = parse_model(text, (*variables, *(response.name for response in responses)), *known)
    if not responses:
        return terms
    return tuple(t._replace(formula=t.formula and replaced(t.formula, leaves.get)) for t in terms)


def taken_from(data: Dataset, text: str) -> Terms:
    """The model's terms. The columns of its responses leave the data."""
    whole = data.source[0] if data.source else data.points.x
    responses = measured_for(text, dict(zip(data.variables, whole, strict=True)))
    rows = [k for k, name in enumerate(data.variables) if all(name != own.name for own in responses)]
    data.variables, data.source = tuple(data.variables[k] for k in rows), None
    for own in responses:
        data.x_label = data.x_label.replace(f", {own.name}", "", 1)
        data.clocks = {name: clock for name, clock in data.clocks.items() if name != own.name}
    data.points = replace(data.points, x=data.points.x[rows])
    data.left_out = data.left_out and replace(data.left_out, x=data.left_out.x[rows])
    return parse_with(responses, text, data.variables)


def check_same_responses(terms: Terms, x_name: str, x: Any) -> None:
    """A prediction needs no response, but another one must not be passed over in silence."""
    columns = named_columns(x) or {}
    for own in (r for r in responses_in(terms if columns else ()) if {r.name, x_name} <= columns.keys()):
        given, places = (as_array(columns[name], name) for name in (own.name, x_name))
        channels = own.channel(places) if places.dtype.kind in "fiu" else np.nan * given
        on_grid = np.abs(channels - np.round(channels)) <= 2 * OFF_GRID
        stored = own.table.take(np.round(channels[on_grid]).astype(int), mode="clip") * own.values.sum()
        if np.abs(given[on_grid] - stored).max(initial=0) > OFF_GRID * own.values.max():
            raise InputError(
                f"{own.name} is not the response that was fitted, which is part of the model. "
                f"Predict from {x_name} alone, or fit with the other response and fixed values."
            )
