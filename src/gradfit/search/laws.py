"""The laws that `auto` may answer with: how common each is, and what the data must show of it."""

import math
from collections.abc import Callable, Iterator, Mapping
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from gradfit.data.points import Points
from gradfit.models.language import parse_model
from gradfit.models.model import build_model

Values = Mapping[str, float]
Test = Callable[[Values, np.ndarray], bool]  # Of a fit's values and the distinct x, in order.

LEAST_POINTS = 3  # Distinct x on a branch, in a cycle or on a peak. Fewer could be fitted by anything.
STEEPEST_POWER = 5.0  # Laws of scaling are gentler than this power of x, and activated processes steeper.
# Logits from the middle of a sigmoid: it has levelled off at 90 %, is in its tail at 32 %, and turns at 44 %.
PLATEAU, TAIL, NEARLY = math.log(9), 0.75, 0.25
LOPSIDED = 6.0  # One arm of a parabola may be this many times as long as the other.
FEW = 12  # Distinct x, at which a constant is rarer than a line by 1.
TWO_DECADES = 100.0  # The least range over which a power law convinces.
MOST_DOSES, WIDENING = 16, 3.0  # A dose series has a control at 0, few levels, and ever wider gaps.
FAR = 3.0  # In spans of x. From there on, an amplitude at x = 0 may overflow.
SHARP = 0.01  # The width of a sharp step, as a share of the least gap between points.
CORNERS = np.linspace(0.05, 0.95, 19)  # The quantiles of x from which a breakpoint starts.
# Those of a decay, in spans of x. They have both signs, since no fit gets from a decay to growth.
RATES = -30, -8, -2, -0.3, 0.3, 2, 8, 30, 200, 2000
TIE = 1e-9  # Correlations this close differ by rounding.


def _always(values: Values, x: np.ndarray) -> bool:
    return True


class Law(NamedTuple):
    text: str
    rarity: float = 0.0
    shows: Test = _always  # Whether the feature that sets the law apart lies within the data.
    held: Values = MappingProxyType({})  # A special case, with fewer parameters, that is scored for the law.
    starts: Callable[[Points], list[Values]] | None = None  # Where a few do better than a short search.
    must_excel: bool = False  # Whether it loses to any law that fits about as well.

    @property
    def size(self) -> int:
        return len(build_model(parse_model(self.text)).parameters) - len(self.held)

    @property
    def is_wave(self) -> bool:
        return "sine" in self.text


def _is_sigmoid(x: np.ndarray, middle: float, rate: float, low: float, high: float) -> bool:
    """Whether the data reach these logits below and above the middle. Otherwise it is only a tail or a bend.

    Among many points, one that rises between two of them is a step.
    """
    logits = np.sort(rate * (x - middle))
    is_resolved = np.count_nonzero(np.abs(logits) < PLATEAU) >= LEAST_POINTS - 1 or x.size <= MOST_DOSES
    return bool(logits[0] < -low and logits[-1] > high and is_resolved)


def _grows(name: str) -> Test:
    """With one level at 0, it is enough to see a sigmoid leave that and begin to turn."""

    def shows(values: Values, x: np.ndarray) -> bool:
        bends = bool(abs(values["rate"]) * (x[-1] - x[0]) > PLATEAU + TAIL)
        return bends and _is_sigmoid(x, values[name], values["rate"], TAIL, -NEARLY)

    return shows


def _levels_off(values: Values, x: np.ndarray) -> bool:
    return _is_sigmoid(x, values["midpoint"], values["rate"], PLATEAU, PLATEAU)


def _responds(logit: float) -> Test:
    return lambda values, x: _is_sigmoid(np.log(x), np.log(values["ec50"]), values["hill"], logit, logit)


def _has_a_vertex(values: Values, x: np.ndarray) -> bool:
    """Whether a parabola turns well within the data."""
    first, last = values["c1"] + 2 * values["c2"] * x[[0, -1]]
    return bool(1 / LOPSIDED < -first / last < LOPSIDED)


def _has_two_branches(name: str) -> Test:
    return lambda values, x: LEAST_POINTS <= int(x.searchsorted(values[name])) <= x.size - LEAST_POINTS


def _cycles(least: float) -> Test:
    def shows(values: Values, x: np.ndarray) -> bool:
        frequency, span = max(abs(values[name]) for name in values if "frequency" in name), x[-1] - x[0]
        gap = np.square(np.diff(x) / span).sum() * span  # The mean gap around a place, however x clusters.
        return bool(least / span <= frequency <= 1 / (LEAST_POINTS * gap))

    return shows


def _decays(values: Values, x: np.ndarray) -> bool:
    return values["amplitude1"] * values["amplitude2"] > 0 and min(values["tau1"], values["tau2"]) > 0


def _is_modest_power(values: Values, x: np.ndarray) -> bool:
    return abs(values["exponent"]) < STEEPEST_POWER


def _saturates(values: Values, x: np.ndarray) -> bool:
    return 0 < values["km"] < x[-1] and (values["vmax"] > 0 or "offset" not in values)


def _is_activated(values: Values, x: np.ndarray) -> bool:
    return abs(values["activation_temperature"]) > (STEEPEST_POWER - 1) * x[x.size // 2]


def _rises_and_falls(values: Values, x: np.ndarray) -> bool:
    rise, fall = abs(values["tau_rise"]), values["tau_fall"]
    return fall > 0 and x[0] < rise * np.log1p(np.divide(fall, rise)) < x[-1] / 2


def _has_two_flanks(values: Values, x: np.ndarray) -> bool:
    """Whether both flanks lie within the data, with points between them."""
    half = abs(values["fwhm"]) / 2
    left, right = x.searchsorted([values["center"] - half, values["center"] + half])
    return left > 0 and right < x.size and right - left >= LEAST_POINTS


def _best_split(points: Points) -> list[Values]:
    """The middle of the gap at which two levels fit best."""
    x, masses = points.x[0], points.weigh(points.weigh(np.ones(len(points))))
    sums = np.cumsum(masses * (points.y - np.average(points.y, weights=masses)))[:-1]
    gains = sums**2 * (1 / masses.cumsum()[:-1] + 1 / masses[::-1].cumsum()[-2::-1])
    row = int(np.where(np.diff(x) > 0, gains, -1).argmax())
    return [{"step_center": (x[row] + x[row + 1]) / 2}]


def _corners(points: Points) -> list[Values]:
    x = points.x[0]
    return [{"breakpoint": place} for place in np.quantile((x[1:] + x[:-1]) / 2, CORNERS)]


def _time_constants(points: Points) -> list[Values]:
    span = points.extent[1] - points.extent[0]
    return [{"tau": span / rate} for rate in RATES]


def laws_for(x: np.ndarray) -> Iterator[Law]:
    """For these distinct x, in order.

    A rarity is -2 ln of the prior odds against a line, so a law with 2 more is e times rarer. The
    rarities are judgements of how often each law is met, adjusted with benchmarks/auto_accuracy.py.
    """
    yield Law("constant", FEW / x.size)  # Few points seldom show that nothing happens.
    yield Law("line")
    if x.size < LEAST_POINTS:
        return
    yield Law("poly(2)", 5, _has_a_vertex)
    yield Law("exponential", 3, starts=_time_constants)
    yield Law("exponential + constant", 2, starts=_time_constants)
    yield Law("exponentials(2)", 2, _decays)
    yield Law("exponentials(2) + constant", 4, _decays)
    if abs(low := float(x[0])) > FAR * (x[-1] - low):
        # Slightly rarer than the same laws from 0, which are written more simply.
        decay = f"amplitude{{0}}*exp(-(x {'-' if low > 0 else '+'} {abs(low)!r})/tau{{0}})".format
        for level, rarity_of_one, rarity_of_two in (("", 3.1, 2.1), (" + constant", 2.1, 4.1)):
            yield Law(decay("") + level, rarity_of_one, starts=_time_constants)
            yield Law(f"{decay(1)} + {decay(2)}{level}", rarity_of_two, _decays)
    elif x[0] >= 0:
        yield from _laws_from_zero(x)
    if x[0] >= 0:
        yield Law("power_law", -2 if _spans_decades(x) else 4, _is_modest_power)
    if x[0] > 0:
        yield Law("logarithm", 4 if _spans_decades(x) else 6)
        yield Law("arrhenius", 5, _is_activated)
    yield Law("logistic", 0, _grows("midpoint"))
    yield Law("logistic + constant", 2, _levels_off)
    yield Law("gompertz", 2.5, _grows("inflection"))
    sharp = {"step_width": SHARP * float(np.diff(x).min())}
    yield Law("step + constant", 2, _has_two_branches("step_center"), sharp, _best_split)
    yield Law("broken_line", 8, _has_two_branches("breakpoint"), starts=_corners)
    yield Law("gaussian", 4, _has_two_flanks)
    yield Law("gaussian + constant", 4, _has_two_flanks)
    yield Law("lorentzian + constant", 6, _has_two_flanks)
    # Less than a cycle can imitate any bend, and on a trend it takes two.
    waves = (
        Law("sine", 6, _cycles(0.9)),
        Law("sine + constant", 4, _cycles(0.9)),
        Law("sine + line", 6, _cycles(2)),
        Law("sines(2) + constant", 12, _cycles(2), must_excel=True),
        Law("damped_sine", 8, _cycles(1.5)),
        Law("damped_sine + constant", 8, _cycles(1.5)),
    )
    # Some frequency or other passes close to any few points.
    yield from (law for law in waves if x.size >= 2 * law.size)
    yield from (Law(f"poly({degree})", 6 + 2 * degree, must_excel=True) for degree in range(3, 7))


def _laws_from_zero(x: np.ndarray) -> Iterator[Law]:
    """Those for which x = 0 is special. How x was spaced tells which of them was expected."""
    gaps = np.diff(x)
    is_dose_series = x[0] == 0 and x.size <= MOST_DOSES and gaps[-1] >= WIDENING * gaps[0]
    yield Law("power_law + constant", 9, _is_modest_power)
    yield Law("michaelis_menten", 0 if _is_spaced_by_ratios(x) else 1, _saturates)
    yield Law("michaelis_menten + constant", 5, _saturates)
    if not is_dose_series:
        rarity = 4 if _is_spaced_by_ratios(x) else 8
        yield Law("dose_response", rarity, _responds(0 if _spans_decades(x) else PLATEAU))
    else:
        yield Law("dose_response", -3, _responds(0))
        yield Law("dose_response", -1, _responds(0), {"bottom": 0.0})
    yield Law("rise_and_fall", 2, _rises_and_falls)


def _spans_decades(x: np.ndarray) -> bool:
    return _is_spaced_by_ratios(x) and bool(x[-1] >= TWO_DECADES * x[x > 0][0])


def _is_spaced_by_ratios(x: np.ndarray) -> bool:
    """Whether x is more even on a logarithmic axis, as a series of dilutions is."""
    ranks = np.arange((x := x[x > 0]).size)
    return bool(np.corrcoef(ranks, np.log(x))[0, 1] > np.corrcoef(ranks, (x - x[0]) / np.ptp(x))[0, 1] + TIE)
