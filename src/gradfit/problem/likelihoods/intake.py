"""From what was measured to the points that a likelihood describes.

Trials pass through the intake in sigma's place, so that labels, masks and windows apply to them alike.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from gradfit.data.points import Dataset, Points
from gradfit.errors import InputError
from gradfit.problem.likelihoods.likelihood import Likelihood

Read = TypeVar("Read")


def read_for(loss: Likelihood, sigma: Any, trials: Any, read: Callable[[Any], Read]) -> Read:
    """`read` takes what stands in sigma's place. Its errors call the trials by their own name."""
    if trials is not None and not loss.takes_trials:
        raise InputError(f"The {loss.name} loss takes no trials. Choose the binomial loss.")
    if sigma is not None and loss.derives_weights:
        raise InputError(f"The {loss.name} loss takes each point's variance from the model. Leave sigma out.")
    if trials is None:
        return read(sigma)
    try:
        return read(trials)
    except InputError as error:
        raise InputError(
            re.sub(r"\bsigma\b(?![-_])", "trials", str(error)).replace("Sigma", "Trials")
        ) from None


@np.errstate(all="ignore")
def with_derived_weights(data: Dataset, loss: Likelihood) -> Dataset:
    def observed(points: Points) -> Points:
        y, sigma = loss.observed(points.y, None if points.weights is None else 1 / points.weights)
        return replace(points, y=y, weights=1 / sigma)

    points, left_out = observed(data.points), data.left_out and observed(data.left_out)
    if (impossible := loss.is_impossible(points.y)).any():
        row = int(impossible.argmax())
        place = f"At index {data.source[1][row] if data.source else row}, where {data.variables[0]} is "
        place += f"{points.x[0, row]:g}" + (
            f" in {data.groups[int(points.x[-1, row])]!r}" if data.groups else ""
        )
        raise InputError(f"{place}, {loss.refusal(points.take(slice(row, row + 1)))}")
    if left_out and not (usable := np.isfinite(left_out.weigh(left_out.y))).all():
        left_out = left_out.take(usable) if usable.any() else None
    label = f"{data.y_label} / trials" if loss.takes_trials else data.y_label
    return replace(data, points=points, left_out=left_out, y_label=label)
