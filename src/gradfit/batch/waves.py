"""Starts for oscillations. Another curve's frequency is of no use, but each curve's periodogram is."""

import numpy as np

from gradfit.batch.judge import has_failed
from gradfit.data.stack import own
from gradfit.search.features import strongest_cycles
from gradfit.search.symmetries import Wave, symmetries
from gradfit.solvers.stack import StackedSolution

CYCLES = 3  # The periodogram's highest peaks that are tried. A damped wave's own is not always the first.


def tuned_starts(solved: StackedSolution, others: np.ndarray) -> list[np.ndarray]:
    """Tables of starts, each with one wave tuned to a cycle that the fit has left in its residuals.

    The other parameters are the fit's own or, where that is not sound, the median of the `others`.
    """
    problem, curve, tables = solved.problem, solved.problem.curve, []
    waves = [wave for wave in symmetries(curve.layout).waves if problem.moving[wave.rates].any()]
    if not waves:
        return []
    sound = (solved.cost < problem.significant_rss) & ~has_failed(solved)
    starts = np.where(sound[:, None], solved.theta, np.quantile(others, 0.5, axis=0, method="lower"))
    cycles, (low, high) = _strongest_cycles(solved), problem.points.extent

    def turns(theta: np.ndarray, wave: Wave) -> np.ndarray:
        return abs(wave.angle_at(curve, theta, high) - wave.angle_at(curve, theta, low)) / (2 * np.pi)

    if len(waves) == 1:  # The fit may have found the right cycle, and gone astray in the rest.
        cycles = np.column_stack([cycles, turns(solved.theta, waves[0])])
    for wave in waves:
        rate, doubled = next(k for k in wave.rates if problem.moving[k]), starts.copy()
        doubled[:, rate] *= 2
        power = np.log2(turns(doubled, wave) / turns(starts, wave))  # 1 for a frequency, -1 for a period.
        for wanted in cycles.T:
            tables.append(tuned := starts.copy())
            tuned[:, rate] *= (wanted / turns(starts, wave)) ** (1 / power)
            if wave.phase is not None:  # With the amplitude's sign free, one of two is within 45°.
                tables.append(tuned.copy())
                tables[-1][:, wave.phase] += wave.turn(curve, tuned, high) / 4
    return tables


def _strongest_cycles(solved: StackedSolution) -> np.ndarray:
    points, cycles = solved.problem.points, np.empty((len(solved), CYCLES))
    residuals = np.nan_to_num(points.weigh(solved.problem.residuals(solved.theta)), posinf=0, neginf=0)
    for k, row in enumerate(residuals):
        count = own(points.counts, k)
        cycles[k] = np.resize(strongest_cycles(own(points.x, k)[0, :count], row[:count], CYCLES)[0], CYCLES)
    return cycles
