"""What is wrong with a fit, in plain words, and the rule for parameters that the data do not pin down."""

from collections.abc import Callable, Sequence

import numpy as np

from gradfit.inference.noise import Findings
from gradfit.models.constraints import UNBOUNDED
from gradfit.solvers.curve import Layout

VAGUE = 3.0  # Standard errors over the value, from which a parameter is looked at more closely.
ALIKE = 0.99  # The correlation from which one parameter only makes up for another.
MOST_NAMES = 8


def suspects(theta: np.ndarray, stderr: np.ndarray, layout: Layout) -> np.ndarray:
    """The nonlinear parameters whose error dwarfs their value. Both arrays have a row for each fit."""
    return (stderr > VAGUE * np.abs(theta)) & (stderr < np.inf) & (layout.linear == 0)


def vague(
    theta: np.ndarray,
    stderr: np.ndarray,
    layout: Layout,
    curves: Callable[[np.ndarray, np.ndarray], np.ndarray],
    rounding: float = 1e-14,
) -> np.ndarray:
    """Which parameters have an error that is finite in arithmetic, but means nothing.

    A large relative error alone is no sign of that: a centre or a rate may simply be near zero. But then
    the curve still follows its tangent over one standard error, and for a vague parameter it does not.
    `curves(rows, theta)` gives a row of predictions for each of those fits, at other values. A bend
    below `rounding` times the curve does not count, for an exact fit's errors are too small to move it.
    """
    found = suspects(theta, stderr, layout)
    with np.errstate(all="ignore"):
        for k in np.flatnonzero(found.any(axis=0)):
            rows = np.flatnonzero(found[:, k])
            # Outside its range a shape's parameter means nothing, so the probes keep within it.
            least, most = layout.model.limits.get(layout.free[k], UNBOUNDED)
            reach, centre = np.minimum(stderr[rows, k], (most - least) / 2), theta[rows]
            centre[:, k] = centre[:, k].clip(least + reach, most - reach)
            step = np.outer(reach, np.arange(theta.shape[1]) == k)
            below, middle, half, above = (curves(rows, centre + t * step) for t in (-1, 0, 0.5, 1))
            even, odd = above + below - 2 * middle, above + middle - 2 * half
            bend = np.maximum(np.abs(even).max(axis=1), 4 * np.abs(odd).max(axis=1))
            blur = rounding * np.abs(middle).max(axis=1)
            straight = bend < np.abs(above - below).max(axis=1) / 2 + blur
            found[rows, k] = ~straight | (stderr[rows, k] > most - least)
    return found


def rests_on(vague: np.ndarray, uses: np.ndarray, layout: Layout) -> np.ndarray:
    """For each fit (a row of `vague`), whether each quantity (a row of `uses`) is lost with its parameters.

    A peak's shape parameter is vague where all its values give much the same peak, as a large exponent of
    Pearson VII does. The area and the widths are then as well known as ever.
    """
    shapes = np.array([name in layout.model.limits for name in layout.free], bool)
    of_shape_alone = ~uses[:, ~shapes].any(axis=1, keepdims=True)
    return vague @ (uses & (of_shape_alone | ~shapes)).T


def _listed(names: Sequence[str]) -> str:
    if len(names) > MOST_NAMES:
        return f"{', '.join(names[:MOST_NAMES])} and {len(names) - MOST_NAMES} more"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def undetermined(names: Sequence[str]) -> str:
    if len(names) == 1:
        return (
            f"{names[0]} is not determined by the data, so it has no finite error. "
            "Fix it, simplify the model or measure over a wider range."
        )
    return (
        f"{_listed(names)} are not determined by the data, so they have no finite error. "
        "Fix one of them, simplify the model or measure over a wider range."
    )


def between_points(name: str) -> str:
    return (
        f"{name} places a step, which could lie anywhere between two points, so it has no finite error. "
        "Its profile interval gives the range."
    )


def on_bound(names: Sequence[str], value: float, is_lower: bool) -> str:
    side = "lower" if is_lower else "upper"
    if len(names) == 1:
        return f"{names[0]} is on its {side} bound, {value:g}, so its interval is one-sided."
    return f"{_listed(names)} are on their {side} bound, {value:g}, so their intervals are one-sided."


def held_by_search(names: Sequence[str]) -> str:
    one = len(names) == 1
    return (
        f"{_listed(names)} stopped at {'a limit' if one else 'limits'} that the search set to keep the peaks "
        f"apart from each other and the background, so {'its interval is' if one else 'their intervals are'} "
        "one-sided. Fit a narrower range for a closer look."
    )


NO_FREEDOM = (
    "There are as many parameters as points, so nothing is left to estimate the errors from. "
    "Give more points or sigma, or fix a parameter."
)


def noise_warnings(findings: Findings, stated: str) -> list[str]:
    found = []
    if findings.structure:
        sign = (
            f"neighbouring points are correlated ({findings.rho:.2g})"
            if findings.rho
            else "repeated points lie closer to each other than to the curve"
        )
        found.append(
            f"The residuals have structure: {sign}. The model is probably wrong, or the noise is correlated. "
            "The intervals allow for such noise; the standard errors do not."
        )
    if findings.excess > 1:
        found.append(
            f"The points scatter {findings.excess**0.5:.3g} times as much as {stated} allows. "
            "The model is incomplete or the noise is understated. "
            "The intervals follow the scatter; the standard errors do not."
        )
    return found


def noise_note(findings: Findings) -> str:
    """What the intervals allow for."""
    kinds = [
        *([f"correlated noise ({findings.rho:.2g} between neighbours)"] if findings.rho else []),
        *(["uneven noise"] if findings.uneven else []),
        *(["more scatter than was stated"] if findings.excess > 1 else []),
    ]
    if not kinds:
        kinds = ["noise that repeated points share"]
    return f"The intervals allow for {_listed(kinds)}, which the residuals show."


ABSOLUTE_SIGMA = "sigma is taken as absolute: the standard errors follow from it, not from the scatter."
RELATIVE_SIGMA = "sigma is taken as relative: the standard errors are scaled to the scatter."
