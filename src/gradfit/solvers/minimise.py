"""Driving Levenberg-Marquardt: in one compiled loop for small problems, from Python for the rest."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from gradfit.engine.blocks import workspace
from gradfit.engine.evaluate import CHUNK
from gradfit.engine.program import Program
from gradfit.problem.differences import ROUGH_TOLERANCE
from gradfit.problem.problem import ALL_POINTS, Problem
from gradfit.solvers import marquardt as lm
from gradfit.solvers import state as at
from gradfit.solvers.marquardt import Settings
from gradfit.solvers.rows import signal, solve_rows
from gradfit.threads import spans, stop_if_abandoned

# A call into compiled code must end soon, for Ctrl-C is seen only between calls. In multiplications:
WORK_PER_CALL = 2e9
_NO_TRACE, NO_BLOCKS = np.empty((0, 1)), np.empty((1, 0, 1))
SMALL_POINTS, SMALL_MODEL = 1024, 16  # Up to these, a fit's work need not be estimated.
MOST_IN_LANES = 256  # Points. Longer curves fill the lanes with their own points as well.
MOST_WORK_UNSEEN = 5 * WORK_PER_CALL  # For one fit, which seldom takes all its evaluations.


@dataclass(eq=False)
class Outcomes:
    """The results of one fit or of many, as views of the table that the kernel fills."""

    table: np.ndarray
    p: int

    @property
    def cost(self) -> np.ndarray:
        return self.table[..., at.COST]

    @property
    def status(self) -> np.ndarray:
        return self.table[..., at.STATUS]

    @property
    def inflation(self) -> np.ndarray:
        """By how much the parameters' likeness inflates the worst variance. Near 1e16, no digit is left."""
        return self.table[..., at.INFLATION]

    @property
    def theta(self) -> np.ndarray:
        return self.table[..., at.REPORTED : at.REPORTED + self.p]

    @property
    def variances(self) -> np.ndarray:
        """The diagonal of (JᵀJ)⁻¹; zero for a parameter with no effect or between equal bounds."""
        return self.table[..., at.REPORTED + self.p : at.REPORTED + 2 * self.p]

    @property
    def gram(self) -> np.ndarray:
        return self.table[..., at.REPORTED + 2 * self.p :].reshape(
            *self.table.shape[:-1], self.p + 1, self.p + 1
        )

    @property
    def has_gram(self) -> bool:
        return self.table.shape[-1] == _width(self.p, True)

    def __getitem__(self, rows: int | np.ndarray | slice) -> "Outcomes":
        return Outcomes(self.table[rows], self.p)


def _width(p: int, grams: bool) -> int:
    return at.REPORTED + 2 * p + grams * (p + 1) ** 2


def _work(program: Program, n: int) -> float:
    """A rough bound for one evaluation and one step."""
    return n * (8 * len(program.code) + program.n_free**2 / 4) + program.n_free**3 / 2 + 500


@lru_cache(maxsize=256)
def _as_array(settings: Settings) -> np.ndarray:
    return np.array(settings, float)


def _workspace(program: Program, room: int = 0) -> tuple[np.ndarray, np.ndarray]:
    return workspace(program, room or at.size.py_func(program.n_free) + program.n_values)


def solve_table(
    program: Program,
    data: tuple[np.ndarray, ...],
    starts: np.ndarray,
    bounds: np.ndarray,
    linear: np.ndarray,
    settings: Settings,
    grams: bool = False,
    blocks: np.ndarray = NO_BLOCKS,
    is_one_of_many: bool = False,
) -> Outcomes:
    """Many fits of one program. Every array has a row for each fit, or one row for them all.

    `data` is x (fits, variables, n), y and weights (fits, n), and how many of the n points each fit has.
    Where the call `is_one_of_many`, it pays to compile the loop that has a fit in each SIMD lane.
    """
    tables, p = (*data, starts, bounds, blocks), program.n_free
    rows, width = max(map(len, tables)), _width(p, grams)
    outcomes, (n, kernel, room) = np.empty((rows, width)), (data[1].shape[1], solve_rows, 0)
    if is_one_of_many and n <= MOST_IN_LANES and p <= SMALL_MODEL and not (blocks.size or program.has_tables):
        from gradfit.solvers import in_lanes

        kernel, room = in_lanes.solve_in_lanes, in_lanes.room(program, n)

    def solve(span: tuple[int, int]) -> None:
        stop_if_abandoned()
        part = slice(*span)
        x, *flat, limits, added = (np.ascontiguousarray(t if len(t) == 1 else t[part]) for t in tables)
        kernel.run(
            *(
                program,
                x.reshape(-1, x.shape[2]),
                *[t.ravel() for t in flat],
                limits.reshape(2 * len(limits), p),
                added,
            ),
            *(
                linear,
                _as_array(settings),
                outcomes[part].ravel(),
                width,
                _NO_TRACE,
                *_workspace(program, room),
            ),
        )

    at_once = WORK_PER_CALL / (_work(program, n) * settings.evaluations)
    for span in spans(rows, max(1, int(at_once))):
        solve(span)
    return Outcomes(outcomes, program.n_free)


def _linear_blocks(problem: Problem, starts: np.ndarray) -> np.ndarray:
    """Their rows at a `theta` of 0, for each start."""
    return (
        np.ascontiguousarray(problem.block_rows(np.atleast_2d(np.zeros_like(starts))))
        if problem.blocks
        else NO_BLOCKS
    )


def _stays_compiled(problem: Problem, settings: Settings) -> bool:
    layout, n = problem.curve.layout, problem.points.y.shape[-1]
    if n > CHUNK or not problem.is_compiled:
        return False
    small = n <= SMALL_POINTS and max(len(layout.free), len(layout.pieces)) <= SMALL_MODEL
    return small or _work(problem.program, n) * settings.evaluations < MOST_WORK_UNSEEN


def minimise_each(
    problem: Problem,
    starts: np.ndarray,
    settings: Settings,
    bounds: np.ndarray | None = None,
    linear: np.ndarray | None = None,
    grams: bool = False,
) -> Outcomes:
    """One fit from each start: all of one curve, or each of its own in a stack.

    `bounds` may have a pair of rows for each.
    """
    bounds, (rows, p) = problem.bounds[None] if bounds is None else bounds, starts.shape
    linear = problem.curve.layout.linear if linear is None else linear
    if rows and _stays_compiled(problem, settings):
        return solve_table(
            problem.program,
            problem.tables,
            problem.values(starts),
            bounds,
            linear,
            settings,
            grams,
            _linear_blocks(problem, starts),
            problem.is_one_of_many,
        )
    table = np.empty((rows, _width(p, grams)))
    for k, (start, own) in enumerate(zip(starts, np.broadcast_to(bounds, (rows, 2, p)), strict=True)):
        table[k] = _from_python(problem.row(k), start, own, linear, settings)[0].table[: table.shape[1]]
    return Outcomes(table, p)


def minimise(problem: Problem, start: np.ndarray, settings: Settings) -> tuple[Outcomes, np.ndarray]:
    """One fit, with its gram, and a row of the cost and `theta` for the start and each step."""
    points, linear, p = problem.points, problem.curve.layout.linear, start.size
    if not _stays_compiled(problem, settings):
        return _from_python(problem, start, problem.bounds, linear, settings)
    program, outcome, trace = problem.program, np.empty(_width(p, True)), _new_trace(p, settings)
    data = points.x, points.y, problem.weights, ALL_POINTS, problem.values(start), problem.bounds
    blocks = _linear_blocks(problem, start) if problem.blocks else NO_BLOCKS
    solve_rows.run(
        program,
        *data,
        blocks,
        linear,
        _as_array(settings),
        outcome,
        outcome.size,
        trace,
        *_workspace(program),
    )
    return Outcomes(outcome, p), trace[: int(outcome.item(at.STEPS))].copy()


def _from_python(
    problem: Problem, start: np.ndarray, bounds: np.ndarray, linear: np.ndarray, settings: Settings
) -> tuple[Outcomes, np.ndarray]:
    points = problem.points
    power = float(signal.py_func(points.y, problem.weights, len(points), points.weights is not None))
    power *= (problem.evaluator.accuracy / lm.EPSILON) ** 2
    if problem.evaluator.is_integrated and type(problem) is Problem and problem.cost_is_rss:
        from gradfit.solvers.integrated import Turns

        return drive(Turns(problem), start, bounds, linear, settings, power)
    gram_at = partial(problem.gram, rough=settings.tolerance >= ROUGH_TOLERANCE)
    return iterate(gram_at, start, bounds, linear, settings, power)


def iterate(
    gram_at: Callable[[np.ndarray], np.ndarray],
    start: np.ndarray,
    bounds: np.ndarray,
    linear: np.ndarray,
    settings: Settings,
    power: float = 0.0,
) -> tuple[Outcomes, np.ndarray]:
    """Like `minimise`, for any source of grams. `power` is about the sum of the weighted data's squares."""
    p = start.size

    def turn(state: np.ndarray, trace: np.ndarray) -> int:
        vectors, grams = _parts(state, p)
        grams[at.TRIAL_GRAM] = gram_at(vectors[at.TRIAL].copy())
        return lm.advance.run(state, trace)

    return drive(turn, start, bounds, linear, settings, power)


def _parts(state: np.ndarray, p: int) -> tuple[np.ndarray, np.ndarray]:
    vectors = state[at.VECTORS : at.VECTORS + at.N_VECTORS * p].reshape(at.N_VECTORS, p)
    return vectors, state[at.VECTORS + vectors.size :].reshape(at.N_MATRICES, p + 1, p + 1)


def drive(
    turns: Callable[[np.ndarray, np.ndarray], int],
    start: np.ndarray,
    bounds: np.ndarray,
    linear: np.ndarray,
    settings: Settings,
    power: float = 0.0,
) -> tuple[Outcomes, np.ndarray]:
    """`turns` takes one or more of the solver's turns on its state and trace, and returns the status."""
    p = start.size
    state, trace = np.zeros(at.size.py_func(p)), _new_trace(p, settings)
    vectors, grams = _parts(state, p)
    state[at.SIGNAL], state[at.TOLERANCE : at.VECTORS] = power, _as_array(settings)
    vectors[at.LOWER : at.UPPER + 1], vectors[at.LINEAR] = bounds, linear
    np.minimum(np.maximum(start, bounds[0]), bounds[1], out=vectors[at.TRIAL])
    stop_if_abandoned()
    while turns(state, trace) == lm.RUNNING:
        stop_if_abandoned()
    outcome = state[: at.REPORTED], vectors[at.BEST], vectors[at.VARIANCE], grams[at.BEST_GRAM].ravel()
    return Outcomes(np.concatenate(outcome), p), trace[: int(state[at.STEPS])].copy()


def _new_trace(p: int, settings: Settings) -> np.ndarray:
    return np.empty((int(settings.evaluations), p + 1))


def joined(first: np.ndarray, *later: np.ndarray) -> np.ndarray:
    """The traces of fits that each began where the one before had ended."""
    return np.vstack([first, *(trace[1:] for trace in later)])
