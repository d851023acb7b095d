"""Losses, each as two formulas of the data `y`, the model `f` and one number, `scale`."""

from dataclasses import dataclass
from functools import cache

from gradfit.errors import unknown
from gradfit.models.graph import Node, apply, parameter, substitute, variable
from gradfit.models.parser import parse_formula

# Leaves that the engine fills. No formula can name them.
MEASURED, MODELLED, WEIGHT = variable("<y>"), variable("<f>"), variable("<weight>")
SCALE = parameter("<scale>")


@dataclass(frozen=True, eq=False)
class Loss:
    """`cost` is summed over the points; its slope in the residual `r` is `2*r*importance`."""

    name: str
    cost: str
    importance: str
    # For a robust loss, `scale` in standard deviations of the noise. These values keep 95 % of the
    # efficiency of least squares where the noise is Gaussian (Holland and Welsch, 1977).
    tuning: float | None = None

    def __reduce__(self) -> tuple[object, ...]:
        # Losses are told apart by identity, which a copy must keep.
        return loss_named, (self.name,)

    @cache  # noqa: B019  (The few losses live as long as the module.)
    def graphs(self, weighted: bool) -> tuple[Node, Node | None, Node | None]:
        """The weighted residual, its weight and the cost. None stands for 1 and for the residual squared."""
        residual = (MEASURED - MODELLED) * WEIGHT if weighted else MEASURED - MODELLED
        if self is SQUARES:
            return residual, WEIGHT if weighted else None, None
        leaves = {"r": residual, "y": MEASURED, "f": MODELLED, "scale": SCALE}
        cost, importance = (
            substitute(parse_formula(text, ()), leaves) for text in (self.cost, self.importance)
        )
        root = apply("sqrt", importance)
        return residual * root, root * WEIGHT if weighted else root, cost


SQUARES = Loss("squares", "r^2", "1")
# The deviance. Below `scale`, a vanishing count, it goes on as a parabola, so that a model which dips
# under zero is led back instead of being undefined.
POISSON = Loss(
    "poisson",
    "2*(where(y > 0, y*log1p((y - max(f, scale))/max(f, scale)), 0) - (y - max(f, scale)))"
    " + (max(f, scale) - f)*(2*y - f - max(f, scale))/scale",
    "1/max(f, scale)",
)
LOSSES = {
    loss.name: loss
    for loss in (
        SQUARES,
        POISSON,
        Loss(
            "huber", "where(abs(r) < scale, r^2, scale*(2*abs(r) - scale))", "scale/max(abs(r), scale)", 1.345
        ),
        Loss("soft_l1", "2*r^2/(1 + sqrt(1 + (r/scale)^2))", "1/sqrt(1 + (r/scale)^2)", 1.287),
        Loss("cauchy", "scale^2*log1p((r/scale)^2)", "1/(1 + (r/scale)^2)", 2.385),
    )
}


def loss_named(name: str) -> Loss:
    if name not in LOSSES:
        raise unknown("loss", name, LOSSES)
    return LOSSES[name]
