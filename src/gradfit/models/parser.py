"""Formula text to a graph, by recursive descent. Nothing in the text is ever executed."""

import math
import re
from collections.abc import Collection
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

from gradfit.errors import InputError, printable, unknown
from gradfit.models import functions
from gradfit.models.graph import Node, constant, parameter, variable

MOST_CHARACTERS = 20_000
MOST_NESTING = 50

_TOKEN = re.compile(
    r"""\s*(?:
      (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+−]?[0-9]+)?(?:[jJ]\b)?)
    | (?:(?:np|numpy|math|special|scipy\.special)\.)?(?P<name>[^\W\d²³][^\W²³]*(?:\[[^][]*\])?)
    | `(?P<quoted>[^`]+)`
    | (?P<symbol>\*\*|[<>=!]=|\S))""",
    re.VERBOSE,
)
_SPELLINGS = {"**": "^", "−": "-", "×": "*", "·": "*", "≤": "<=", "≥": ">=", "and": "&", "or": "|"}
_COMPARISONS = {
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
    "==": "equal",
    "!=": "not_equal",
}


class Token(NamedTuple):
    kind: str
    text: str
    position: int


class Parser:
    """Reads one text from left to right. Each method reads one level of precedence."""

    def __init__(self, text: str, variables: Collection[str]) -> None:
        if len(text) > MOST_CHARACTERS:
            raise InputError(f"The formula has {len(text):,} characters; the limit is {MOST_CHARACTERS:,}.")
        self.text = text
        self.variables = variables
        tokens = [*map(_token, _TOKEN.finditer(text.rstrip())), Token("end", "", len(text.rstrip()))]
        self.label = _label(tokens)
        self.tokens = tokens[len(self.label) + 1 :] if self.label else tokens
        self.index = 0
        self.depth = 0

    @property
    def next(self) -> Token:
        return self.tokens[self.index]

    def take(self, *symbols: str) -> str | None:
        """Step over the next token if it is one of these symbols."""
        token = self.next
        if token.kind != "symbol" or token.text not in symbols:
            return None
        self.index += 1
        return token.text

    def error(self, problem: str, token: Token | None = None) -> InputError:
        position = (token or self.next).position
        first = max(0, position - 50)
        before, after = (
            printable(re.sub(r"\s", " ", part))
            for part in (self.text[first:position], self.text[position : position + 25])
        )
        return InputError(
            f"{problem} At character {position + 1}:\n  {before}{after}\n  {' ' * len(before)}^"
        )

    def finish(self) -> None:
        if self.next.kind == "end":
            return
        if self.next.text == ")":
            raise self.error("This ')' closes nothing.")
        if self.next.kind != "symbol" or self.next.text == "(":
            raise self.error("An operator is missing; write a product as 2*x.")
        raise self.error(f"{self.next.text!r} is not expected here.")

    def expression(self) -> Node:
        node = self._conjunction()
        while self.take("|"):
            node = functions.call("logical_or", node, self._conjunction())
        return node

    def _conjunction(self) -> Node:
        node = self._comparison()
        while self.take("&"):
            node = functions.call("logical_and", node, self._comparison())
        return node

    def _comparison(self) -> Node:
        left, tests = self._sum(), []
        while symbol := self.take(*_COMPARISONS):
            right = self._sum()
            tests.append(functions.call(_COMPARISONS[symbol], left, right))
            left = right
        return reduce(Node.__mul__, tests) if tests else left

    def _sum(self) -> Node:
        node = self.product()
        while symbol := self.take("+", "-"):
            node = node + self.product() if symbol == "+" else node - self.product()
        return node

    def product(self) -> Node:
        node = self._signed()
        while symbol := self.take("*", "/", "%"):
            node = functions.call({"*": "mul", "/": "div", "%": "mod"}[symbol], node, self._signed())
        return node

    def _signed(self) -> Node:
        self.depth += 1
        if self.depth > MOST_NESTING:
            raise self.error(f"The formula is nested more than {MOST_NESTING} levels deep.")
        if sign := self.take("-", "+"):
            node = -self._signed() if sign == "-" else self._signed()
        else:
            node = self._atom()
            if raised := self.take("²", "³"):
                node = node ** (2 if raised == "²" else 3)
            elif self.take("^"):
                node = node ** self._signed()
        self.depth -= 1
        return node

    def _atom(self) -> Node:
        token = self.next
        if self.take("("):
            node = self.expression()
            self._close(token)
            return node
        if token.kind in ("symbol", "end"):
            raise self.error("A number, a name or '(' is expected.")
        self.index += 1
        if token.kind == "number":
            return self.number(token)
        return self.call(token) if self.next.text == "(" else self.name(token)

    def number(self, token: Token) -> Node:
        if token.text[-1] in "jJ":
            raise self.error("Only the single formula of a model can hold complex numbers.", token)
        if math.isinf(float(token.text)):
            raise self.error("This number is too large.", token)
        return constant(float(token.text))

    def _close(self, opening: Token) -> None:
        if self.next.kind == "end":
            raise self.error("This '(' is never closed.", opening)
        if not self.take(")"):
            self.finish()

    def name(self, token: Token) -> Node:
        if token.text in self.variables:
            return variable(token.text)
        if self._is_argument(token):
            return variable("x")
        if token.kind == "quoted":
            raise self.error(str(unknown("variable", token.text, self.variables)), token)
        if "[" in token.text and self.variables:  # Ties and derived values may name a group: vmax[treated].
            raise self.error("A model takes no square brackets. Give each variable a name.", token)
        if token.text in ("pi", "π"):
            return constant(math.pi)
        # The Greek letter and the two ends of a range are everyday names for parameters.
        if token.text in functions.PUBLIC and token.text not in ("gamma", "min", "max", "floor"):
            raise self.error(f"{token.text!r} is a function; write {token.text}(...).", token)
        return parameter(token.text)

    def _is_argument(self, token: Token) -> bool:
        """In y(t) = a*exp(-t/tau), t stands for the data's x, unless the formula has an x as well."""
        is_named = len(self.label) == 4 and self.label[2].text == token.text and "x" in self.variables
        return is_named and all(other.text != "x" for other in self.tokens)

    def function_names(self) -> list[str]:
        return [*functions.PUBLIC, *functions.SHORTHANDS]

    def arguments(self) -> list[Node]:
        opening = self.next
        self.take("(")
        args = [self.expression()]
        while self.take(","):
            args.append(self.expression())
        self._close(opening)
        return args

    def call(self, token: Token) -> Node:
        wanted = functions.arity(token.text)
        if token.text == "convolve":
            raise self.error("Only a model of one formula can convolve. Fit the curves as groups.", token)
        if wanted is None:
            if len(token.text) <= 2:
                raise self.error(
                    f"{token.text!r} is no function; write a product as {token.text}*(...).", token
                )
            raise self.error(str(unknown("function", token.text, self.function_names())), token)
        args = self.arguments()
        if token.text in ("min", "max") and len(args) > 2:
            return reduce(lambda a, b: functions.call(token.text, a, b), args)
        if len(args) != wanted:
            raise self.error(
                f"{token.text} takes {wanted} argument{'s' * (wanted > 1)}, not {len(args)}.", token
            )
        return functions.call(token.text, *args)


def _token(match: re.Match[str]) -> Token:
    kind = match.lastgroup or "symbol"
    text, position = match[kind], match.end() - len(match[0].lstrip())
    if kind != "quoted" and text in _SPELLINGS:
        return Token("symbol", _SPELLINGS[text], position)
    return Token(kind, text.replace("−", "-") if kind == "number" else text, position)


def _label(tokens: list[Token]) -> list[Token]:
    """A left side that computes nothing: "y" or "f(x)", but neither "log(y)" nor a misspelling of that."""
    end = next((k for k, token in enumerate(tokens) if token[:2] == ("symbol", "=")), 0)
    shape = "".join(token.text if token.kind in ("symbol", "number") else "n" for token in tokens[:end])
    if not re.fullmatch(r"n(\([n,]*\))?", shape):
        return []
    name, *arguments = (token.text for token in tokens[:end] if token.kind != "symbol")
    used = {"x", *(token.text for token in tokens[end:])}
    is_function = functions.arity(name) is not None and name != "gamma"  # That is also an everyday name.
    computes = is_function or not (used.issuperset(arguments) or (len(name) == 1 and "y" not in arguments))
    return [] if arguments and computes else tokens[:end]


def parse_formula(text: str, variables: Collection[str] = ("x",)) -> Node:
    """The graph of a plain formula, in which every unknown name is a parameter."""
    parser = Parser(text, variables)
    node = parser.expression()
    parser.finish()
    return node


def names_in(text: str) -> list[str]:
    """The names that a text uses other than as functions: the candidates for its variables."""
    tokens = Parser(text, ()).tokens
    pairs = pairwise(tokens)
    return list(dict.fromkeys(a.text for a, b in pairs if a.kind in ("name", "quoted") and b.text != "("))
