"""Learning from data that comes in pieces: one epoch on each, with nothing of the points kept."""

import math
from dataclasses import dataclass, replace

import numpy as np

from gradfit.problem.problem import Problem
from gradfit.solvers.descent import loop
from gradfit.solvers.descent.automatic import AMPLE, set_step, stable_rate
from gradfit.solvers.descent.run import Run
from gradfit.solvers.descent.settings import Descent
from gradfit.solvers.descent.survey import Scaling, Survey, level_of
from gradfit.solvers.descent.textbook import divergence, has_diverged, set_rates
from gradfit.solvers.local import FAILURES
from gradfit.solvers.marquardt import UNDEFINED

FEW_POINTS = 100  # The loss of a smaller piece may rise by chance, and is not held against the step.
LOOSE_CEILING = 1e6  # Unless it rises so many times.
_MOMENTS = [loop.VELOCITY, loop.SQUARE]


@dataclass(eq=False)
class Stream:
    """Where a descent stands between two pieces. Its size does not depend on the data's."""

    theta: np.ndarray
    seen: int = 0
    epochs: int = 0
    steps: float = 0.0
    moments: np.ndarray | float = 0.0
    factor: np.ndarray | None = None  # That of a survey, for all the points seen.

    def remember(self, survey: Survey) -> np.ndarray:
        """Count a survey's points among those that the scales and the rate are taken from."""
        stacked = survey.factor if self.factor is None else np.vstack([self.factor, survey.factor])
        self.factor = np.asarray(np.linalg.qr(stacked, mode="r"))[: self.theta.size]
        self.seen += len(survey.problem.points)
        return self.factor

    def learn(self, problem: Problem, descent: Descent, seed: int) -> str | None:
        """One epoch on the problem's points. Returns what went wrong, if anything did."""
        run = Run(problem, self.theta, replace(descent, target=None), seed + self.epochs)
        if not math.isfinite(run.survey.cost):
            return FAILURES[UNDEFINED]
        run.epochs, run.state[loop.STEPS], run.vectors[_MOMENTS] = self.epochs, self.steps, self.moments
        if descent.rate is None:
            self._choose_step(run)
        else:
            set_rates(run)
        run.advance(1)
        start, self.theta, self.epochs = self.theta, run.theta, self.epochs + 1
        self.steps, self.moments = float(run.state[loop.STEPS]), run.vectors[_MOMENTS]
        if descent.rate is None or (len(problem.points) < FEW_POINTS and run.status != loop.DIVERGED):
            return None
        run.look()
        return divergence(run, start) if has_diverged(run) else None

    def _choose_step(self, run: Run) -> None:
        """The rate falls as one over the points seen, so that new points do not wipe out the old."""
        problem = run.problem
        factor = self.remember(run.survey)
        scaling = Scaling.of(factor, self.seen, level_of(problem, self.theta))
        ample = AMPLE * run.batch / scaling.flattest / self.seen
        set_step(run, scaling, min(stable_rate(run, scaling), ample))
        if len(problem.points) < FEW_POINTS:
            run.state[loop.CEILING] = LOOSE_CEILING * (run.survey.cost + run.survey.power)
