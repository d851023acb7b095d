"""The fitted curves at any x."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradfit.data.columns import Clock
from gradfit.data.points import new_x
from gradfit.engine.blocks import workspace
from gradfit.errors import InputError
from gradfit.many.kernels import predict_rows
from gradfit.solvers.curve import Curve, Layout


@dataclass(eq=False)
class Predictor:
    layout: Layout
    values: Sequence[np.ndarray]  # Each of the layout's values, in the shape of the batch.
    clocks: Mapping[str, Clock]

    def __call__(self, x: Any) -> np.ndarray:
        layout, leading = self.layout, self.values[0].shape
        rows, shape = new_x(x, layout.model.variables, self.clocks)
        if shape[:-1] not in ((), leading):
            raise InputError(
                f"x has shape {shape}. Give one row for all curves, or one for each of {leading}."
            )
        values, n = np.stack([np.ravel(column) for column in self.values], axis=1), shape[-1] if shape else 1
        modelled = np.empty((len(values), n))
        if modelled.size:
            table = np.ascontiguousarray(rows.reshape(len(rows), -1, n).swapaxes(0, 1))
            if layout.model.opaque:
                for row, own in enumerate(values):
                    theta, constants = np.split(own, [len(layout.free)])
                    modelled[row] = Curve(layout, constants).predict(theta, table[row % len(table)])
            else:
                predict_rows.run(
                    layout.predictor, table, np.array([n]), values, modelled, *workspace(layout.predictor)
                )
        modelled[np.isnan(values).any(axis=1)] = np.nan
        return modelled.reshape(leading + shape[-1:])
