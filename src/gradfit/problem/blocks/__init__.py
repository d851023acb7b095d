"""The blocks of residuals that a fit's constraints ask for."""

from gradfit.models.constraints import Constraints
from gradfit.problem.blocks.block import ResidualBlock
from gradfit.problem.blocks.priors import Priors

__all__ = ["ResidualBlock", "blocks_for"]


def blocks_for(constraints: Constraints) -> tuple[ResidualBlock, ...]:
    return (Priors(constraints.priors),) if constraints.priors else ()
