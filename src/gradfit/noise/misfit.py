"""The size of what a model misses, against the signal and against the noise."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from gradfit.noise.detection import wanders
from gradfit.noise.series import Series

GROSS = 0.1  # Of the signal's range. The best line shapes miss measured peaks by up to about this much.
CLEAR = 4.0  # Times the noise between neighbouring points. Chance gives no smoothed residual so large.
NOTABLE = 0.025  # Of the signal's range. From here a misfit counts if one plain term accounts for it.
MENDED = 9.0  # What it must remove, over the misfit that it leaves. In correlated noise that is near 1.
TRENDS = "a constant", "a slope", "a curved term"
NEW = 1e-12  # Of a term's sum of squares. With less outside the model, it is in it.
MOST_MOVED = 0.6  # Of the largest pull, in standard errors: from here a parameter counts as pulled.


class Misfit(NamedTuple):
    share: float  # The largest, over the range of that curve's y.
    ratio: float  # The same over the noise.
    place: float  # Its x.
    pulled: list[int]  # The free parameters that follow the readings there.
    remedy: str  # Empty unless the model is plainly wrong.

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, series: Series) -> "Misfit":
        smooth, n, y = series.residuals, len(series), series.points.y
        if repeats := series.sizes.sum() - n:
            noise = np.sqrt(series.scatter.sum() / repeats)
        if repeats < n / 2 or not noise > 0:  # Second differences show the noise without the misfit.
            is_inner = np.ones(n, bool)
            is_inner[series.firsts] = is_inner[series.firsts - 1] = False
            bends = (np.roll(smooth, -1) + np.roll(smooth, 1) - 2 * smooth) * is_inner
            smooth, noise = smooth + bends / 4, np.sqrt(np.mean(bends**2) / 6)
        highs, lows = (end.reduceat(y, series.firsts) for end in (np.maximum, np.minimum))
        ranges = np.repeat(highs - lows, np.diff(series.firsts, append=n))
        ratios = np.abs(smooth) / noise
        shares = np.nan_to_num(np.abs(smooth) / series.points.weigh(ranges), posinf=0)
        worst = int(np.argmax(shares * (ratios >= min(CLEAR, ratios.max()))))
        moves = series.problem.curve.user_gradients @ series.factor.root
        moves /= np.hypot.reduce(moves, axis=1, initial=0.0)[:, None]
        pulls = np.nan_to_num(np.abs(moves @ series.projected(np.eye(1, n, worst))[0]))
        pulled = np.flatnonzero(pulls >= MOST_MOVED * pulls.max(initial=0.0)).tolist()
        share, ratio, place = float(shares[worst]), float(ratios[worst]), float(series.points.x[0, worst])
        is_gross = share > GROSS and ratio > CLEAR and (repeats >= n / 2 or not wanders(series))
        term = _missing_trend(series) if share > NOTABLE and ratio > CLEAR else ""
        remedy = f"Add {term}." if term else "Add a term or try another shape." if is_gross else ""
        return cls(share, ratio, place, pulled, remedy)


def _missing_trend(series: Series) -> str:
    """The first that would leave little but noise."""
    x, residuals, ones = series.points.x[0], series.residuals, np.ones(len(series))
    for power, name in enumerate(TRENDS):
        with suppress(np.linalg.LinAlgError):
            term = series.points.weigh(((x - x.mean()) / np.ptp(x)) ** power)
            new = series.unexplained(term, ones)[0]
            left = residuals - (mended := new * (new @ residuals / (new @ new)))
            beyond_noise = abs(left @ left - np.square(np.diff(left, 2)).sum() / 6)
            if new @ new > NEW * (term @ term) and mended @ mended > MENDED * beyond_noise:
                return name
    return ""
