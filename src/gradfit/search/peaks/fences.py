"""Keeping a final fit from turning peaks into cancelling pairs, spikes or background."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gradfit.models.constraints import UNBOUNDED
from gradfit.models.shapes import SHAPES
from gradfit.problem.problem import Problem
from gradfit.search.peaks.spectrum import PeakFit
from gradfit.search.peaks.table import CENTER, EXTRAS, FWHM
from gradfit.solvers.local import solve
from gradfit.solvers.solution import Solution


def peaks_at(problem: Problem, theta: np.ndarray) -> np.ndarray:
    """The height, center and fwhm of each of the model's peaks."""
    values, peaks = problem.curve.named(theta), problem.curve.model.leaders
    table = np.array([[values[name] for name in peak.names.values()][:EXTRAS] for peak in peaks])
    table[:, FWHM] = np.abs(table[:, FWHM])
    return table


def solve_fenced(problem: Problem, start: np.ndarray, found: PeakFit) -> Solution:
    """Within the limits of the search. Only those that hold a parameter back are left to be reported."""
    spectrum, peaks = found.spectrum, peaks_at(problem, start)
    if found.sites:  # The model may number its peaks in another order.
        limits = found.limits[:, found.peaks[:, CENTER].argsort()[peaks[:, CENTER].argsort().argsort()]]
    else:
        limits = spectrum.limits(peaks)
    fences = {name: ends for name, ends in spectrum.constraints.bounds.items() if name not in spectrum.roles}
    for peak, own in zip(problem.curve.model.leaders, limits.transpose(1, 2, 0).tolist(), strict=True):
        fences.update(zip(peak.names.values(), own[:EXTRAS], strict=False))
        fences.update({peak.names[e.name]: e.searched for e in SHAPES[peak.kind].extras if e.searched})
    return solve_within(problem, start, fences)


def solve_within(problem: Problem, start: np.ndarray, fences: Mapping[str, tuple[float, float]]) -> Solution:
    lowest, highest = np.array([fences.get(name, UNBOUNDED) for name in problem.curve.free]).T
    # The start is always inside, even where the user's constraints put it far off.
    bounds = np.array([np.minimum(lowest, start), np.maximum(highest, start)])
    bounds = np.minimum(np.maximum(bounds, problem.bounds[0]), problem.bounds[1])
    solution = solve(replace(problem, bounds=bounds), start)
    bounds = np.where(bounds == solution.theta, bounds, problem.bounds)
    return replace(solution, problem=replace(solution.problem, bounds=bounds))
