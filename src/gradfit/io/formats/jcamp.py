"""JCAMP-DX: spectra as plain or packed numbers, in single or linked blocks or as pages of NTUPLES.

The `jcamp` package is not used, as it prints a failed check and carries on, and knows no NTUPLES.
"""

import math
import re
from functools import partial
from typing import NamedTuple

import numpy as np

from gradfit.io.candidates import Candidate
from gradfit.io.formats.common import damaged, numbers
from gradfit.io.frame import Column
from gradfit.io.table import Table

KIND = "JCAMP-DX"
SIGNATURE = re.compile(r"##(?<![^\n ]##)(?i:JCAMP[- _]?DX\s*=|(?:XY ?DATA|XY ?POINTS|PEAK ?TABLE)\s*=\s*\(X)")
DATA_LABELS = ("XYDATA", "XYPOINTS", "PEAKTABLE", "DATATABLE")
VARIABLES = re.compile(r"\((?:(\w+)\+\+\((\w+)\.\.\2\)|(([A-Z])([A-Z])[A-Z]{0,2})(?:\.\.\3)?)\)")
# In the packed forms a letter is the sign and first digit of a value or a difference, or starts a count.
FIRST_DIGITS = {
    letter: (form, sign + str(digit))
    for form, sign, letters in [
        ("value", "", "@ABCDEFGHI"),
        ("value", "-", " abcdefghi"),
        ("difference", "", "%JKLMNOPQR"),
        ("difference", "-", " jklmnopqr"),
        ("repeat", "", " STUVWXYZs"),
    ]
    for digit, letter in enumerate(letters)
}
TOKEN = re.compile(r"[-+]?[\d.]+(?:[eE][-+]\d+)?|[@%A-Za-s][\d.]*|[^\s,;]")
MOST_POINTS_A_CHARACTER = 1000  # Repeat counts must not blow a small file up without limit.

Lines = list[tuple[int, str]]


class Page(NamedTuple):
    labels: dict[str, str]  # as they stood when the data began
    variables: str  # such as (X++(Y..Y))
    lines: Lines


def tables(lines: list[str]) -> list[Candidate]:
    groups: list[list[Page]] = []
    for page in _pages(lines):
        # Real and imaginary parts are pages of one spectrum.
        if groups and "(I..I)" in page.variables and "(R..R)" in groups[-1][-1].variables:
            groups[-1].append(page)
        else:
            groups.append([page])
    if not groups:
        raise damaged(KIND, "it has no XYDATA, XYPOINTS, PEAK TABLE or DATA TABLE")
    # A list of peaks beside a spectrum is derived from it.
    has_spectrum = any("++" in pages[0].variables for pages in groups)
    return [
        Candidate(_title(pages[0]), partial(_table, pages), "++" in pages[0].variables or not has_spectrum)
        for pages in groups
    ]


def _title(page: Page) -> str:
    return f"{page.labels.get('TITLE', '')[:40]} {page.labels.get('PAGE', '')[:20]}".strip() or "untitled"


def _pages(lines: list[str]) -> list[Page]:
    pages: list[Page] = []
    labels: dict[str, str] = {}
    label = ""
    for number, line in enumerate(lines, start=1):
        line = line.partition("$$")[0].strip()
        if line.startswith("##"):
            name, _, value = line[2:].partition("=")
            label = re.sub(r"[-\s/_]", "", name).upper()
            if label == "TITLE":
                labels = {}
            if label in DATA_LABELS:
                pages.append(Page(labels, value.replace(" ", "").upper(), []))
            elif not label.startswith(("$", ".")):
                labels = labels | {label: value.strip()}
        elif line and label in DATA_LABELS:
            pages[-1].lines.append((number, line))
    return [page for page in pages if page.lines]


def _table(pages: list[Page]) -> Table:
    (x, y, lines), *others = map(_columns, pages)
    if any(len(own) != len(lines) for _, _, own in others):
        raise damaged(KIND, "its real and imaginary parts differ in length")
    note = f"The file is {KIND}, and its factors were applied."
    return Table([x, y, *(column for _, column, _ in others)], lines, [note])


def _columns(page: Page) -> tuple[Column, Column, list[int]]:
    form = VARIABLES.match(page.variables.strip())
    if not form:
        raise damaged(KIND, f"data of the form {page.variables[:30]} is not supported")
    x, y = (_Variable(page.labels, symbol) for symbol in (form.group(1, 2) if form[1] else form.group(4, 5)))
    with np.errstate(all="ignore"):
        if form[1]:
            ys, lines = _unpacked(page.lines)
            xs = np.linspace(x.number("FIRST"), x.number("LAST"), len(ys))
        else:
            pairs, lines = _pairs(page, len(form[3]))
            xs, ys = np.array([first for first, _ in pairs]) * x.number("FACTOR", 1), [v for _, v in pairs]
        # In NTUPLES, NPOINTS may count one page or all of them.
        stated = [x.number("VARDIM", 0), *numbers(KIND, [page.labels.get("NPOINTS") or "0"], "NPOINTS")]
        if not ys or (any(stated[not form[1] :]) and len(ys) not in stated):
            raise damaged(KIND, f"it announces {stated[1] or stated[0]:,.0f} points but holds {len(ys):,}")
        return x.column(xs), y.column(np.array(ys) * y.number("FACTOR", 1)), lines


class _Variable(NamedTuple):
    """Its settings are labels such as XFACTOR or, in NTUPLES, its entries in lists such as FACTOR."""

    labels: dict[str, str]
    symbol: str

    def text(self, setting: str) -> str:
        if "SYMBOL" not in self.labels:
            return self.labels.get(self.symbol + setting) or self.labels.get(setting + self.symbol, "")
        symbols, entries = (
            map(str.strip, self.labels.get(key, "").split(",")) for key in ("SYMBOL", setting)
        )
        return dict(zip(symbols, entries, strict=False)).get(self.symbol, "")

    def number(self, setting: str, default: float | None = None) -> float:
        if not (text := self.text(setting)) and default is not None:
            return default
        return numbers(KIND, [text.replace(",", ".")], f"{setting} of {self.symbol}")[0]

    def column(self, values: np.ndarray) -> Column:
        name = self.text("VARNAME") or self.text("LABEL") or self.symbol.lower()
        return Column(values, name, self.text("UNITS"), self.symbol)


def _pairs(page: Page, size: int) -> tuple[list[list[float]], list[int]]:
    pairs, places = [], []
    # They are against the rules, but some programs write them.
    has_decimal_commas = any("," in page.labels.get(label, "") for label in ("FIRSTX", "LASTX"))
    for number, line in page.lines:
        line = re.sub(r"(?<=\d),(?=\d)", ".", line) if has_decimal_commas else line
        words = re.findall(r"[^\s,;()]+", line)
        if len(words) % size:
            raise damaged(KIND, f"line {number} does not hold groups of {size} values")
        for start in range(0, len(words), size):
            pairs.append([_decoded(word, number)[1] for word in words[start : start + 2]])
            places.append(number)
    return pairs, places


def _decoded(token: str, line: int) -> tuple[str, float]:
    if token == "?":
        return "value", math.nan
    form, first = FIRST_DIGITS.get(token[0], ("value", token[0]))
    return form, numbers(KIND, [first + token[1:]], f"line {line}")[0]


def _unpacked(lines: Lines) -> tuple[list[float], list[int]]:
    """The values after the x that begins each line, and the line of each."""
    values: list[float] = []
    places: list[int] = []
    room = MOST_POINTS_A_CHARACTER * sum(len(line) for _, line in lines)
    step: float | None = None  # of the last token, if that was a difference
    for number, line in lines:
        own: list[float] = []
        is_checked = step is not None  # After a difference, the next line repeats the last value.
        for form, amount in (_decoded(token, number) for token in TOKEN.findall(line)[1:]):
            if form == "value":
                step = None
                own.append(amount)
            elif not own or (form == "repeat" and len(values) + len(own) + amount > room):
                raise damaged(KIND, f"line {number} has a difference or a count that cannot be applied")
            elif form == "difference":
                step = amount
                own.append(own[-1] + step)
            else:
                own += [own[-1] + (step or 0) * times for times in range(1, int(amount))]
        if is_checked and own:
            # Some programs close with a check value of 0.
            closes = own == [0] and number == lines[-1][0]
            if not (math.isclose(own.pop(0), values[-1], abs_tol=1e-6) or closes):
                raise damaged(KIND, f"the check value on line {number} differs from the line before")
        values += own
        places += [number] * len(own)
    return values, places
