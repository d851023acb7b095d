"""The report for a terminal."""

import re
import textwrap
from collections.abc import Iterator, Sequence

from gradfit.errors import printable
from gradfit.inference.fit import Fit
from gradfit.report.rounding import rounded, significant
from gradfit.report.tables import Summary, Table

WIDTH = 100
MOST_IN_A_LINE = 6
_WHOLE_PART = re.compile(r"[-+]?\d+(?=[. e]|$)")


def render(summary: Summary) -> str:
    blocks = [f"Model: {summary.model}\n{summary.status}", *(table_text(table) for table in summary.tables)]
    # Warnings come last, where a long report leaves the eye.
    for title, items in [("Notes", summary.notes), ("Warnings", summary.warnings)]:
        if items:
            blocks.append("\n".join([title, *map(_bullet, items)]))
    return printable("\n\n".join(blocks))


def one_line(fit: Fit) -> str:
    values = [f"{name}={rounded(e.value, e.stderr)}" for name, e in list(fit.params.items())[:MOST_IN_A_LINE]]
    listed = ", ".join(values) + ", …" * (len(fit.params) > MOST_IN_A_LINE)
    state = "" if fit.converged else "; did not converge"
    return printable(f"<Result {fit.model!r}: {listed}; rmse={significant(fit.rmse)}{state}>")


def _bullet(text: str) -> str:
    return textwrap.fill(
        text,
        WIDTH,
        initial_indent="  - ",
        subsequent_indent="    ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def table_text(table: Table) -> str:
    columns = []
    for index, cells in enumerate(zip(*table.rows, strict=True)):
        column = [
            *table.header[index : index + 1],
            *(_on_the_point(cells) if table.header and table.numeric[index] else cells),
        ]
        width = max(map(len, column))
        columns.append([cell.ljust(width) for cell in column])
    return "\n".join([table.title, *(f"  {'   '.join(row)}".rstrip() for row in zip(*columns, strict=True))])


def _on_the_point(cells: Sequence[str]) -> Iterator[str]:
    """Indented so that the decimal points of their first numbers are in line."""
    lengths = [match.end() if (match := _WHOLE_PART.match(cell)) else 0 for cell in cells]
    most = max(lengths)
    return (" " * (most - n if n else 0) + cell for cell, n in zip(cells, lengths, strict=True))
