"""The features of a series: stretches that bend one way, and more than its noise does at that scale."""

import math
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gradfit.search.peaks import curvature
from gradfit.search.peaks.curvature import APEX, FIELDS, SCORE, SIZE, curvatures, quiet_size
from gradfit.search.peaks.series import SIXTH_DIFFERENCE

SIXTH_LAG = 0.8  # The lag at which a second difference passes the same band as the sixth difference.
FEWEST_SAMPLES = 12  # Noise is measured only at lags that fit into the series this many times.
FEWEST_LOBES = 10  # Likewise, it has to give this many lobes above one standard deviation.
DRIFT = 1.0  # The power of the lag by which noise may always grow: that of a random walk.
SLACK = 1.5  # The factor by which the measured noise scatters from one lag to the next.
SURE = 1.7  # In thresholds. Measured noise has longer tails than a Gaussian, but they end about here.
# Sizes, as shares of the range of y:
LARGE = 0.05  # Plain in the plot, whatever lies around it.
FAINT = 0.01  # As small as side lobes, ringing and a detector's ripple.
FAINTEST = 5e-4  # Less than a pixel, and as much as baselines wander.
RIPPLE = 0.02  # Of the feature that it rides on. No real line's shape is smoother than that.
LINE_LAG = 0.125  # Of the series. What bends only at longer lags is the background.
WIDEST = 0.3  # Of the series. A wider bend is background, unless it is all that there is to see.
GLITCH_LAG, RESOLUTION = 2, 20  # In points. Beside lines this wide, what shows at such a lag is a glitch.
COMPACT = 3.5  # In lags: the length of a peak's lobe. That of a foot runs on along the background.
BLUR = 0.3  # In lags. A lobe also holds the finer features that lie this far outside it.
KINK = 0.1  # Of a lobe. Smaller features within it do not add up to it, and are kinks unless they are maxima.
FALL = 0.25  # Of its bend: how far y falls from a maximum to its feet, at least.
LEAST_SIGMA = 0.63, 0.25  # In points and in lags. The transform cannot tell a narrower Gaussian.


class Lobe(NamedTuple):
    """A row of `curvature`'s table. Places are in points."""

    lag: float
    left: float
    right: float
    apex: float
    size: float
    score: float
    left_foot: float
    right_foot: float

    @property
    def fwhm(self) -> float:
        """Of the Gaussian with these points of inflection, less the blur of the transform."""
        variance = (self.right - self.left) ** 2 / 4 - self.lag**2 / 3
        return math.sqrt(math.log(256) * max(variance, LEAST_SIGMA[0] ** 2, (LEAST_SIGMA[1] * self.lag) ** 2))

    @property
    def is_compact(self) -> bool:
        return self.right - self.left < COMPACT * self.lag

    def has_own_feet(self, n: int) -> bool:
        """The kink at a mirrored end passes for a foot."""
        return self.lag < self.left_foot and self.right_foot < n - 1 - self.lag

    def is_extreme(self, y: np.ndarray) -> bool:
        """Whether y falls away on both sides, as it does not from a shoulder or from a bend in a slope."""

        def level(place: float, reach: float) -> float:
            near = y[max(int(place - reach), 0) : int(place + reach) + 1]
            return near.sum() / near.size

        top, feet = level(self.apex, self.lag / 4), (self.left_foot, self.right_foot)
        return all((top - level(foot, self.lag / 2)) / self.size > FALL for foot in feet)


class NoiseLadder(NamedTuple):
    """The noise of the scores at a lag. Instruments smooth and drift, so it is measured anew at each."""

    lag: float
    noise: float
    ceiling: float  # What is measured above this may be crowded peaks.
    power: float  # The least power of the lag by which the noise has grown so far.

    @classmethod
    def of(cls, y: np.ndarray, variances: np.ndarray, least: float) -> "NoiseLadder":
        """The lowest rung is the sixth difference, in which even narrow peaks leave little."""
        if y.size > 2 * FEWEST_SAMPLES:
            scores = np.convolve(y, SIXTH_DIFFERENCE, "valid") / np.sqrt(variances[3:-3])
            least = quiet_size.run(scores, least, 1)
            return cls(SIXTH_LAG, least, least, math.inf)
        return cls(SIXTH_LAG, least, math.inf, math.inf)

    def climbed(self, lag: int, scores: np.ndarray, lobes: np.ndarray) -> "NoiseLadder":
        if lag > 1 and lag * FEWEST_SAMPLES > scores.size:
            return self
        noise, ratio = quiet_size.run(scores, self.noise, lag // 3 + 1), lag / self.lag
        if noise > SLACK * self.noise and np.count_nonzero(lobes[:, SCORE] > noise) < FEWEST_LOBES:
            return self  # So few bends of this size are the peaks themselves.
        # Growth counts only beyond its own standard error.
        noise = max(self.noise, noise * (1 - (lag > 1) * math.sqrt(lag / scores.size)))
        # The growth of noise levels off with the lag. Where it picks up again, that may be peaks.
        ceiling = min(self.ceiling, SLACK * self.noise) * ratio ** max(self.power, DRIFT)
        return NoiseLadder(lag, noise, ceiling, min(self.power, math.log(noise / self.noise, ratio)))


def threshold(n: int) -> float:
    """In standard deviations. White noise then gave a site in 14 of 6,000 series of 100 to 2,000 points."""
    return math.sqrt(2 * math.log(n) + 13)


def standing_lobes(
    y: np.ndarray, variances: np.ndarray, ladder: NoiseLadder, residuals: np.ndarray | None
) -> list[Lobe]:
    """From fine to coarse. The residuals of a fit, if there is one, show the noise."""
    n, span, least_score = y.size, float(y.max() - y.min()), threshold(y.size)
    (table, kept), envelope = np.empty((2, n, FIELDS)), np.zeros(n)
    quieter, found = None if residuals is None else curvatures(residuals, variances), [kept[:0]]
    recent = deque[np.ndarray](maxlen=3)  # An octave of lags.
    for lag, bends, scores in curvatures(y, variances):
        quiet = next(quieter)[2] if quieter else scores
        lobes = table[: curvature.list_lobes.run(bends, scores, lag, table)]
        ladder = ladder.climbed(lag, quiet, lobes)
        noise = ladder.noise, min(ladder.noise, ladder.ceiling)
        # At long lags the neighbourhood is most of the series, and the only measure of the background.
        recent.append(quiet / ladder.noise)
        around = np.array([recent[-1], recent[0 if lag * 2 * FEWEST_SAMPLES < n else -1]])
        count = curvature.keep_standing.run(lobes, around, *noise, LARGE * span, least_score, kept)
        if lag < LINE_LAG * n:
            np.maximum(envelope, np.abs(bends), out=envelope)
        found.append(kept[:count].copy())
    rows = np.concatenate(found)
    rows = rows[np.abs(rows[:, SIZE]) > RIPPLE * envelope[rows[:, APEX].astype(int)] + FAINTEST * span]
    return _credible(map(Lobe._make, rows.tolist()), y, span)


def _credible(lobes: Iterable[Lobe], y: np.ndarray, span: float) -> list[Lobe]:
    """A faint lobe has to be sure. One at an end, where mirroring adds noise, has to be extreme too."""
    sure, n = SURE * threshold(y.size), y.size

    def is_credible(lobe: Lobe) -> bool:
        if lobe.has_own_feet(n):
            return lobe.score > sure or abs(lobe.size) > FAINT * span
        return lobe.score > sure and lobe.is_extreme(y)

    lobes = list(filter(is_credible, lobes))
    narrow = [
        lobe for lobe in lobes if lobe.right - lobe.left < (WIDEST if lobe.is_compact else LINE_LAG) * n
    ]
    if not narrow:
        return [lobe for lobe in lobes if lobe.is_extreme(y)]
    if max(narrow, key=lambda lobe: abs(lobe.size)).fwhm < RESOLUTION:
        return narrow
    return [lobe for lobe in narrow if lobe.lag > GLITCH_LAG or abs(lobe.size) > 2 * LARGE * span]


def features(lobes: Iterable[Lobe], y: np.ndarray) -> list[Lobe]:
    """One lobe for each feature. A feature shows at many lags, until it merges with its neighbours."""
    apexes, tracks = list[float](), list[list[Lobe]]()  # From left to right.
    for lobe in lobes:
        blur = BLUR * lobe.lag
        first, end = bisect_left(apexes, lobe.left - blur), bisect_right(apexes, lobe.right + blur)
        held = tracks[first:end]
        if len(held) == 1 and abs(lobe.apex - held[0][-1].apex) <= lobe.lag / 2 + 1:
            held[0].append(lobe)
        elif not any(abs(fine.size) > KINK * abs(lobe.size) for track in held for fine in track):
            held = [track for track in held if track[-1].is_extreme(y)]
            tracks[first:end] = sorted([*held, [lobe]], key=lambda track: track[0].apex)
            apexes[first:end] = [track[0].apex for track in tracks[first : first + len(held) + 1]]
    found = []
    for track in tracks:
        # The finest lag with half of the size is the least blurred one that has the whole feature.
        size, score = max(abs(lobe.size) for lobe in track), max(lobe.score for lobe in track)
        found.append(next(lobe for lobe in track if abs(lobe.size) > size / 2)._replace(score=score))
    return found
