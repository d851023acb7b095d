"""The methods. Each is a direction, the gradient over a batch of some size, and a rule for the step."""

import math
from typing import Any, NamedTuple

from gradfit.engine.jit import inline

HEAVY_BALL, NESTEROV, ADAM = range(3)
ADAM_MEMORY, ADAM_EPSILON = 0.999, 1e-8  # β₂ and ε of Kingma and Ba (2015).


class Method(NamedTuple):
    batch_size: int | None  # None is all the points.
    resizable: bool = False
    rule: int = HEAVY_BALL
    momentum: float = 0.0
    automatic_momentum: float = 0.0


METHODS = {
    "gd": Method(None),
    "sgd": Method(1),
    "minibatch": Method(32, resizable=True, automatic_momentum=0.9),
    "adam": Method(32, resizable=True, rule=ADAM, momentum=0.9, automatic_momentum=0.9),
}


@inline
def apply_rule(
    rule: int,
    p: int,
    gradient: Any,
    velocity: Any,
    square: Any,
    momentum: float,
    epsilon: float,
    steps: float,
) -> None:
    """Replace the gradient by what the rate multiplies. `steps` counts this one."""
    if rule == ADAM:
        first, second = 1 / (1 - momentum**steps), 1 / (1 - ADAM_MEMORY**steps)
        for k in range(p):
            velocity[k] = momentum * velocity[k] + (1 - momentum) * gradient[k]
            square[k] = ADAM_MEMORY * square[k] + (1 - ADAM_MEMORY) * gradient[k] * gradient[k]
            gradient[k] = first * velocity[k] / (math.sqrt(second * square[k]) + epsilon)
    elif momentum:
        for k in range(p):
            velocity[k] = momentum * velocity[k] + gradient[k]
            gradient[k] = gradient[k] + momentum * velocity[k] if rule == NESTEROV else velocity[k]
