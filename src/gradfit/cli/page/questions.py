"""The reader's questions name the options that answer them. On the page, those become buttons."""

import re
from typing import Any

from gradfit.cli.page.sources import read
from gradfit.cli.page.worker import File
from gradfit.cli.specification import Specification

# An option's value, as a message gives it, and the button's text.
ANSWERS = {
    "decimal": (r"[.,]", "The decimal mark is “{}”"),
    "layout": (r"columns|pairs|rows|wrapped", "Read as {}"),
    "missing": (r"none|-?\d[\d.e+]*\b", "Code for no value: {}"),
    "group": (r"\d+", "Group by column {}"),
    "x": (r"\d+", "x is column {}"),
    "y": (r"\d+", "y is column {}"),
}


def question(message: str, file: File, spec: Specification) -> dict[str, Any]:
    """Where there are buttons, the sentences that tell of the command's options go."""
    choices, (first, *rest) = _choices(message, file, spec), re.split(r"(?<=[.?]) (?=[A-Z])", message)
    kept = (sentence for sentence in rest if not (choices and " --" in sentence))
    return {"message": " ".join([first, *kept]), "choices": choices}


def _choices(message: str, file: File, spec: Specification) -> dict[str, dict[str, Any]]:
    """Changes to the specification, by their texts."""
    if "with --sheet NAME" in message or "with --table N" in message:
        return {
            f"{sheet or f'Table {k}'}: {place}": {"sheet": sheet or None, "table": k if places[1:] else None}
            for sheet, places in read(file, spec.reading())[0].items()
            for k, place in enumerate(places, start=1)
        }
    if "--dayfirst" in message:
        return {"The day is first": {"dayfirst": True}, "The month is first": {"dayfirst": False}}
    return {
        text.format(value): {option: [value] if option in ("x", "y", "missing") else value}
        for option, (pattern, text) in ANSWERS.items()
        for value in re.findall(f"--{option} ({pattern})", message)
    }
