"""For differential equations, x's first column is the time, and the others are constants of experiments."""

from collections.abc import Collection, Sequence

import numpy as np

from gradfit.errors import InputError

POINTS_PER_EXPERIMENT = 3  # With fewer on average, the other variables hardly look like constants.


def check_time(columns: Sequence[str], used: Collection[str]) -> None:
    """A column called time must not be passed over for whatever comes first."""
    times = [name for name in columns if name == "t" or name.casefold() == "time"]
    if times and not {"x", *times} & {columns[0], *used}:
        raise InputError(
            f"The first column of x is the time, but that is {columns[0]}. Put {times[0]} first."
        )


def on_constants(names: Sequence[str], values: np.ndarray) -> tuple[str, ...]:
    """A measured input, such as a room's temperature, is easily mistaken for one."""
    if not names or POINTS_PER_EXPERIMENT * np.unique(values, axis=1).shape[1] <= values.shape[1]:
        return ()
    return (
        f"Rows that differ in {' or '.join(names)} are separate experiments, each from the initial values. "
        "An input that changes during an experiment needs an equation.",
    )
