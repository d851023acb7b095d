"""What the likelihoods mean for complex data."""

from dataclasses import replace

import numpy as np

from gradfit.data.points import Dataset, Points
from gradfit.errors import InputError
from gradfit.problem.likelihoods import loss_named
from gradfit.problem.spec import FitSpec

BY_MODULUS = "Both parts of each point are weighted by its modulus: sigma is |y|."


def for_complex(spec: FitSpec) -> FitSpec:
    """Relative errors become least squares, for which the caller takes the modulus as sigma."""
    if spec.loss.derives_weights and not spec.loss.takes_trials:
        return spec._replace(loss=loss_named("squares", True))
    if spec.loss.models_variance:
        raise InputError(f"The {spec.loss.name} loss is for counts, not for complex y. Leave the loss out.")
    return spec


def weighted_by_modulus(data: Dataset) -> Dataset:
    def weighted(points: Points) -> Points:
        return replace(points, weights=np.tile(1 / np.hypot(*points.y.reshape(2, -1)).clip(1e-300), 2))

    if not data.points.y.reshape(2, -1).any(axis=0).all():
        raise InputError("y is 0 at a point, which cannot be weighted by its modulus. Leave it out.")
    left_out = data.left_out and weighted(data.left_out)
    return replace(data, points=weighted(data.points), left_out=left_out, notes=(*data.notes, BY_MODULUS))
