"""The columns of x for differential equations: the time, constants of experiments, and measured inputs."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gradfit.errors import InputError

POINTS_PER_EXPERIMENT = 3  # With fewer on average, the other variables hardly look like constants.
SETTINGS_PER_TIME = 1.5  # On average, in experiments that are read at much the same times.
# Where experiments with times of their own interleave: the share of the readings at which the setting
# changes, and its correlation with the one before.
LEAST_CHANGES, MOST_MEMORY = 1 / 3, 0.3
RUN = "<run>"  # The variable that says which group's inputs apply. A group's own model sees no other label.


class Drivers(NamedTuple):
    """The names on which the states depend, and which may be columns of x."""

    constants: tuple[str, ...]
    inputs: tuple[str, ...]  # Those written as T(t).


@dataclass(frozen=True)
class Inputs:
    """They leave the data and join the model, so that leaving a point out does not change them."""

    names: tuple[str, ...] = ()
    numbers: bytes = field(default=b"", repr=False)  # As bytes, equal inputs make one model.

    @property
    def table(self) -> np.ndarray:
        """The columns are the run, the time and the inputs. The rows are sorted."""
        return np.frombuffer(self.numbers).reshape(-1, 2 + len(self.names))

    @property
    def runs(self) -> list[np.ndarray]:
        """Each one's table, without its number."""
        return np.split(self.table[:, 1:], np.flatnonzero(np.diff(self.table[:, 0])) + 1)

    def check_same(self, name: str, times: np.ndarray, given: np.ndarray) -> None:
        """A prediction needs no inputs, but other ones must not be passed over in silence."""
        own = (np.interp(times, run[:, 0], run[:, 1 + self.names.index(name)]) for run in self.runs)
        if not np.all(sum(np.isclose(given, values, atol=0) for values in own) + np.isnan(given + times)):
            raise InputError(f"{name} is not the input that was fitted, which is part of the model. Omit it.")


NO_INPUTS = Inputs()


def check_time(columns: Sequence[str], used: Collection[str]) -> None:
    """A column called time must not be passed over for whatever comes first."""
    times = [name for name in columns if name == "t" or name.casefold() == "time"]
    if times and not {"x", *times} & {columns[0], *used}:
        raise InputError(
            f"The first column of x is the time, but that is {columns[0]}. Put {times[0]} first."
        )


def check_constants(x: Mapping[str, np.ndarray], drivers: Drivers, runs: np.ndarray) -> None:
    """Other values start another experiment, so a measured input must not be mistaken for a constant."""
    time, *others = x
    if not (names := [name for name in others if name in drivers.constants]):
        return
    for table in _by_run(np.array([runs, x[time], *map(x.get, names)], float)):
        table = table[:, ~np.isnan(table).any(axis=0)]
        varying = [name for name, row in zip(names, table[1:], strict=True) if (row != row[:1]).any()]
        if varying and (drivers.inputs or not _are_experiments(table[0], table[1:])):
            raise InputError(
                f"{varying[0]} changes within an experiment. If it is a measured input, write {varying[0]}(t)"
                f" in the equations. If it tells experiments apart, give each its own group"
                f"{'' if drivers.inputs else ', or keep the rows of each together'}."
            )


def _by_run(table: np.ndarray) -> list[np.ndarray]:
    """The other rows, parted by the first and otherwise in their order."""
    table = table[:, np.argsort(table[0], kind="stable")[: np.isfinite(table[0]).sum()]]
    return np.split(table[1:], np.flatnonzero(np.diff(table[0])) + 1, axis=1)


def _are_experiments(times: np.ndarray, constants: np.ndarray) -> bool:
    """Whether the settings are read side by side, or one after the other with a clock of their own."""
    setting = np.unique(constants, axis=1, return_inverse=True)[1].ravel()
    firsts, steps = np.full(setting.max() + 1, np.inf), np.diff(times)
    np.minimum.at(firsts, setting, times)
    changes, is_one_clock = np.flatnonzero(np.diff(setting)), (steps >= 0).all() or (steps <= 0).all()
    are_blocks = changes.size < firsts.size <= times.size / POINTS_PER_EXPERIMENT
    by_time = np.unique([times, setting], axis=1)[1]
    is_shared = by_time.size >= SETTINGS_PER_TIME * np.unique(times).size
    in_turn = not is_one_clock and (are_blocks or (steps[changes] < 0).all())
    return bool(in_turn or (not np.ptp(firsts) if is_shared else _are_interleaved(by_time)))


def _are_interleaved(settings: np.ndarray) -> bool:
    """In the order of time. An input drifts or stays a while, and so resembles its last reading."""
    centred, changes = settings - settings.mean(), np.count_nonzero(np.diff(settings)) / settings.size
    return bool(changes > LEAST_CHANGES and centred[1:] @ centred[:-1] < MOST_MEMORY * (centred @ centred))


def take_inputs(x: dict[str, np.ndarray], names: tuple[str, ...], runs: np.ndarray) -> Inputs:
    """Out of the variables, which still have all of their rows. Each may have gaps of its own."""
    time, *others = x
    if not (names := tuple(name for name in names if name in others)):
        return NO_INPUTS
    parts = []
    for run, (times, *columns) in enumerate(_by_run(np.array([runs, x[time], *map(x.pop, names)], float))):
        readings = [_readings(name, times, own) for name, own in zip(names, columns, strict=True)]
        knots = np.unique(np.concatenate([at for at, _ in readings]))
        parts.append([np.full(knots.size, run), knots, *(np.interp(knots, *own) for own in readings)])
    return Inputs(names, np.hstack(parts).T.tobytes())


def _readings(name: str, times: np.ndarray, values: np.ndarray) -> np.ndarray:
    found = np.unique(np.array([times, values])[:, ~np.isnan(times + values)], axis=1)
    if not (found.size and np.isfinite(found).all()):
        raise InputError(f"The input {name} needs finite values, and at least one in each group.")
    if (twice := np.diff(found[0]) == 0).any():
        raise InputError(
            f"The input {name} has two values at the time {found[0, twice.argmax()]:g}. "
            "Keep one, or give each experiment its own group."
        )
    return found
