"""Errors in x and covariance matrices in a saved fit."""

from typing import Any

from gradfit.data.points import Points
from gradfit.problem.stated import CorrelatedPoints, UncertainPoints
from gradfit.saving.document import Field


def describe_stated(points: Points) -> dict[str, Any]:
    return {name: getattr(points, name) for name in ("ratios", "covariance") if hasattr(points, name)}


def read_stated(field: Field, points: Points) -> Points:
    n, own = len(points), (points.x, points.y, points.weights)
    if points.weights is not None and "ratios" in field.value:
        return UncertainPoints(*own, ratios=field["ratios"].array(n, finite=True, least=0))
    if points.weights is not None and "covariance" in field.value:
        return CorrelatedPoints(*own, covariance=field["covariance"].array(n, n, finite=True))
    return points
