"""`gradfit models`: what a model may be made of, read from the definitions themselves."""

import textwrap
from collections.abc import Iterable, Iterator

from gradfit.cli.outputs import emit

WIDTH, NAME_WIDTH = 100, 34


def models() -> None:
    """List the models, functions and losses."""
    from gradfit.models.functions import PUBLIC, SHORTHANDS
    from gradfit.problem.likelihoods import LOSSES

    sections = {
        "Chosen for you": [
            _entry("auto", "the default: the family of curves is chosen too"),
            _entry("peaks, peaks(n)", "shape, count and background are all chosen"),
        ],
        "Peaks: one, n of them, or with no n as many as the data shows": _peaks(),
        "Curves": _curves(),
        "Formulas": [
            _entry("a*exp(-x/tau) + c", "any name but x, a column's header or pi is a parameter"),
            _entry("operators", "+ - * / ^ ** and, in brackets, < <= > >= == != & |"),
            _entry("functions", ", ".join(sorted([*PUBLIC, *SHORTHANDS]))),
            _entry("convolve(a*exp(-x/tau), irf)", "blurred by the response in the column irf"),
            _entry("r/(1 + 2j*pi*x*r*c)", "a complex formula, for two columns of y"),
            _entry("A = a*x; B = b*A", "several responses, each named like a column"),
            _entry("A' = -k*A; A(0) = A0", "differential equations, in which x is the time"),
        ],
        "Losses": [_entry("--loss", ", ".join(LOSSES))],
    }
    blocks = ("\n".join([title, *entries]) for title, entries in sections.items())
    emit("\n\n".join([*blocks, 'Terms add: gradfit fit FILE --model "gaussians(2) + line + a*exp(-k*x)"']))


def _entry(name: str, *lines: str) -> str:
    text = "\n".join(textwrap.fill(line, WIDTH - NAME_WIDTH) for line in lines if line)
    head, body = f"  {name}", textwrap.indent(text, " " * NAME_WIDTH)
    return head + (body[len(head) :] if len(head) < NAME_WIDTH else f"\n{body}")


def _also(derived: Iterable[str]) -> str:
    return f"also gives {listed}" if (listed := ", ".join(derived)) else ""


def _peaks() -> Iterator[str]:
    from gradfit.models.shapes import SHAPES

    for name, shape in SHAPES.items():
        values = f"{', '.join(shape.parameters)}; {_also(['area', *shape.derived])}"
        yield _entry(f"{name}, {name}s(n)", shape.description, values)


def _curves() -> Iterator[str]:
    from gradfit.models.named import NAMED

    for name, curve in NAMED.items():
        names = f"{name}, {curve.plural}(n)" if curve.plural else name
        yield _entry(names, curve.description, curve.formula, _also(curve.derived))
    yield _entry(
        "poly, poly(n)", "a polynomial, of a chosen degree or of degree n", "c0 + c1*x + c2*x^2 + ..."
    )
    yield _entry("spline, spline(n)", "a smooth background of n cubic B-splines on even knots", "s0, s1, ...")
    yield _entry(
        "spot, elliptical_spot", "a Gaussian in two variables", "height, center_x, center_y, fwhm, ..."
    )
    yield _entry("shirley", "a background that steps under the peaks", "shirley_level, shirley_factor")
