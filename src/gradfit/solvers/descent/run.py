"""One descent from one start: the compiled loop's state, its trace, the callback and the verdict."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gradfit.engine.blocks import workspace
from gradfit.engine.interpreter import BLOCK
from gradfit.errors import InputError
from gradfit.problem.problem import Problem
from gradfit.solvers.descent import loop
from gradfit.solvers.descent.ahead import GROUP
from gradfit.solvers.descent.batches import new_order
from gradfit.solvers.descent.rules import ADAM_EPSILON, HEAVY_BALL, METHODS
from gradfit.solvers.descent.settings import Descent, Step
from gradfit.solvers.descent.survey import ARRIVED, Survey
from gradfit.solvers.local import FAILURES
from gradfit.solvers.marquardt import UNDEFINED
from gradfit.solvers.scales import estimated_scale
from gradfit.solvers.solution import Solution

# Work is counted in instructions on one point, which take a fraction of a nanosecond each.
WORK_PER_CALL, WORK_PER_RUN = 1e8, 2e10
PYTHON_CALL, PYTHON_POINT, LOOP = 2e5, 100, 10  # The work of a call, of a point in it, and of the loop's own.
STEP = 100  # A step takes as long as so many points.
LEAST_EPOCHS, MOST_EPOCHS, EPOCHS_PER_CALL = 1000, 200_000, 4096  # The first two, where none are asked for.
FEWEST_BATCHES = 8  # To an epoch, where the batch's size is chosen.

Progress = Callable[[float], None]


class Run:
    def __init__(
        self,
        problem: Problem,
        start: np.ndarray,
        descent: Descent,
        seed: int,
        progress: Progress | None = None,
    ) -> None:
        if problem.blocks:
            raise InputError(
                "Descent follows the points alone, so it cannot heed priors. Use the solver 'lm'."
            )
        self.problem, self.descent, self.progress = problem, descent, progress
        n, p, method = len(problem.points), start.size, METHODS[descent.method]
        automatic = descent.rate is None
        usual = min(method.batch_size or n, n)
        if automatic and method.resizable:
            usual = min(usual, max(2, n // FEWEST_BATCHES))
        self.batch = min(int(descent.batch_size or usual), n)
        self.steps_per_epoch = -(-n // self.batch)
        self.momentum = method.automatic_momentum if automatic else method.momentum
        self.momentum = self.momentum if descent.momentum is None else float(descent.momentum)

        self.state = state = np.zeros(loop.VECTORS + loop.N_VECTORS * (p + GROUP))
        self.vectors = state[loop.VECTORS :].reshape(loop.N_VECTORS, -1)[:, :p]
        self.vectors[[loop.THETA, loop.KEPT]] = start.clip(*problem.bounds)
        self.vectors[[loop.LOWER, loop.UPPER]], self.vectors[loop.GAIN] = problem.bounds, 1.0
        state[loop.BATCH], state[loop.RULE], state[loop.MOMENTUM] = self.batch, method.rule, self.momentum
        state[loop.EPSILON], state[loop.THROTTLE], state[loop.LEVEL] = ADAM_EPSILON, 1.0, -1
        state[loop.TARGET] = -math.inf if descent.target is None else descent.target
        plain = self.batch == 1 < n and method.rule == HEAVY_BALL and not self.momentum
        linear = problem.curve.layout.is_linear and problem.loss.is_quadratic
        state[loop.AHEAD] = plain and linear and np.isinf(problem.bounds).all()
        if not problem.evaluator.is_compiled:
            state[loop.PAUSE] = loop.EACH_PASS if automatic else loop.EACH_STEP
        self.order = new_order(n if descent.shuffle and self.batch < n else 0, seed)

        self.epochs, self.status, self.stopped = 0, loop.RUNNING, False
        self.rows = [np.append(0.0, self.theta)[None]]
        self._job: tuple | None = None
        self.survey = self.look()

    @property
    def theta(self) -> np.ndarray:
        return self.vectors[loop.KEPT].copy()

    @property
    def limit(self) -> int:
        """The most epochs: those asked for, or what takes a few seconds."""
        if self.descent.epochs:
            return int(self.descent.epochs)
        n, p = len(self.problem.points), self.vectors.shape[1]
        if not self.problem.evaluator.is_compiled:
            steps = 1 if self.descent.rate is None else self.steps_per_epoch
            work = steps * (2 * p + 1) * (PYTHON_CALL + PYTHON_POINT * n)
        else:
            steps = 0 if self.state[loop.AHEAD] else self.steps_per_epoch
            work = (2 * n + STEP * steps) * (len(self.problem.program.code) + LOOP)
        return int(min(max(WORK_PER_RUN / work, LEAST_EPOCHS), MOST_EPOCHS))

    @property
    def on_target(self) -> bool:
        return self.status == loop.ON_TARGET

    @property
    def is_over(self) -> bool:
        return self.status != loop.RUNNING or self.stopped or not math.isfinite(self.survey.cost)

    def look(self) -> Survey:
        """Survey the present point, after a robust loss has taken its scale from it."""
        theta = self.theta
        if self.problem.loss.is_robust and not self.on_target:
            self.problem, self._job = replace(self.problem, scale=estimated_scale(self.problem, theta)), None
            self.vectors[loop.GRADIENT], self.state[loop.POSITION] = 0.0, 0
        self.survey = Survey.at(self.problem, theta)
        if not self.epochs or self.problem.loss.is_robust:
            self.state[loop.COST] = self.rows[-1][-1, 0] = self.survey.cost
        return self.survey

    def advance(self, epochs: int) -> None:
        """Run so many more epochs, unless the run ends first."""
        goal = self.epochs + epochs
        while self.epochs < goal and not self.is_over:
            count = 1 if self.descent.callback else min(goal - self.epochs, EPOCHS_PER_CALL)
            rows = self._epochs(self.descent.factors(self.epochs, count))
            if len(rows):
                self.rows.append(rows)
                self.epochs += len(rows)
                self._call_back(rows[-1])

    def _epochs(self, factors: np.ndarray) -> np.ndarray:
        trace, state = np.empty((factors.size, self.vectors.shape[1] + 1)), self.state
        state[loop.EPOCH] = 0
        while self.status == loop.RUNNING and state[loop.EPOCH] < factors.size:
            data, rest = self._arguments()
            self.status = loop.run_epochs.run(*data, state, self.order, factors, trace, *rest)
            if self.progress:
                self.progress(self.epochs + state[loop.EPOCH])
        return trace[: int(state[loop.EPOCH])]

    def _arguments(self) -> tuple:
        """An untraced function is replaced by its tangent, which is renewed whenever the loop pauses."""
        problem, theta, origin = self.problem, self.vectors[loop.THETA], self.vectors[loop.ORIGIN]
        by_tangent = not problem.evaluator.is_compiled
        if self._job is None or (by_tangent and (theta != origin).any()):
            origin[:] = theta if by_tangent else 0.0
            program, values, x = problem.job(theta.copy())
            budget = max(1, int(WORK_PER_CALL / (len(program.code) + program.n_free + LOOP)))
            memory = np.empty(BLOCK, np.int64), *workspace(program, loop.own_memory(program))
            self._job = (program, values, x, problem.points.y, problem.weights), (budget, *memory)
        return self._job

    def _call_back(self, row: np.ndarray) -> None:
        if self.descent.callback:
            curve = self.problem.curve
            named = curve.named(row[1:])
            params = {name: named[name] for name in curve.model.parameters}
            loss = float(row[0]) / len(self.problem.points)
            answer = self.descent.callback(Step(self.epochs, loss, params))
            self.stopped = isinstance(answer, bool | np.bool_) and bool(answer)

    def solution(self, unfinished: Callable[[], str]) -> Solution:
        """The last point, which must have been surveyed. `unfinished` says why it may be no minimum."""
        survey, failure = self.survey, None
        if not math.isfinite(survey.cost) and not self.epochs:
            failure = FAILURES[UNDEFINED]
        elif self.on_target:
            pass
        elif self.status == loop.DIVERGED or not survey.is_within(ARRIVED):
            failure = "The callback stopped the descent short of a minimum." if self.stopped else unfinished()
        elif survey.idle:
            failure = (
                f"The loss has no slope in {', '.join(survey.idle)}, so descent cannot tell which way to go. "
                "Give other starts, or use the solver 'lm'."
            )
        trace = np.concatenate(self.rows)
        return Solution(self.problem, self.theta, float(trace[-1, 0]), trace, failure, self.descent.method)

    def shortfall(self) -> str:
        """The beginning of a message for a run that used up its epochs."""
        epochs = f"{self.epochs:,} epoch{'s' * (self.epochs != 1)}"
        share = self.survey.excess / self.survey.cost if 0 < self.survey.cost < math.inf else math.inf
        left = f": the loss could still fall by {100 * share:.2g} %" if share < 0.99 else ""
        asked = "the " * bool(self.descent.epochs) + epochs + " asked for" * bool(self.descent.epochs)
        return f"Descent stopped after {asked}, short of a minimum{left}."
