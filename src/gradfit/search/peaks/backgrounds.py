"""The backgrounds that may lie under peaks: what changes slowly beside them."""

from collections.abc import Sequence

import numpy as np

from gradfit.data.points import Points
from gradfit.models.language import COUNTS, Term, Terms, parse_model
from gradfit.search.peaks.table import FWHM, HEIGHT

LINE, CUBIC, DECAY, STEP = map(parse_model, ("line", "poly(3)", "exponential + constant", "step + line"))
STRAIGHT = [(), parse_model("constant"), LINE]
STIFF = [*STRAIGHT, parse_model("poly(2)"), CUBIC, DECAY]
LESSER = [option for option in STIFF if option not in (LINE, CUBIC)]  # Those two come about as close.
SHIRLEY = [(Term("shirley"),), (Term("shirley"), *LINE)]
# A more supple background than these allow could swallow a peak.
ROOM_TO_BEND = 4.0  # The range of x, in widths of the widest peak.
KNOT_SPACING = 5.0, 2.5  # In widths of the usual peak, and of the widest.
FEWEST_KNOTS, POINTS_PER_KNOT = 6, 8
ASKED_FOR = 1.5  # A user who asks for a spline may get this many times more knots.
# Shirley's is tried where the two ends differ by this share of the range of y. A smaller step would only
# patch a line's tail. Each end is one in so many of the points.
LEAST_STEP, END_SHARE = 0.01, 20
# A spline that goes further past the data only cancels wings. These are shares of the local range of y, and
# of its half that is background: a coefficient lies beyond the curve where that bends.
UNDERSHOOT = 0.05, 0.3


def _most_knots(points: Points, widths: np.ndarray) -> int:
    if not widths.size:
        return min(2 * FEWEST_KNOTS, len(points) // POINTS_PER_KNOT)
    spacing = max(KNOT_SPACING[0] * np.median(widths), KNOT_SPACING[1] * widths.max())
    return int(min(np.ptp(points.x) / spacing + 3, len(points) / POINTS_PER_KNOT, COUNTS["spline"][1]))


def knots(background: Terms) -> int:
    return max((term.number or 0 for term in background if term.kind == "spline"), default=0)


def _steps(y: np.ndarray) -> bool:
    ends = len(y) // END_SHARE + 1
    return bool(abs(y[:ends].mean() - y[-ends:].mean()) > LEAST_STEP * np.ptp(y))


def suiting(points: Points, widths: np.ndarray) -> list[Terms]:
    """Those for peaks of these widths, from the simplest to the most supple."""
    stepped = SHIRLEY if widths.size and _steps(points.y) else []
    if np.ptp(points.x) < ROOM_TO_BEND * widths.max(initial=0):
        return [*STRAIGHT, *stepped[:1]]
    most = _most_knots(points, widths)
    numbers = sorted(n for n in {FEWEST_KNOTS, most // 2, most} if FEWEST_KNOTS <= n <= most)
    return [*STIFF, *stepped, STEP, *((Term("spline", n),) for n in numbers)]


def supplest_linear(options: Sequence[Terms]) -> Terms:
    """It comes about as close as any, and needs no search."""
    return next(option for option in reversed(options) if option not in (DECAY, STEP, *SHIRLEY))


def stiff_enough(options: Sequence[Terms], points: Points, widths: np.ndarray) -> Sequence[Terms]:
    """Those of the user's options that leave peaks of these widths alone, or else the stiffest."""
    if len(options) == 1 or not widths.size:
        return options
    most = ASKED_FOR * _most_knots(points, widths)
    return [option for option in options if knots(option) <= most] or [min(options, key=knots)]


def limits(background: Terms, points: Points, peaks: np.ndarray) -> dict[str, tuple[float, float]]:
    """The bounds that keep one of `suiting`'s backgrounds from taking part in the peaks."""
    low, high = points.extent
    if background == STEP:  # A sharper step would only patch a peak's flank.
        width = min(float(np.median(peaks[:, FWHM])) if len(peaks) else 0.0, (high - low) / 3)
        return {"step_center": (low, high), "step_width": (width, (high - low) / 2)}
    if not (number := knots(background)) or len(signs := set(np.sign(peaks[:, HEIGHT]))) != 1:
        return {}
    bounds, spacing = {}, (high - low) / (number - 3)
    for k in range(2, number - 2):  # The outer ones stand for places at the ends, or beyond them.
        near = points.y[slice(*np.searchsorted(points.x[0], low + spacing * np.array([k - 3, k + 1])))]
        if near.size:
            low_end, middle, high_end = np.quantile(near, (0, 0.5, 1))
            floor = middle - low_end if 1 in signs else high_end - middle
            margin = UNDERSHOOT[0] * (high_end - low_end) + UNDERSHOOT[1] * floor
            bounds[f"s{k}"] = (near.min() - margin, np.inf) if 1 in signs else (-np.inf, near.max() + margin)
    return bounds
