"""The model language: a sum of named terms and formulas, in which counts may be left open."""

import re
from difflib import get_close_matches
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from gradfit.data.irf import Irf
from gradfit.data.points import LABELS, RESPONSE
from gradfit.errors import InputError, unknown
from gradfit.models.graph import IMAGINARY, ONE, ZERO, Node, is_tangled, make, variable, walk
from gradfit.models.named import NAMED
from gradfit.models.parser import Parser, Token
from gradfit.models.shapes import SHAPES

PLURALS = {f"{name}s": name for name in SHAPES} | {n.plural: name for name, n in NAMED.items() if n.plural}
# The least and the most that may stand in a term's brackets.
COUNTS = dict.fromkeys([*PLURALS, "peaks"], (1, 500)) | {"poly": (0, 30), "spline": (4, 200)}
SPOT_TERMS = "spot", "elliptical_spot"
TERMS = list(
    dict.fromkeys(["auto", "peaks", *NAMED, "poly", "spline", "shirley", *SPOT_TERMS, *SHAPES, *COUNTS])
)
# These never name anything else. Other terms are terms only where they stand alone, so that a new term
# does not break the formulas in which its name was a parameter or a column.
KEYWORDS = frozenset(
    """
    auto peaks constant line exponential power_law logistic dose_response michaelis_menten sine damped_sine
    poly spline gaussian lorentzian pseudo_voigt voigt pearson7 skew_normal emg gaussians lorentzians
    pseudo_voigts voigts pearson7s skew_normals emgs exponentials sines
    """.split()  # noqa: SIM905
)
# What people write for a term, where spelling alone would not lead to it.
OTHER_NAMES = {
    "polynomial": "poly",
    "quadratic": "poly(2)",
    "parabola": "poly(2)",
    "cubic": "poly(3)",
    "linear": "line",
    "sigmoid": "logistic",
    "sinusoid": "sine",
    "cosine": "sine",
    "bateman": "rise_and_fall",
}
FAIR_NAMES = ("const", "dose", "rise", "skew", "split")  # They begin a term, but are everyday parameters.
SHORTEST_NEAR_MISS, LIKENESS = 4, 0.78  # Letters, and difflib's ratio: one slip in five letters.


class Doublet(NamedTuple):
    """What gives each peak a weaker partner of its own shape and width."""

    place: str  # The partner's centre, as a formula of the peak's `center`.
    ratio: float  # Of the partner's area to the peak's.
    source: str


class Term(NamedTuple):
    """`kind` is a name in the singular, or "formula". A `number` of None is left for the search to choose."""

    kind: str
    number: int | None = 1
    formula: Node | None = None
    source: str = ""
    doublet: Doublet | None = None  # With one, `number` counts the pairs.

    @property
    def is_open(self) -> bool:
        return self.number is None or self.kind in ("peaks", "auto")

    @property
    def text(self) -> str:
        if self.source:
            return self.source
        name = next((plural for plural, kind in PLURALS.items() if kind == self.kind), self.kind)
        inside = [str(self.number)] if name in COUNTS and self.number is not None else []
        inside += [self.doublet.source] if self.doublet else []
        return f"{name}({', '.join(inside)})" if inside else name

    def counted(self, number: int) -> "Term":
        return Term(self.kind, number)


Terms = tuple[Term, ...]


def text_of(terms: Terms) -> str:
    return " + ".join(term.text for term in terms).replace(" + -", " - ").replace("-  ", "- ")


def _term_meant(word: str) -> str | None:
    """The term that a word misspells, cuts short or is another name for."""
    stem = re.sub(r"_?\d+$|_.*", "", word)  # As in step0 or step_size, which are parameters.
    if (
        len(word) < SHORTEST_NEAR_MISS
        or word in FAIR_NAMES
        or (word != stem in TERMS and stem not in KEYWORDS)
    ):
        return None
    names = {name: name for name in TERMS} | OTHER_NAMES
    misspelt = get_close_matches(word, names, cutoff=LIKENESS)
    shuffled = (name for name in names if word[0] == name[0] and sorted(word) == sorted(name))
    shortened = (name for name in names if name.startswith(word))
    return next((names[name] for name in chain(misspelt, shuffled, shortened)), None)


class _ModelParser(Parser):
    def __init__(
        self, text: str, variables: tuple[str, ...], parameters: tuple[str, ...], irfs: tuple[Irf, ...]
    ) -> None:
        super().__init__(text, variables)
        self.irfs = {irf.name: make("irf", (), irf) for irf in irfs}
        # A term that is the whole model cannot mean a column that has its name.
        columns = set() if text.strip() in TERMS else set(variables)
        self.taken = columns | (set(parameters) - KEYWORDS)

    def terms(self) -> Terms:
        terms, sign = [], "+"
        while True:
            first = self.next
            if sign == "+" and self._at_named_term():
                terms.append(self._named_term())
            else:
                if self._at_lone_term():
                    raise self.error(f"{first.text!r} is a whole term, which can only be added with '+'.")
                node = self.product()
                if is_tangled(node):
                    raise self.error("This term is nested too deeply. Write it more simply.", first)
                source = self.text[first.position : self.next.position].strip()
                terms.append(Term("formula", 1, node if sign == "+" else -node, sign.strip("+") + source))
            sign = self.take("+", "-") or ""
            if not sign:
                break
        if self.next.text in ("<", "<=", ">", ">=", "==", "!=", "&", "|"):
            raise self.error("A comparison needs brackets, as in a*(x > 0).")
        self.finish()
        return tuple(terms)

    def _at_lone_term(self) -> bool:
        word = self.next.text
        is_term = word in TERMS and word not in KEYWORDS and word not in self.taken
        return is_term and self.tokens[self.index + 1].text in ("+", "-", "")

    def _at_named_term(self) -> bool:
        token = self.next
        if token.kind != "name" or token.text in self.taken:
            return False
        following = self.tokens[self.index + 1].text
        if token.text in TERMS:
            return following in ("+", "-", "(", "")
        if following in ("+", "-", ""):
            self._refuse_near_miss(token.text)
        return False

    def _refuse_near_miss(self, word: str) -> None:
        """A word that was meant as a term would otherwise pass for a constant parameter."""
        if meant := _term_meant(word.lower()):
            raise self.error(
                f"Unknown model {word!r}. Did you mean {meant!r}? "
                "If it is a constant of your own, give it another name."
            )

    def _named_term(self) -> Term:
        token = self.next
        name = token.text
        self.index += 1
        if name not in COUNTS:
            if self.next.text == "(":
                plural = f"; for several, write {name}s(2)" if f"{name}s" in COUNTS else ""
                raise self.error(f"{name} takes no brackets{plural}.")
            return Term(name, 1, source=name)
        kind, count, doublet = PLURALS.get(name, name), None, None
        if self.take("("):
            may_pair = kind in SHAPES or kind == "peaks"
            count = None if may_pair and self.next.kind == "name" else self._count(name)
            doublet = self._doublet() if may_pair and (count is None or self.take(",")) else None
            if not self.take(")"):
                raise self.error("A ')' is expected.")
        return Term(kind, count, doublet=doublet)

    def _count(self, name: str) -> int:
        (least, most), digits = COUNTS[name], self.next.text
        if not (self.next.kind == "number" and digits.isdigit() and least <= float(digits) <= most):
            raise self.error(f"{name}(...) takes a whole number from {least} to {most}.")
        self.index += 1
        return int(float(digits))

    def _doublet(self) -> Doublet:
        first, texts, nodes = self.next, dict[str, str](), dict[str, Node]()
        while (
            self.next.kind == "name"
            and self.tokens[self.index + 1].text == "="
            and self.next.text not in texts
        ):
            key, self.index = self.next.text, self.index + 2
            begin, nodes[key] = self.next.position, self.expression()
            texts[key] = self.text[begin : self.next.position].strip()
            self.take(",")
        if texts.keys() not in ({"splitting", "ratio"}, {"partner", "ratio"}):
            raise self.error(
                "Peaks take a count, and doublets also splitting=3.67, ratio=0.75 or "
                "partner=1.0025*center, ratio=0.5.",
                first,
            )
        if any(node.varies or node.parameters - {"center"} for node in nodes.values()):
            raise self.error(
                "A doublet is made of numbers and 'center'. To fit its splitting, use ties.", first
            )
        if nodes["ratio"].op != "constant" or not 0 < nodes["ratio"].value <= 1:
            raise self.error("The ratio is the weaker line's area over the stronger's, from 0 to 1.", first)
        place = texts.get("partner") or f"center + ({texts['splitting']})"
        return Doublet(place, nodes["ratio"].value, ", ".join(f"{key}={text}" for key, text in texts.items()))

    def number(self, token: Token) -> Node:
        return super().number(token._replace(text=token.text.rstrip("jJ"))) * (
            IMAGINARY if token.text[-1] in "jJ" else ONE
        )

    def name(self, token: Token) -> Node:
        if token.text in self.irfs:
            return self.irfs[token.text]
        is_background = token.text == "shirley" and any(t.text in SHAPES | PLURALS for t in self.tokens)
        if (token.text in KEYWORDS or is_background) and token.text not in ("constant", *self.taken):
            raise self.error(f"{token.text!r} is a whole term, which can only be added with '+'.", token)
        return super().name(token)

    def function_names(self) -> list[str]:
        return [*super().function_names(), *COUNTS, "convolve"]

    def call(self, token: Token) -> Node:
        if token.text in TERMS:
            raise self.error(f"{token.text!r} is a whole term. Inside a formula, write it out.", token)
        if token.text != "convolve":
            return super().call(token)
        self.take("(")
        inner, x = self.expression(), next(iter(self.variables))
        if not self.take(","):
            raise self.error("Write convolve(expression, response), or with a shift after the response.")
        if self.next.text == "gaussian" and self.tokens[self.index + 1].text == "(":
            self.index += 1
            response = make("gaussian", tuple(self.arguments()))
        else:
            response = self.expression()
        shift = self.expression() if self.take(",") else ZERO
        if not self.take(")"):
            raise self.error("A ')' is expected.")
        if (response.op, len(response.args)) not in (("irf", 0), ("gaussian", 1)):
            raise self.error(
                'The response must be a further column, by its header or as in {"x": time, "irf": irf}, '
                "or gaussian(width) with its full width at half height.",
                token,
            )
        within = walk(inner, shift, *response.args)
        if any(node.op == "convolve" or node is response for node in within):
            raise self.error("What is convolved cannot hold the response or another convolve.", token)
        if variable(x) in walk(shift, *response.args):
            raise self.error(f"The shift and the width of a response cannot depend on {x}.", token)
        return make("convolve", (inner, response, shift, variable(x)))


@lru_cache(maxsize=256)
def parse_model(
    text: str,
    variables: tuple[str, ...] = ("x",),
    parameters: tuple[str, ...] = (),
    irfs: tuple[Irf, ...] = (),
) -> Terms:
    """`parameters` are words that are known to be parameters, whatever term they spell or resemble."""
    if not text.strip():
        raise InputError("The model is empty. Give a name such as 'line' or a formula such as 'a*x + b'.")
    terms = _ModelParser(text, variables, parameters, irfs).terms()
    _check(terms, variables)
    if [term.kind for term in terms] in (["step"], *([kind] for kind in SPOT_TERMS)):  # Few stand on 0.
        return (*terms, Term("constant", source="constant"))
    return terms


def _check(terms: Terms, variables: tuple[str, ...]) -> None:
    kinds = [term.kind for term in terms]
    if "auto" in kinds and len(terms) > 1:
        raise InputError("'auto' chooses the whole model, so nothing can be added to it.")
    if any(term.doublet for term in terms) and sum(kind in SHAPES or kind == "peaks" for kind in kinds) > 1:
        raise InputError("A doublet holds for all the peaks, so it needs them in one term. Or use ties.")
    if "shirley" in kinds and not any(kind in SHAPES or kind == "peaks" for kind in kinds):
        raise InputError("shirley follows the area of named peaks. Add some, as in 'voigts(2) + shirley'.")
    written = {name for term in terms if term.formula is not None for name in term.formula.parameters}
    for term in terms:
        if term.formula is None and term.text in written - KEYWORDS:
            raise InputError(
                f"{term.text!r} is both a term and a parameter in this model. Rename the parameter."
            )
    own = [name for name in variables if name not in LABELS]
    if (spots := [kind for kind in kinds if kind in SPOT_TERMS]) and (len(own) < 2 or spots[1:]):
        raise InputError(
            "A model takes one spot, in two variables. Give an image and None for x, or {'x': x, 'y': y}."
        )
    if RESPONSE in variables and any(term.is_open for term in terms):
        raise InputError(
            "y is complex, so the model must be stated in full, as in 'r0 + r1/(1 + 2j*pi*x*r1*c1)'."
        )
    named = [term for term in terms if term.kind not in ("formula", "constant", *SPOT_TERMS)]
    if named and len(own) > 1 and variables[0] != "x" and kinds != ["auto"]:
        raise InputError(
            f"{named[0].text!r} needs one variable, but the data has {', '.join(variables)}. "
            "Write a formula with those names."
        )
    if all(term.formula is not None and not term.formula.varies for term in terms):
        text = text_of(terms)
        if text.isidentifier() and len(text) > 2:
            raise unknown("model", text, TERMS)
        if not text.isidentifier():
            raise InputError(
                f"The formula {text!r} does not use the variable{'s' * (len(variables) > 1)} "
                f"{', '.join(variables)}. Every other name is a parameter, so write a product as "
                f"m*{variables[0]}. For a level, use 'constant'."
            )
