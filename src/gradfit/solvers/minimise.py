"""Driving Levenberg-Marquardt: in one compiled loop for small problems, from Python for the rest."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gradfit.engine.blocks import workspace
from gradfit.engine.evaluate import CHUNK
from gradfit.engine.program import Program
from gradfit.solvers import marquardt as lm
from gradfit.solvers.marquardt import Settings
from gradfit.solvers.problem import Problem
from gradfit.threads import in_order, spans

# A call into compiled code must end soon, for Ctrl-C is seen only between calls. In multiplications:
WORK_PER_CALL = 2e9
_NO_TRACE = np.zeros(1)


@dataclass(eq=False)
class Outcomes:
    """The results of one fit or of many, as views of the table that the kernel fills."""

    table: np.ndarray
    p: int

    @property
    def cost(self) -> np.ndarray:
        return self.table[..., lm.COST]

    @property
    def status(self) -> np.ndarray:
        return self.table[..., lm.STATUS]

    @property
    def inflation(self) -> np.ndarray:
        """By how much the parameters' likeness inflates the worst variance. Near 1e16, no digit is left."""
        return self.table[..., lm.INFLATION]

    @property
    def theta(self) -> np.ndarray:
        return self.table[..., lm.REPORTED : lm.REPORTED + self.p]

    @property
    def variances(self) -> np.ndarray:
        """The diagonal of (JᵀJ)⁻¹; zero for a parameter with no effect or between equal bounds."""
        return self.table[..., lm.REPORTED + self.p : lm.REPORTED + 2 * self.p]

    @property
    def gram(self) -> np.ndarray:
        return self.table[..., lm.REPORTED + 2 * self.p :].reshape(
            *self.table.shape[:-1], self.p + 1, self.p + 1
        )

    def __getitem__(self, rows: int | np.ndarray | slice) -> "Outcomes":
        return Outcomes(self.table[rows], self.p)


def _width(p: int, grams: bool) -> int:
    return lm.REPORTED + 2 * p + grams * (p + 1) ** 2


def _work(program: Program, n: int) -> float:
    """A rough bound for one evaluation and one step."""
    return n * (8 * len(program.code) + program.n_free**2 / 4) + program.n_free**3 / 2 + 500


def _solve_rows(program: Program, *args: np.ndarray) -> None:
    lm.solve_rows.run(
        program, *args, *workspace(program, lm.matrix_place(lm.N_MATRICES, program.n_free) + program.n_values)
    )


def solve_table(
    program: Program,
    data: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    starts: np.ndarray,
    bounds: np.ndarray,
    linear: np.ndarray,
    settings: Settings,
    grams: bool = False,
    workers: int | None = 1,
) -> Outcomes:
    """Many fits of one program. Every array has a row for each fit, or one row for them all.

    `data` is x (fits, variables, n), y and weights (fits, n), and how many of the n points each fit has.
    """
    tables = (*data, starts, bounds)
    rows, options = max(map(len, tables)), np.array(settings, float)
    outcomes = np.empty((rows, _width(program.n_free, grams)))

    def solve(span: tuple[int, int]) -> None:
        part = slice(*span)
        _solve_rows(
            program,
            *(t if len(t) == 1 else t[part] for t in tables),
            linear,
            options,
            outcomes[part],
            _NO_TRACE,
        )

    at_once = WORK_PER_CALL / (_work(program, data[1].shape[1]) * settings.evaluations)
    if workers != 1:
        at_once = min(at_once, max(64, rows / 16))
    list(in_order(solve, spans(rows, max(1, int(at_once))), workers))
    return Outcomes(outcomes, program.n_free)


def _data(problem: Problem) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    points = problem.points
    return points.x[None], points.y[None], problem.weights[None], np.array([points.y.size])


def _stays_compiled(problem: Problem, settings: Settings) -> bool:
    layout, n = problem.curve.layout, problem.points.y.size
    if layout.model.opaque or n > CHUNK or not problem.in_memory:
        return False
    small = n <= 1024 and len(layout.free) <= 16 and len(layout.pieces) <= 16
    return small or _work(problem.program, n) * settings.evaluations < 5 * WORK_PER_CALL


def minimise_each(
    problem: Problem,
    starts: np.ndarray,
    settings: Settings,
    bounds: np.ndarray | None = None,
    linear: np.ndarray | None = None,
) -> Outcomes:
    """One fit from each start. `bounds` may have a pair of rows for each."""
    bounds = problem.bounds[None] if bounds is None else bounds
    linear = problem.curve.layout.linear if linear is None else linear
    if _stays_compiled(problem, settings):
        return solve_table(problem.program, _data(problem), problem.values(starts), bounds, linear, settings)
    each = zip(starts, np.broadcast_to(bounds, (len(starts), *bounds.shape[1:])), strict=True)
    found = [
        iterate(problem.gram, start, own, linear, settings, _signal(problem))[0].table for start, own in each
    ]
    return Outcomes(np.array(found), starts.shape[1])


def minimise(problem: Problem, start: np.ndarray, settings: Settings) -> tuple[Outcomes, np.ndarray]:
    """One fit, with its gram, and a row of the cost and `theta` for the start and each step."""
    linear, p = problem.curve.layout.linear, start.size
    if not _stays_compiled(problem, settings):
        return iterate(problem.gram, start, problem.bounds, linear, settings, _signal(problem))
    outcome, trace = np.empty((1, _width(p, True))), _new_trace(p, settings)
    starts, options = problem.values(start)[None], np.array(settings, float)
    _solve_rows(
        problem.program, *_data(problem), starts, problem.bounds[None], linear, options, outcome, trace
    )
    return Outcomes(outcome[0], p), _rows(trace, outcome[0], p)


def iterate(
    gram_at: Callable[[np.ndarray], np.ndarray],
    start: np.ndarray,
    bounds: np.ndarray,
    linear: np.ndarray,
    settings: Settings,
    signal: float = 0.0,
) -> tuple[Outcomes, np.ndarray]:
    """Like `minimise`, for any source of grams. `signal` is about the sum of the weighted data's squares."""
    p = start.size
    state, trace = np.zeros(lm.matrix_place(lm.N_MATRICES, p)), _new_trace(p, settings)
    vectors = state[lm.VECTORS : lm.vector_place(lm.N_VECTORS, p)].reshape(lm.N_VECTORS, p)
    grams = state[lm.matrix_place(0, p) :].reshape(lm.N_MATRICES, p + 1, p + 1)
    state[lm.SIGNAL], state[lm.TOLERANCE : lm.VECTORS] = signal, settings
    vectors[lm.TRIAL], vectors[[lm.LOWER, lm.UPPER]], vectors[lm.LINEAR] = start.clip(*bounds), bounds, linear
    while state[lm.STATUS] == lm.RUNNING:
        grams[lm.TRIAL_GRAM] = gram_at(vectors[lm.TRIAL].copy())
        lm.advance.run(state, p, trace)
    outcome = np.concatenate(
        [state[: lm.REPORTED], vectors[lm.BEST], vectors[lm.VARIANCE], grams[lm.BEST_GRAM].ravel()]
    )
    return Outcomes(outcome, p), _rows(trace, outcome, p)


def _signal(problem: Problem) -> float:
    points = problem.points
    return float(lm.signal.py_func(points.y, problem.weights, len(points), points.weights is not None))


def _new_trace(p: int, settings: Settings) -> np.ndarray:
    trace = np.empty(1 + int(settings.evaluations) * (p + 1))
    trace[0] = settings.evaluations
    return trace


def _rows(trace: np.ndarray, outcome: np.ndarray, p: int) -> np.ndarray:
    return trace[1 : 1 + int(outcome[lm.STEPS]) * (p + 1)].reshape(-1, p + 1).copy()
