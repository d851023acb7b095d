"""What is wrong with a fit, in plain words."""

from collections.abc import Sequence

from gradfit.noise.pattern import Findings

MOST_NAMES = 8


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
