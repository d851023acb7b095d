"""Tests of a drop in the cost, and the one that replicates allow: lack of fit."""

from typing import NamedTuple

import numpy as np

from gradfit.inference.fit import Fit
from gradfit.models.functions import compute
from gradfit.models.losses import MEASURED, MODELLED, SCALE, WEIGHT
from gradfit.problem.likelihoods.binomial import trials_of
from gradfit.report.rounding import significant

FEWEST_TRIALS = 5  # At the typical x. With fewer, the deviance is far from χ².


class Significance(NamedTuple):
    """An F test where the size of the noise is estimated, and a likelihood ratio where it is known."""

    f: float | None
    chi2: float | None
    dof: tuple[int, ...]
    p_value: float

    @classmethod
    def of(cls, drop: float, extra: int, variance: float | None = None, dof: int = 0) -> "Significance":
        from scipy.special import chdtrc, fdtrc

        if variance is None:
            return cls(None, max(drop, 0.0), (extra,), float(chdtrc(extra, max(drop, 0.0))))
        with np.errstate(all="ignore"):
            f = float(np.divide(drop / extra, variance)) if drop > 0 else 0.0
        return cls(f, None, (extra, dof), float(fdtrc(extra, dof, f)))

    def __str__(self) -> str:
        name, value = ("chi²", self.chi2) if self.f is None else ("F", self.f)
        dof = f"{' and '.join(f'{n:,}' for n in self.dof)} degree{'s' * (self.dof != (1,))} of freedom"
        p = f"= {significant(self.p_value, 2)}" if self.p_value else "< 1e-300"
        return f"{name} = {significant(value or 0.0, 3)} on {dof}, p {p}"


def lack_of_fit(fit: Fit) -> Significance | None:
    """The curve against the means of the points at each x, which no curve could improve on."""
    problem, points = fit.solution.problem, fit.train
    loss, is_sample = problem.loss, len(points) < fit.n_train
    if is_sample or loss.is_robust or not problem.has_plain_noise:
        return None
    if not (loss.takes_trials or (np.diff(np.sort(points.x[0])) == 0).any()):
        return None
    points = points.in_order()
    fitted = problem.on(points).predict(fit.solution.theta)
    points, fitted = points.take(is_open := ~loss.is_settled(fitted)), fitted[is_open]
    if not len(points):
        return None
    is_first = np.append(True, np.diff(points.x).any(axis=0) | (np.diff(fitted) != 0))
    places, masses = is_first.cumsum() - 1, np.ones(len(points)) * loss.stated_weights(points) ** 2
    within = len(points) - int(is_first.sum())
    means = (np.bincount(places, masses * points.y) / np.bincount(places, masses))[places]
    residual, _, cost = loss.graphs(points.weights is not None)
    leaves = {MEASURED.value: points.y, WEIGHT.value: points.weights, SCALE.value: problem.scale}
    total, pure = (
        float(compute(cost or residual**2, leaves | {MODELLED.value: f}).sum()) for f in (fitted, means)
    )
    if (between := fit.uncertainty.dof - within - int((~is_open).sum())) < 1 or not np.isfinite(total):
        return None
    if loss.takes_trials:
        trials = np.bincount(places, trials_of(points.weights))
        return Significance.of(total - pure, between) if np.median(trials) >= FEWEST_TRIALS else None
    is_repeated = (np.diff(points.y)[~is_first[1:]] != 0).any()  # Copies of a row show no noise.
    return Significance.of(total - pure, between, pure / within, within) if is_repeated else None
