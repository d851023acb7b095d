"""The text of a system, read into equations. `system.py` gives their names a meaning."""

import re
from functools import lru_cache
from typing import NamedTuple

from gradfit.errors import InputError, printable
from gradfit.models.graph import Node, parameter
from gradfit.models.language import KEYWORDS
from gradfit.models.parser import Parser, Token

PRIMES = {"'": 1, "′": 1, "’": 1, "″": 2}
_SYSTEM = re.compile(rf";\s*[^\s;]|[\w`][{''.join(PRIMES)}]|=.*\n\s*[\w/]+(\([^()]*\))?\s*=(?!=)")
TIMES = "x", "t", "time"
_OF_TIME = {f"({time})" for time in TIMES}
_QUOTED = re.compile(r"`[^`]*`")
_SIDES = "An equation begins with A =, A' = or A(0) =."


class Equation(NamedTuple):
    name: str
    order: int  # The number of primes.
    time: float | None  # That of an initial value.
    right: Node  # Every name is a parameter here, with its primes. A(0) keeps its brackets.
    source: str

    @property
    def left(self) -> str:
        return _key(self.name, self.order, self.time)

    def error(self, problem: str) -> InputError:
        return InputError(f"In the equation {printable(self.source)}: {problem}")


def _key(name: str, order: int, time: float | None = None) -> str:
    return name + "'" * order + ("" if time is None else f"({time:.15g})")


@lru_cache(maxsize=256)
def is_system(text: str) -> bool:
    return bool(_SYSTEM.search(_QUOTED.sub("n", text) if "`" in text else text))


class _SystemParser(Parser):
    def __init__(self, text: str) -> None:
        super().__init__(text, ())
        if self.label:  # Here, a left side has a meaning.
            self.tokens = [*self.label, Token("symbol", "=", self.next.position), *self.tokens]
        self.quoted: set[str] = set()
        self.of_time: dict[str, None] = {}  # The names that are written as T(t).
        self.states = {a.text for a, b in zip(self.tokens, self.tokens[1:], strict=False) if b.text in PRIMES}

    def equations(self) -> list[Equation]:
        found = []
        while self.next.kind != "end":
            if self.take(";"):
                continue
            begin, left = self.next.position, self._left()
            right = self.expression()
            source = self.text[begin : self.next.position]
            if self.next.text != ";" and "\n" not in source[len(source.rstrip()) :]:
                self.finish()
            found.append(Equation(*left, right, " ".join(source.split())))
        return found

    def _left(self) -> tuple[str, int, float | None]:
        first = self.next
        if first.kind not in ("name", "quoted"):
            raise self.error(_SIDES)
        self.index += 1
        name, order = first.text, self._primes()
        if not order and re.fullmatch(r"d.+", name) and self.take("/"):  # dA/dt
            if not re.fullmatch(r"d.+", self.next.text):
                raise self.error(_SIDES, first)
            name, order, self.index = name[1:], 1, self.index + 1
            self.states.add(name)
        time = self._time()
        if not self.take("="):
            raise self.error(_SIDES, first)
        return name, order, time

    def _primes(self) -> int:
        order = 0
        while prime := self.take(*PRIMES):
            order += PRIMES[prime]
        return order

    def _time(self) -> float | None:
        """What stands in brackets after a name. A(x) and A(t) are other ways to write A."""
        if not self.take("("):
            return None
        first, time = self.next, self.expression()
        if not self.take(")") or not (time.op == "constant" or time.value in TIMES):
            raise self.error("An initial time must be a number, and a delay is not possible.", first)
        return time.value if time.op == "constant" else None

    def _atom(self) -> Node:
        token = self.next
        if token.kind not in ("name", "quoted"):
            return super()._atom()
        if token.text not in self.states:
            after = "".join(t.text for t in self.tokens[self.index + 1 : self.index + 4])
            if after not in _OF_TIME or token.text in self.function_names():
                return super()._atom()
            self.of_time[token.text], self.index = None, self.index + 4
            return self.name(token)
        self.index += 1
        return parameter(_key(token.text, self._primes(), self._time()))

    def name(self, token: Token) -> Node:
        if token.kind == "quoted":
            self.quoted.add(token.text)
        elif "[" in token.text:
            raise self.error("A model takes no square brackets. Give each variable a name.", token)
        return parameter(token.text) if token.kind == "quoted" else super().name(token)


class Equations(NamedTuple):
    by_left: dict[str, Equation]
    reserved: frozenset[str]  # The words that cannot be parameters.
    inputs: tuple[str, ...]  # The functions of time that no equation gives.


@lru_cache(maxsize=256)
def read_equations(text: str) -> Equations:
    parser, found = _SystemParser(text), dict[str, Equation]()
    for equation in parser.equations():
        for other in found.values():
            both_define = other.name == equation.name and other.time is equation.time is None
            if both_define or other.left == equation.left:
                name = equation.name if both_define else equation.left
                raise equation.error(f"{name} already has the equation {printable(other.source)}. Keep one.")
        found[equation.left] = equation
    inputs = tuple(name for name in parser.of_time if name not in found)
    return Equations(found, frozenset(parser.quoted | KEYWORDS - {"constant"}), inputs)
