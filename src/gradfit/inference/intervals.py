"""The default interval. The noise sets how far the cost may rise, and the model's profile where that is.

Where the model is nearly linear that is the value ± a half-width, which two more evaluations can tell.
"""

import math
from functools import partial

import numpy as np

from gradfit.data.sums import dot
from gradfit.inference.estimate import Estimate, Interval
from gradfit.inference.profile import ROUNDING, Rise, ends_of, ends_of_free, image_of, refit_holding
from gradfit.inference.propagation import leaders_of, value_and_stderr, written
from gradfit.inference.student import NORMAL_95
from gradfit.inference.uncertainty import Effort, Uncertainty
from gradfit.models.constraints import UNBOUNDED
from gradfit.models.functions import compute
from gradfit.models.graph import Node
from gradfit.models.parser import parse_formula
from gradfit.noise.chance import chance_level, tries_for

SLIGHT = 0.1  # Of the half-width. Ends that would move by less stay symmetric.
PROBE = 0.2  # Of the half-width: the step over which a bend is measured. A longer one might cross a pole.
PRECISION = 3e-3  # Of a profile's end, as a share of its distance.
PEAK_ROLES = {"center", "height", "fwhm", "area"}  # They mean the same whatever the shape.


def estimate(uncertainty: Uncertainty, node: Node, formula: str | None = None) -> Estimate:
    """With its `formula`, the interval is kept, and can allow for rival models."""
    value, stderr, _ = value_and_stderr(uncertainty, node)
    find = (
        partial(_own, uncertainty, node) if formula is None else partial(interval, uncertainty, formula, node)
    )
    return Estimate(value, float(stderr), find)


def interval(uncertainty: Uncertainty, formula: str, node: Node | None = None) -> Interval:
    """Without a node, the formula is the name of a free parameter."""
    if formula not in uncertainty.intervals:
        index = uncertainty.solution.problem.curve.layout.index
        own = of_free(uncertainty)[index[formula]] if node is None else _own(uncertainty, node)
        uncertainty.intervals[formula] = _with_rivals(uncertainty, formula, own)
    return uncertainty.intervals[formula]


@np.errstate(all="ignore")
def _with_rivals(uncertainty: Uncertainty, formula: str, own: Interval) -> Interval:
    """A profile over the models too: the closer a rival, the more of its interval counts."""
    (low, high), model = own, uncertainty.solution.problem.curve.model
    names = parse_formula(formula, ()).parameters if uncertainty.rivals else {""}
    if not {name.rstrip("0123456789") for name in names} <= PEAK_ROLES:
        return own
    _, stderr, gradient = value_and_stderr(uncertainty, written(formula, model))
    widening = uncertainty.half_widths((gradient @ uncertainty.directions)[None])[0] / stderr
    for rival, behind in uncertainty.rivals if 0 < stderr < math.inf else ():
        value, error, _ = value_and_stderr(rival, written(formula, rival.solution.problem.curve.model))
        if error < abs(value) or error < 10 * stderr:
            half = widening * error * math.sqrt(1 - behind)
            low, high = min(low, value - half), max(high, value + half)
    if (k := uncertainty.solution.problem.curve.layout.index.get(formula)) is not None:
        low, high = np.clip((low, high), *limits(uncertainty)[:, k])
    return float(low), float(high)


def limits(uncertainty: Uncertainty) -> np.ndarray:
    """The free parameters' bounds. A peak's width needs none to be fitted, but is never negative."""
    problem = uncertainty.solution.problem
    found = problem.bounds.copy()
    for peak in problem.curve.model.peaks:
        if (k := problem.curve.layout.index.get(peak.names["fwhm"])) is not None and uncertainty.free_values[
            k
        ] > 0:
            found[0, k] = max(found[0, k], 0.0)
    return found


def _bend(uncertainty: Uncertainty, step: np.ndarray, reach: float) -> tuple[float, float]:
    """How the curve's velocity changes over a step of length `reach`: along itself, and in all."""
    problem, theta = uncertainty.weighted, uncertainty.solution.theta
    if problem.curve.layout.is_linear or reach**2 < 1e6 * ROUNDING * problem.points.power:
        return 0.0, 0.0
    if (np.abs(step) * PROBE > np.abs(problem.bounds - theta)).any():
        return 0.0, math.inf
    below, here, above = (problem.residuals(theta + side * PROBE * step) for side in (-1, 0, 1))
    bend = (above + below - 2 * here) / (PROBE**2 * reach)
    along = dot(bend, above - below) / (2 * PROBE * reach)
    return along if math.isfinite(along) else 0.0, math.sqrt(dot(bend, bend))


def _shaped(
    uncertainty: Uncertainty, gradient: np.ndarray, half: float, node: Node | None
) -> tuple[np.ndarray, bool]:
    """How far the ends lie from the value, and whether a profile would place them better."""
    theta, problem, root = uncertainty.solution.theta, uncertainty.solution.problem, uncertainty.factor.root
    part = gradient @ root
    step = root @ part * (half / (part @ part))  # To the upper end, with the other parameters following.
    along, size = (
        (0.0, 0.0) if uncertainty.is_straight else _bend(uncertainty, step, half / math.sqrt(part @ part))
    )
    skew = -along
    if node is not None:
        below, here, above = compute(node, problem.curve.named(theta + np.outer([-PROBE, 0, PROBE], step)))
        skew += (above + below - 2 * here) / PROBE**2 / half
    is_bounded = not problem.curve.layout.is_linear and (np.abs(step) > np.abs(problem.bounds - theta)).any()
    is_curved = not abs(skew) / 2 + size**2 / 4 < SLIGHT
    # With this skew, the quantity is as linear on a shifted logarithmic scale as it can be.
    sides = np.expm1([-skew, skew]) / skew if abs(skew) / 2 >= SLIGHT else np.array([-1.0, 1.0])
    return half * sides, (is_curved or is_bounded) and uncertainty.effort is Effort.PROFILE


def of_free(uncertainty: Uncertainty) -> list[Interval]:
    if uncertainty.free_intervals is None:
        with np.errstate(all="ignore"):
            ends = _free_ends(uncertainty).clip(*limits(uncertainty))
        uncertainty.free_intervals = list(zip(*ends.tolist(), strict=True))
    return uncertainty.free_intervals


def _free_ends(uncertainty: Uncertainty) -> np.ndarray:
    values, stderr, problem = (
        np.array(uncertainty.free_values),
        np.array(uncertainty.stderr),
        uncertainty.solution.problem,
    )
    halves = uncertainty.student * stderr
    if uncertainty.noise is not None:
        halves = np.where(stderr < np.inf, uncertainty.half_widths(uncertainty.directions), np.inf)
    # Each end takes the variance that it would have there, as in Wilson's interval for few counts.
    shifts = NORMAL_95**2 / 2 * uncertainty.noise_model.variance_derivative * (halves < np.inf)
    ends = values + shifts + np.outer([-1, 1], np.hypot(halves, shifts))
    # Near a probability of 0 or 1 the likelihood is far from a parabola, however straight the model is.
    is_skewed = problem.loss.takes_trials and uncertainty.effort is Effort.PROFILE
    if uncertainty.effort is Effort.TANGENT or (problem.curve.layout.is_linear and not is_skewed):
        return ends
    root = uncertainty.factor.root
    reach = np.where(halves < np.inf, halves / np.linalg.norm(uncertainty.directions @ root, axis=1), 0.0)
    # One step that moves all the parameters at once spares most fits a step for each.
    if (most := reach.max(initial=0.0)) > 0:
        uncertainty.is_straight = (
            _bend(uncertainty, np.hypot.reduce(root, axis=1) * most, most)[1] < 1.5 * SLIGHT
        )
    curved = (halves == np.inf) & (uncertainty.effort is Effort.PROFILE)
    if not (uncertainty.is_straight and np.isinf(problem.bounds).all()):
        for k in np.flatnonzero(reach > 0).tolist():
            sides, curved[k] = _shaped(uncertainty, uncertainty.directions[k], halves[k], None)
            ends[:, k] = values[k] + sides if sides.sum() else ends[:, k]
    rises = np.where(reach > 0, reach**2, uncertainty.student**2 * uncertainty.variance)
    if (curved := curved | is_skewed).any():
        ends[:, curved] = ends_of_free(uncertainty, np.flatnonzero(curved), rises[curved], PRECISION)
    for k in np.flatnonzero((ends[0] * ends[1] > 0) & (halves > 0)).tolist():
        if (level := _chance(uncertainty, k, halves[k], rises[k])) is not None:
            side, uncertainty.by_chance = int(values[k] < 0), (*uncertainty.by_chance, k)
            ends[side, k] = np.sign(values[k]) * min(abs(values[k]) - level * halves[k], -SLIGHT * halves[k])
    return ends


def _chance(uncertainty: Uncertainty, k: int, half: float, rise: float) -> float | None:
    """For an amplitude that a search could have found in noise: how many half-widths it would have to be."""
    problem, theta = uncertainty.solution.problem, uncertainty.solution.theta
    dof, layout = math.inf if uncertainty.absolute else uncertainty.dof, problem.curve.layout
    may_scale = (layout.linear[k] or not layout.linear.any()) and k not in layout.coefficients
    if not may_scale or abs(theta[k]) / half * uncertainty.student > chance_level(len(problem.points), dof):
        return None
    if not (tries := tries_for(problem, theta, k)):
        return None
    level = chance_level(tries, dof) / uncertainty.student
    if uncertainty.effort is Effort.PROFILE:
        return level if refit_holding(uncertainty, k, 0.0) < level**2 * rise else None
    return level if abs(theta[k]) < level * half else None


@np.errstate(all="ignore")
def _own(uncertainty: Uncertainty, node: Node) -> Interval:
    (value, stderr, gradient), layout = (
        value_and_stderr(uncertainty, node),
        uncertainty.solution.problem.curve.layout,
    )
    if node.op == "parameter" and node.value in layout.index:
        return of_free(uncertainty)[layout.index[node.value]]
    (node, leaders), is_plain = leaders_of(layout, node), uncertainty.effort is Effort.TANGENT
    if len(leaders) == 1 and math.isfinite(value) and not is_plain:
        ends = of_free(uncertainty)[leaders[0]]
        return image_of(uncertainty, node, leaders[0], ends) if ends != UNBOUNDED else UNBOUNDED
    if not 0 < stderr < math.inf:
        return (value, value) if stderr == 0 else UNBOUNDED
    gradient = gradient @ uncertainty.directions
    half = float(uncertainty.half_widths(gradient[None])[0])
    if is_plain:
        return value - half, value + half
    free, (sides, is_curved) = of_free(uncertainty), _shaped(uncertainty, gradient, half, node)
    reach = half / np.linalg.norm(gradient @ uncertainty.factor.root)
    found = [
        *(
            ends_of(uncertainty, node, Rise(reach**2, half, gradient), PRECISION)
            if is_curved
            else value + sides
        )
    ]
    for k in {*uncertainty.by_chance} & {*leaders}:  # An area may vanish with its height.
        found += image_of(
            uncertainty,
            node,
            k,
            sorted([uncertainty.free_values[k], free[k][int(uncertainty.free_values[k] < 0)]]),
        )
    return float(min(found)), float(max(found))
