"""What stands before the "=" of a model: a name for y, or a formula of y that is fitted in its place."""

from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from gradfit.errors import InputError
from gradfit.models.parser import Parser, names_in


class Sides(NamedTuple):
    right: str  # The model. A left side that only names y stays in front of it, and the parser skips it.
    names: tuple[str, ...]  # Those that may be variables.
    response: str = ""  # What the left side calls y, which may be the header of a column.
    formula: str = ""  # The left side, where it is more than that name.


@lru_cache(maxsize=256)
def sides_of(text: str) -> Sides:
    parser = Parser(text, ())
    depths = accumulate((token.text == "(") - (token.text == ")") for token in parser.tokens)
    outermost = (token for token, depth in zip(parser.tokens, depths, strict=True) if not depth)
    equals = next((token for token in outermost if token[:2] == ("symbol", "=")), None)
    if not (equals or parser.label):
        return Sides(text, tuple(names_in(text)))
    if parser.label:
        left, right, name = "", text, parser.label[0].text
        # In f(x) = a*sin(f*x), the left side names a function, and the parameter is another f.
        own = [name] if len(parser.label) == 1 or name == "y" else []
    else:
        assert equals
        left, right = text[: equals.position].strip(), text[equals.position + 1 :].strip()
        own = [name for name in names_in(left) if name not in ("pi", "π")]
    others = names_in(right)
    candidates = ["y"] if "y" in own else [n for n in own if n != "x" and n not in others] or own
    if any(name in others for name in candidates):
        raise InputError(
            f"{candidates[0]} is on both sides of the formula, and implicit formulas cannot be fitted. Solve "
            "it for one of the measured quantities or, if a parameter is meant, rename that."
        )
    if not parser.label and len(candidates) != 1:
        raise InputError(f"The left side {left!r} must be a formula of y, as in log(y) = a*x + b.")
    response = candidates[0] if candidates else parser.label[0].text
    return Sides(right, (*others, *(n for n in own if n != response and n not in others)), response, left)


def with_left_side(formula: str, right: str) -> str:
    return f"{formula} = {right}" if formula else right
