"""A loss as the engine takes it: two formulas."""

from dataclasses import dataclass
from functools import cache
from typing import ClassVar

from gradfit.models.graph import ONE, Node, apply, parameter, substitute, variable
from gradfit.models.parser import parse_formula

# Leaves that the engine fills. No formula can name them.
MEASURED, MODELLED, WEIGHT = variable("<y>"), variable("<f>"), variable("<weight>")
SCALE = parameter("<scale>")


@dataclass(frozen=True)
class Loss:
    """Formulas of the data `y`, the model `f`, the weight `w`, the weighted residual `r` and `scale`."""

    name: str
    cost: str  # Summed over the points.
    irls_weight: str  # The cost's derivative by `r` is 2*r*irls_weight.

    is_quadratic: ClassVar[bool] = False  # The cost is the rss, so one step solves a linear model.

    @cache  # noqa: B019  (There are only a few losses.)
    def graphs(self, weighted: bool) -> tuple[Node, Node | None, Node | None]:
        """The weighted residual, its weight and the cost. None stands for 1 and for the residual squared."""
        residual = (MEASURED - MODELLED) * WEIGHT if weighted else MEASURED - MODELLED
        if self.is_quadratic:
            return residual, WEIGHT if weighted else None, None
        leaves = {
            "r": residual,
            "y": MEASURED,
            "f": MODELLED,
            "w": WEIGHT if weighted else ONE,
            "scale": SCALE,
        }
        cost, weight = (substitute(parse_formula(text, ()), leaves) for text in (self.cost, self.irls_weight))
        root = apply("sqrt", weight)
        return residual * root, root * WEIGHT if weighted else root, cost
