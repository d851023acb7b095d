"""What a model's text asks of the data. It is read off the tokens, since parsing needs the variables."""

from typing import NamedTuple

from gradfit.models.language import SPOT_TERMS
from gradfit.models.parser import Parser

REAL_VALUED = frozenset({"abs", "real", "imag", "angle"})


class Needs(NamedTuple):
    irfs: tuple[str, ...]  # The columns that it convolves with.
    is_complex: bool
    has_spot: bool


def needs_of(text: str) -> Needs:
    tokens, irfs, is_complex, has_spot = Parser(text, ()).tokens, [], False, False
    calls: list[str] = []  # The word before each bracket that is open.
    for before, token, after in zip([tokens[-1], *tokens], tokens, tokens[1:], strict=False):
        is_complex |= token.kind == "number" and token.text[-1] in "jJ" and REAL_VALUED.isdisjoint(calls)
        has_spot |= token.text in SPOT_TERMS and {before.text, after.text} <= {"", "+", "-"}
        if before.text == "," and calls[-1:] == ["convolve"]:
            calls[-1] = ""  # Its third argument is no column.
            irfs += [token.text] if token.kind != "number" and after.text in (",", ")") else []
        if token.text == "(":
            calls.append(before.text)
        elif token.text == ")" and calls:
            calls.pop()
    return Needs(tuple(dict.fromkeys(irfs)), is_complex, has_spot)
