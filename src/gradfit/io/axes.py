"""What the values and the name of an x look like."""

import re

import numpy as np

AXIS_NAME = re.compile(
    r"^[xt](?![a-z])|(?<![a-z])(time\w*|zeit|temps|tiempo|elapsed|date|sec(ond)?s?|min(utes?)?|hours?|days?|years?"
    r"|wave\w*|lambda|nm|cm-1|shift|freq\w*|energy|k?ev|angle|theta|depth|distance|position|conc\w*|dose|m/z)"
    r"(?![a-z])",
    re.IGNORECASE,
)
# So many rows tell what a column is: as numbers, as cells, which are slower, and at a glance.
SAMPLED, ROWS_JUDGED, GLANCE = 1000, 200, 20
STEP_CHANGE = 0.05  # From one step to the next, a set axis changes by less, and a measured curve by more.
SHORTEST_SWEEP = 20  # Points. Shorter runs through the same x are replicates.


def as_numbers(values: np.ndarray) -> np.ndarray:
    """The first known values, as floats even if they are dates or times."""
    values = values[:SAMPLED]
    values = values[np.isfinite(values)]
    return values.astype(float)


def is_sorted(values: np.ndarray) -> bool:
    """Whether three or more values rise throughout, or fall throughout."""
    values = as_numbers(values)
    return len(values) > 2 and bool((values[1:] > values[:-1]).all() or (values[1:] < values[:-1]).all())


def is_regular(values: np.ndarray) -> bool:
    """Whether sorted values go in steps of nearly one size, or of nearly one ratio."""
    if not is_sorted(values):
        return False
    with np.errstate(all="ignore"):
        scales = (values := as_numbers(values), np.log(values[values > 0]))
        steps = (np.abs(np.diff(scale)) for scale in scales if len(scale) >= max(3, len(values) - 1))
        return any(np.median(np.abs(np.diff(own))) <= STEP_CHANGE * np.median(own) for own in steps)


def counts_on(values: np.ndarray) -> bool:
    """Whether each value is 1 more than the last."""
    return values.dtype.kind == "f" and bool((values[1:SAMPLED] == values[:SAMPLED][:-1] + 1).all())


def counts_rows(values: np.ndarray) -> bool:
    return values.dtype.kind == "f" and values[0] in (0, 1) and counts_on(values)


def sweep_starts(x: np.ndarray) -> list[int]:
    """The rows at which x begins again, if it runs through much the same range several times."""
    if len(x) < 2 * SHORTEST_SWEEP or x.dtype.kind == "T":
        return []
    before, after = (x[:-1], x[1:]) if x[1] > x[0] else (x[1:], x[:-1])
    if not 0 < np.count_nonzero(turns := after <= before) < len(x) // SHORTEST_SWEEP:
        return []
    starts = np.flatnonzero(turns) + 1
    with np.errstate(all="ignore"):
        jumps_back = 2 * abs(x[starts] - x[starts - 1]) > abs(x[starts[0] - 1] - x[0])
    return starts.tolist() if jumps_back.all() and np.diff(starts, prepend=0).min() >= SHORTEST_SWEEP else []
