"""Decays on timestamps or years, whose amplitude at x = 0 is beyond the range of floating-point numbers."""

import re
from dataclasses import replace

from gradfit.data.points import Points
from gradfit.models.graph import Node, factors, walk
from gradfit.models.language import parse_model
from gradfit.models.model import Component, Model, build_model
from gradfit.models.named import NAMED
from gradfit.models.system import Ode
from gradfit.search.starts import PERIODIC

FAR = 10  # In spans of the data. From here, a decay that falls by e^30 across them is e^300 at x = 0.


def is_far(points: Points) -> bool:
    low, high = points.extent
    return len(points.x) == 1 and abs(low) > FAR * (high - low) > 0


def may_overflow(model: Model, points: Points) -> bool:
    """Whether x is far from 0, and the model may have an exponential that counts from there."""
    if isinstance(model, Ode) and model.start:  # It counts from its initial time.
        return False
    return is_far(points) and (
        not model.components or any(_counts_from_zero(c.node) for c in model.components)
    )


def _counts_from_zero(root: Node) -> bool:
    powers = (node.args[-1] for node in walk(root) if node.op in ("exp", "pow") and node.args[-1].varies)
    return any(
        (1, "variable") in ((power, factor.op) for power, factor in factors(exponent)) for exponent in powers
    )


def _is_shiftable(node: Node) -> bool:
    """Whether x occurs only in exponents and angles, where amplitudes and phases take up a shift."""
    if not node.varies or node.op in ("exp", *PERIODIC) or (node.op == "pow" and not node.args[0].varies):
        return True
    return bool(node.args) and all(map(_is_shiftable, node.args))


def counted_from(x: str, origin: float) -> str:
    return f"Decays are counted from {x} = {origin!r}, since their amplitudes at 0 would overflow."


def measured_from(model: Model, origin: float) -> Model | None:
    """The same model with its decays counted from `origin`. None where its text cannot say that."""
    x = model.variables[0]
    decays = [c for c in model.components if _counts_from_zero(c.node)]
    if not model.terms or not decays or not all(_is_shiftable(c.node) for c in decays):
        return None
    written = x if x.isidentifier() else f"`{x}`"
    shifted = f"({written} {'-' if origin > 0 else '+'} {abs(origin)!r})"

    def formula(component: Component) -> str:
        words = {**component.names, x: shifted, written: shifted, f"`{x}`": shifted}
        if component.kind in NAMED:
            words["x"] = shifted
        text = NAMED[component.kind].formula if component.kind in NAMED else component.source
        return re.sub(r"`[^`]*`|[\w.]+", lambda word: words.get(word[0], word[0]), text)

    components, texts = iter(model.components), list[str]()
    for term in model.terms:
        own = [next(components) for _ in range(1 if term.kind in ("poly", "spline") else term.number or 1)]
        texts += map(formula, own) if own[0] in decays else [term.text]
    moved = build_model(parse_model(" + ".join(texts), model.variables), model.variables)
    if moved.parameters != model.parameters or len(moved.components) != len(model.components):
        return None
    pairs = zip(moved.components, model.components, strict=True)
    return replace(
        moved, components=tuple(replace(new, derived=old.derived, number=old.number) for new, old in pairs)
    )
