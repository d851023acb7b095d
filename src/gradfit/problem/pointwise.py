"""Whether a fitted model can be asked about any x."""

import numpy as np

from gradfit.problem.problem import Problem


def acts_pointwise(problem: Problem, theta: np.ndarray) -> bool:
    """An untraced function mostly does, but may need all of x at once, and object to less in any way."""
    if problem.evaluator.is_pointwise:
        return True
    try:
        some, whole = problem.curve.predict(theta, problem.points.x[:, ::-2].copy()), problem.predict(theta)
        return bool(np.allclose(some, whole[::-2], rtol=0, atol=1e-6 * np.abs(whole).max()))
    except Exception:
        return False
