"""The size of what a model misses, against the signal and against the noise."""

from typing import NamedTuple

import numpy as np

from gradfit.noise.detection import wanders
from gradfit.noise.series import Series

GROSS = 0.1  # Of the signal's range. The best line shapes miss measured peaks by up to about this much.
CLEAR = 4.0  # Times the noise between neighbouring points. Chance gives no smoothed residual so large.
MOST_MOVED = 0.6  # Of the largest pull, in standard errors: from here a parameter counts as pulled.


class Misfit(NamedTuple):
    share: float  # The largest, over the range of that curve's y.
    ratio: float  # The same over the noise.
    place: float  # Its x.
    pulled: list[int]  # The free parameters that follow the readings there.
    is_gross: bool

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
        return cls(share, ratio, place, pulled, bool(is_gross))
