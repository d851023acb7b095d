"""Pointwise 95 % bands around the curve."""

import numpy as np

from gradfit.inference.student import NORMAL_95, student_95
from gradfit.inference.uncertainty import Uncertainty
from gradfit.threads import spans

NUMBERS_AT_A_TIME = 1 << 15
FEWEST_AT_A_TIME = 512  # Points. Fewer would not be worth a call.


def band(uncertainty: Uncertainty, x: np.ndarray, for_new_points: bool) -> tuple[np.ndarray, np.ndarray]:
    low, high = np.empty((2, x.shape[1]))
    for own, rows, own_x in uncertainty.along(x):
        low[rows], high[rows] = _band(own, own_x, for_new_points)
    return low, high


def _band(uncertainty: Uncertainty, x: np.ndarray, for_new_points: bool) -> tuple[np.ndarray, np.ndarray]:
    problem, theta = uncertainty.solution.problem, uncertainty.solution.theta
    n = x.shape[1]
    middle, half = problem.curve.predict(theta, x), np.empty(n)
    size = (
        max(FEWEST_AT_A_TIME, NUMBERS_AT_A_TIME // (theta.size + 1)) if problem.evaluator.is_pointwise else n
    )
    for begin, end in spans(n, max(size, 1)):
        jacobian = problem.curve.jacobian(theta, np.ascontiguousarray(x[:, begin:end]))[:-1]
        half[begin:end] = uncertainty.half_widths(jacobian.T)
    with np.errstate(all="ignore"):
        if not for_new_points:
            return middle - half, middle + half
        scatter, variance = uncertainty.noise_model.scatter, np.full(n, np.inf)
        for label in {*map(tuple, scatter[2:].T)} if np.isfinite(scatter).all() else ():
            own, here = (np.all(label == t[len(t) - len(label) :].T, axis=1) for t in (scatter, x))
            variance[here] = np.interp(x[0, here], *scatter[:2, own])
        student = student_95(uncertainty.noise.dof) if uncertainty.noise else uncertainty.student
        half = np.hypot(half, student * np.sqrt(variance * problem.loss.variance(middle, 0.0)))
        return problem.loss.prediction_band(middle, half, NORMAL_95)
