"""From the peaks that were found to a start for the user's own model, with its numbering and ties."""

from itertools import combinations

import numpy as np

from gradfit.models.constraints import Constraints
from gradfit.models.model import Model
from gradfit.models.shapes import SHAPES
from gradfit.problem.problem import Problem
from gradfit.search.peaks.spectrum import PeakFit
from gradfit.search.peaks.steps import BETTER
from gradfit.search.peaks.table import CENTER, EXTRAS
from gradfit.solvers.marquardt import Settings
from gradfit.solvers.minimise import minimise_each

_TRIAL = Settings(tolerance=1e-6, evaluations=40)
FEW, MOST_ORDERS = 8, 40  # Among more peaks than a few, only neighbours are exchanged.


def known_centres(model: Model, constraints: Constraints) -> dict[int, float]:
    """By the peak's place in the model. `constraints` is resolved."""
    middles = {
        name: (low + high) / 2 for name, (low, high) in constraints.bounds.items() if np.isfinite(high - low)
    }
    if len({middles.get(peak.names["center"]) for peak in model.leaders}) == 1 and len(model.leaders) > 1:
        middles = {}  # One range for all says nothing about any.
    values = middles | dict(constraints.start) | dict(constraints.fixed)
    return {
        k: values[peak.names["center"]]
        for k, peak in enumerate(model.leaders)
        if peak.names["center"] in values
    }


def _first_order(peaks: np.ndarray, centres: dict[int, float]) -> list[int]:
    """Each known centre takes the nearest peak, and the rest go from left to right."""
    left, taken = np.argsort(peaks[:, CENTER]).tolist(), {}
    for _, place, peak in sorted(
        (abs(peaks[peak, CENTER] - centre), place, peak) for place, centre in centres.items() for peak in left
    ):
        if place not in taken and peak in left:
            taken[place] = peak
            left.remove(peak)
    return [taken[place] if place in taken else left.pop(0) for place in range(len(peaks))]


def start_from(problem: Problem, constraints: Constraints, fit: PeakFit) -> np.ndarray:
    """`constraints` is resolved against the problem's model."""
    model, curve, spectrum = problem.curve.model, problem.curve, fit.spectrum
    background = {}
    if spectrum.background:
        base = spectrum.base_curve
        values = base.named(fit.base)
        own = {name for peak in model.peaks for name in peak.names.values()}
        names = (name for name in model.parameters if name not in own)
        background = dict(zip(names, map(values.__getitem__, base.model.parameters), strict=True))

    def theta(order: list[int]) -> np.ndarray:
        values = dict(background)
        for peak, found in zip(model.leaders, fit.peaks[order].tolist(), strict=True):
            if peak.kind != spectrum.shape:
                found = [*found[:EXTRAS], *SHAPES[peak.kind].usual_extras().values()]
            values.update(zip(peak.names.values(), found, strict=True))
        return curve.from_user(values).clip(*problem.bounds)

    order = _first_order(fit.peaks, known_centres(model, constraints))
    if peaks_are_alike(model, constraints):
        return theta(order)
    # Which peak plays which part now matters, so try exchanges for as long as they help.
    best, lowest = theta(order), np.inf
    for _ in range(len(order)):
        orders = [order, order[::-1]]
        for i, j in combinations(range(len(order)), 2):
            if len(order) <= FEW or j == i + 1:
                orders.append([order[j if k == i else i if k == j else k] for k in range(len(order))])
        ends = minimise_each(problem, np.array([theta(other) for other in orders[:MOST_ORDERS]]), _TRIAL)
        row = int(np.argmax(BETTER * ends.cost <= ends.cost.min()))
        if not ends.cost[row] < BETTER * lowest:
            break
        best, lowest, order = ends.theta[row], ends.cost[row], orders[row]
        if row == 0:
            break
    return best


def peaks_are_alike(model: Model, constraints: Constraints) -> bool:
    """Whether the peaks could change places without breaking anything that the user asked for."""

    if not (constraints.fixed or constraints.bounds or constraints.ties):
        return len({peak.kind for peak in model.leaders}) <= 1

    def description(names: list[str]) -> tuple[object, ...]:
        leaders = set(constraints.ties.values())
        return tuple(
            (
                constraints.fixed.get(n),
                constraints.bounds.get(n) if n not in constraints.ties and n not in leaders else None,
                constraints.ties.get(n, n if n in leaders else None),
            )
            for n in names
        )

    kinds = {(p.kind, description([*p.names.values(), f"area{p.number}"])) for p in model.leaders}
    return len(kinds) <= 1
