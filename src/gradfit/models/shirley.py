"""Shirley's background, which rises in proportion to the area of the peaks that lie before each x."""

from collections.abc import Sequence

from gradfit.models.graph import Node, apply, parameter, substitute, total
from gradfit.models.model import EVERYWHERE, Component, Piece
from gradfit.models.shapes import SHAPES

FACTOR, LEVEL = parameter("shirley_factor"), parameter("shirley_level")
WITH_LEVEL = ("constant", "line", "poly", "spline")
FAR = 1e4  # In widths: where a peak's area begins. Some shapes have no finite integral from further out.


def shirley_under(others: Sequence[Component], x: Node) -> Component:
    """It has a level of its own unless another term has one. The factor has either sign, so x may run
    either way."""
    peaks = [component for component in others if component.kind in SHAPES]

    def rise(peak: Component) -> Piece:
        own = {role: parameter(name) for role, name in peak.names.items()}
        ends = x, own["center"] - FAR * apply("abs", own["fwhm"])
        here, before = (substitute(SHAPES[peak.kind].running_area, own | {"x": end}) for end in ends)
        return Piece(FACTOR * (here - before), EVERYWHERE)

    levels = [] if any(other.kind in WITH_LEVEL or not other.node.varies for other in others) else [LEVEL]
    return Component(
        "shirley",
        (*map(Piece, levels), *map(rise, peaks)),
        {own.value: own.value for own in (*levels, FACTOR)},
        {"shirley_step": FACTOR * total(peak.derived["area"] for peak in peaks)},
    )
