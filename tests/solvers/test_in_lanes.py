"""The solver in SIMD lanes takes the steps that it takes for one fit, whatever is in the other lanes."""

from dataclasses import replace

import numpy as np
import pytest

from gradfit.batch.job import Job
from gradfit.models.constraints import Constraints
from gradfit.problem.spec import FitSpec
from gradfit.solvers import marquardt as lm
from gradfit.solvers.local import WELL_CONDITIONED
from gradfit.solvers.minimise import minimise_each

COUNT = 70  # More than four rounds of the lanes, and no whole number of them.
SETTINGS = [lm.Settings(1e-12, 200), lm.Settings(1e-12, 200, project=1), lm.Settings(1e-12, 4)]


def stack(model, loss, bounds, weighted):
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(0, 10, (COUNT, 37)))
    y = 5 + 40 * np.exp(-((x - 5) ** 2)) + rng.uniform(-2, 2, x.shape)
    y[::3, 20:29] = np.nan
    spec = FitSpec.checked(model, Constraints.checked(bounds=bounds), loss)
    curves, problem, _ = Job(spec, {}).prepare({"x": x}, y, rng.uniform(1, 2, x.shape) if weighted else None)
    problem = problem.on(curves.stack(slice(0, COUNT)))
    starts = [40, 5, 1.7, 5] * rng.uniform(0.7, 1.3, (COUNT, 4))
    starts[5, 1] = np.nan
    return replace(problem, scale=problem.scale + 3.0 * problem.loss.is_robust), starts


@pytest.mark.parametrize("settings", SETTINGS, ids=["plain", "projected", "cut short"])
@pytest.mark.parametrize(
    ("model", "loss", "bounds", "weighted"),
    [
        ("a*exp(-((x - m)/s)^2) + c", "squares", None, False),
        ("a*exp(-((x - m)/s)^2) + c", "huber", {"a": (0, 38), "c": (5, None)}, True),
        ("gaussian + constant", "poisson", None, False),
    ],
)
def test_lanes_agree_with_single_fits_and_ignore_their_neighbours(model, loss, bounds, weighted, settings):
    problem, starts = stack(model, loss, bounds, weighted)
    lanes, order = replace(problem, is_one_of_many=True), np.random.default_rng(1).permutation(COUNT)
    single, together = (minimise_each(own, starts, settings, grams=True) for own in (problem, lanes))
    assert lm.UNDEFINED in single.status and len(set(single.status)) > 1
    np.testing.assert_array_equal(together.status, single.status)
    fitted = single.status != lm.UNDEFINED
    sound = single.inflation < WELL_CONDITIONED  # Beyond that, rounding decides the variances' digits.
    for part, rows in (("cost", fitted), ("theta", fitted), ("variances", sound)):
        np.testing.assert_allclose(getattr(together, part)[rows], getattr(single, part)[rows], rtol=1e-5)
    shuffled = minimise_each(lanes.take(order), starts[order], settings, grams=True)
    np.testing.assert_array_equal(shuffled.table[fitted[order]], together.table[order][fitted[order]])
