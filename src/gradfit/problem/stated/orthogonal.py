"""Orthogonal distance regression: each residual is the distance to the curve, in sigmas of x and of y.

Slid along the tangent at its foot, and weighted for that slope, a point has the distance as its ordinary
residual, and the distance's gradient as its ordinary Jacobian.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gradfit.data.points import Points
from gradfit.lazy import lazy
from gradfit.problem.problem import Problem
from gradfit.problem.stated.feet import feet
from gradfit.problem.stated.problem import StatedProblem

# Where errors in x change some weights so many times as much as others, the search is repeated with them. A
# curve that turns has close minima, as points change flanks.
MISLEADING, MISLEADING_IF_TURNING = 10.0, 2.0
WIDEST = 0.1  # The sigma of x in which feet are sought, as a share of the range of x.


@dataclass(eq=False, kw_only=True)
class UncertainPoints(Points):
    ratios: np.ndarray  # The sigma of x over that of y, so that a change of weight changes both.

    def take(self, rows: np.ndarray | slice) -> "UncertainPoints":
        own = super().take(rows)
        return UncertainPoints(own.x, own.y, own.weights, own.source, ratios=self.ratios[rows].copy())


class OrthogonalProblem(StatedProblem):
    points: UncertainPoints
    cost_is_rss, moves_points, name = False, True, "sigma_x"
    note = (
        "The errors in x count too: the fit is by orthogonal distance, and chi² sums the squared distances."
    )
    latest: Problem  # What `slid` last gave.
    _theta, _least, _shifts = b"", np.inf, np.empty(0)  # Where that was; the least cost so far, and its feet.

    def misjudged_weights(self, converged: bool) -> np.ndarray | None:
        own, slid, shares = self.points, self.latest.points, self.latest.weights / self.weights
        slopes = (slid.y - own.y) * (slid.x[0] - own.x[0])
        most = MISLEADING_IF_TURNING if slopes.min() < 0 < slopes.max() else MISLEADING
        return shares if shares.max() > most * shares.min() or (not converged and shares.min() > 0) else None

    @lazy
    def _shrinking(self) -> float:
        """The feet are sought in sigmas. Where only their ratio is meant, those may dwarf the curve."""
        widest = WIDEST * float(np.ptp(self.points.x[0]))
        return max(1.0, float((self.points.ratios / self.weights).max()) / widest) if widest else 1.0

    @np.errstate(all="ignore")
    def slid(self, theta: np.ndarray) -> Problem:
        """The ordinary problem that has this one's cost and gradient at `theta`."""
        points, curve, least = self.points, self.curve, self.curve.model.of_one_group.least_x

        def located(x: np.ndarray, rows: Any) -> np.ndarray:
            x = x[None] if least == -np.inf else x[None].clip(least)
            labels = points.x[1:, rows] if len(points.x) > 1 and x.size else None
            return x if labels is None else np.vstack([x, labels.repeat(x.size // labels.shape[1], axis=1)])

        if self._theta != theta.tobytes():
            shifts = self._shifts.copy() if self._shifts.size else np.zeros(len(points))
            data = points.x[0], points.y, self.weights * self._shrinking, points.ratios
            (x, y, weights), cost = feet(lambda x, rows: curve.predict(theta, located(x, rows)), data, shifts)
            if cost < self._least:  # A wild trial must not lead the feet astray.
                self._least, self._shifts = cost, shifts
            slid = Points(located(x, slice(None)), y, weights / self._shrinking)
            self.latest = Problem(curve, slid, self.bounds, self.loss, self.scale)
            self._theta = theta.tobytes()
        return self.latest

    def gram_of_points(self, theta: np.ndarray, rough: bool = False) -> np.ndarray:
        return self.slid(theta).gram_of_points(theta, rough)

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
