"""The curves of a fit that can be drawn along x: one for each group, response and experiment."""

from typing import NamedTuple

import numpy as np

from gradfit.data.experiments import POINTS_PER_EXPERIMENT
from gradfit.data.points import GROUP, RESPONSE, Dataset
from gradfit.report import style


class Trace(NamedTuple):
    name: str
    colour: str
    response: int
    constants: np.ndarray  # The variables after the first.

    def at(self, x: np.ndarray) -> np.ndarray:
        """A row for each variable."""
        return np.vstack([x, np.broadcast_to(self.constants[:, None], (self.constants.size, x.size))])


def traces_of(data: Dataset) -> list[Trace] | None:
    """None where the fit depends on several variables, so that there is no curve to draw."""
    if len(data.variables) == 1:
        return [Trace("fit", style.CURVE, 0, np.empty(0))]
    if not (data.groups or data.responses):
        return None
    settings = np.unique(data.points.x[1:], axis=1).T
    if len(data.own_variables) > 1 and POINTS_PER_EXPERIMENT * len(settings) > len(data.points):
        return None
    each = [dict(zip(data.variables[1:], constants.tolist(), strict=True)) for constants in settings]
    names = [_name(data, values) for values in each]
    distinct = data.groups or tuple(dict.fromkeys(names))
    colours = dict(zip(distinct, style.group_colours(len(distinct)), strict=True))
    return [
        Trace(name or "fit", colours[name] if name else style.CURVE, int(values.get(RESPONSE, 0)), constants)
        for name, values, constants in zip(names, each, settings, strict=True)
    ]


def _name(data: Dataset, values: dict[str, float]) -> str:
    if data.groups:
        return data.groups[int(values[GROUP])]
    return ", ".join(f"{name} = {value:g}" for name, value in values.items() if name != RESPONSE)
