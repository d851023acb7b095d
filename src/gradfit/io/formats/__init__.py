"""Instrument formats that have a specification, by which they are read. The table finder knows none of them.

A format is a module with a `SIGNATURE`, found in the start of the text, and `tables(lines)`.
"""

import re
from collections.abc import Callable

from gradfit.errors import InputError
from gradfit.io.candidates import Candidate
from gradfit.io.formats import gsas, jcamp, spec, touchstone

FORMATS = (jcamp, spec, gsas, touchstone)
# Their numbers look like a table, but are mixed with settings or lack their x.
REFUSED = {"an XML": re.compile(r"\s*<\?xml"), "a VAMAS": re.compile(r"\s*VAMAS Surface Chemical Analysis")}


def format_of(head: str) -> Callable[[list[str]], list[Candidate]] | None:
    for name, signature in REFUSED.items():
        if signature.match(head):
            raise InputError(f"this is {name} file, which cannot be read. Export it as columns of text.")
    return next((module.tables for module in FORMATS if module.SIGNATURE.search(f"\n{head}")), None)
