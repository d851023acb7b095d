"""Orthogonal distance regression: each residual is the distance to the curve, in sigmas of x and of y.

Slid along the tangent at its foot, and weighted for that slope, a point has the distance as its ordinary
residual, and the distance's gradient as its ordinary Jacobian.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gradfit.data.points import Points
from gradfit.lazy import lazy
from gradfit.problem.problem import Problem
from gradfit.problem.stated import feet
from gradfit.problem.stated.problem import StatedProblem

# Where errors in x change some weights so many times as much as others, the search is repeated with them. A
# curve that turns has close minima, as points change flanks.
MISLEADING, MISLEADING_IF_TURNING = 10.0, 2.0
WIDEST = 0.1  # The sigma of x in which feet are sought, as a share of the range of x.


@dataclass(eq=False, kw_only=True)
class UncertainPoints(Points):
    ratios: np.ndarray  # The sigma of x over that of y, so that a change of weight changes both.
    has_plain_errors = False

    def take(self, rows: np.ndarray | slice) -> "UncertainPoints":
        own = super().take(rows)
        return UncertainPoints(own.x, own.y, own.weights, own.source, ratios=self.ratios[rows].copy())


class OrthogonalProblem(StatedProblem):
    points: UncertainPoints
    cost_is_rss, moves_points, name = False, True, "sigma_x"
    note = (
        "The errors in x count too: the fit is by orthogonal distance, and chi² sums the squared distances."
    )
    _latest: Problem | None = None  # What `slid` last gave.
    _theta, _least, _feet = b"", np.inf, np.zeros(1)  # Where that was; the least cost so far, and its feet.

    def misjudged_weights(self, theta: np.ndarray, converged: bool) -> np.ndarray | None:
        near = self._latest or self.slid(theta)
        own, slid, shares = self.points, near.points, near.weights / self.weights
        slopes = (slid.y - own.y) * (slid.x[0] - own.x[0])
        most = MISLEADING_IF_TURNING if slopes.min() < 0 < slopes.max() else MISLEADING
        return shares if shares.max() > most * shares.min() or (not converged and shares.min() > 0) else None

    @lazy
    def _in_sigmas(self) -> tuple[np.ndarray, float]:
        """The data for `find_feet`, and by how much its sigmas are shrunk. Where only their ratio is meant,
        they may dwarf the curve."""
        (low, high), points = self.points.extent, self.points
        data = np.array([points.x[0], points.y, self.weights, points.ratios / self.weights])
        if high == low or (shrinking := float(data[3].max()) / (WIDEST * (high - low))) <= 1:
            return data, 1.0
        return data * np.array([[1], [1], [shrinking], [1 / shrinking]]), shrinking

    def _located(self, x: np.ndarray, rows: Any) -> np.ndarray:
        """Within the model's domain, and beside the labels of their groups."""
        least, labels = self.curve.model.of_one_group.least_x, self.points.x[1:]
        x = x[None] if least == -np.inf else x[None].clip(least)
        if not len(labels):
            return x
        return np.vstack([x, (own := labels[:, rows]).repeat(x.size // own.shape[1], axis=1)])

    def _predict(self, theta: np.ndarray, x: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self.curve.predict(theta, self._located(x, rows))

    def slid(self, theta: np.ndarray, short: float = 0.0) -> Problem:
        """The ordinary problem that has this one's cost and gradient at `theta`."""
        if self._latest is None or self._theta != theta.tobytes():
            (data, shrinking), table = self._in_sigmas, np.empty((feet.ROWS, len(self.points)))
            table[: feet.X] = self._feet
            with np.errstate(all="ignore"):
                feet.find_feet(partial(self._predict, theta), data, table, short)
                if (cost := table[feet.COST].sum()) < self._least:
                    self._least, self._feet = cost, table[: feet.X]  # A wild trial must not lead them astray.
            if shrinking != 1:
                table[feet.WEIGHT] /= shrinking
            slid = Points(self._located(table[feet.X], slice(None)), table[feet.Y], table[feet.WEIGHT])
            self._latest = Problem(self.curve, slid, self.bounds, self.loss, self.scale)
            self._theta = theta.tobytes()
        return self._latest

    def gram_of_points(self, theta: np.ndarray, rough: bool = False) -> np.ndarray:
        if not math.isfinite((gram := self.slid(theta, feet.SHORT).gram_of_points(theta, rough))[-1, -1]):
            self._latest = None
            return self.slid(theta).gram_of_points(theta, rough)
        return gram

    def table(self, theta: np.ndarray) -> np.ndarray:
        return self.slid(theta).table(theta)

    def residuals(self, theta: np.ndarray) -> np.ndarray:
        return self.slid(theta).residuals(theta)

    def reweighted(self, theta: np.ndarray) -> Points:
        slid = self.slid(theta)
        return replace(self.points, weights=slid.reweighted(theta).weigh(self.weights / slid.weights))

    def remeasured(self, theta: np.ndarray, y: np.ndarray) -> Points:
        """Each point lies along the normal at its foot."""
        slid, points, errors = self.slid(theta), self.points, y - self.predict(theta)
        share, x = slid.weights / self.weights, slid.points.x.copy()
        slope = np.copysign(np.sqrt((1 - share**2).clip(0)), (x[0] - points.x[0]) * slid.residuals(theta))
        x[0] -= errors * slope * points.ratios
        return replace(points, x=x, y=slid.predict(theta) + errors * share, source=None)
