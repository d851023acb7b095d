"""Bytes to lines of text."""

import io
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO

from gradfit.errors import InputError
from gradfit.io.source import LINE_TOO_LONG, LONGEST_LINE, PastLimit, copied

# In order of preference.
ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252", "latin_1"]
CONTROL = re.compile("[\x01-\x08\x0e-\x19\x1c-\x1f]")
COLOUR = re.compile("\x1b\\[[0-9;]{0,20}m")
INVISIBLE = "\0\x1a\ufeff\u200b"  # padding, end-of-file marks and the like
MOST_LINES_IN_A_CELL = 20
OPENS_QUOTE = re.compile(r'(?:^|[,;\t])"(?:[^"]|"")*+$')


@contextmanager
def with_plain_lines(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    """The text with a line feed of one byte after each line, so that it can be cut. Binary is refused."""
    start = stream.read(1 << 14)
    stream.seek(0)
    encoding, text = _decoded(start)
    if len(CONTROL.findall(text[:4096])) > 2 + len(text[:4096]) / 50 or (start and not start.strip(b"\0")):
        raise InputError("this is a binary file. Export it as text, .xlsx, Parquet or .npy.")
    with ExitStack() as stack:
        if encoding in ("utf_16", "utf_32"):
            stream = copied(io.TextIOWrapper(stream, encoding, "replace"), stack)
        elif start.count(b"\r") > 2 * start.count(b"\n"):
            stream = copied(io.TextIOWrapper(stream, "utf_8", "surrogateescape"), stack)
        yield stream


def lines_of(data: bytes) -> list[str]:
    """The lines. One whose quoted cell runs on takes in the following ones, which stay behind as blanks."""
    text = COLOUR.sub("", _decoded(data)[1])
    for character in INVISIBLE:
        text = text.replace(character, "")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    lines = text.removesuffix("\n").split("\n") if text else []
    if max(map(len, lines), default=0) > LONGEST_LINE:
        raise PastLimit(LINE_TOO_LONG)
    unclosed = [row for row, line in enumerate(lines) if line.count('"') % 2] if '"' in text else []
    for first, last in zip(unclosed, unclosed[1:], strict=False):  # noqa: RUF007
        opens = lines[first].count('"') % 2 and OPENS_QUOTE.search(lines[first])
        if opens and last - first < MOST_LINES_IN_A_CELL:
            lines[first : last + 1] = [" ".join(lines[first : last + 1])] + [""] * (last - first)
    return lines


def _decoded(data: bytes) -> tuple[str, str]:
    from charset_normalizer import from_bytes

    # The library ranks by likeness to prose, which says nothing of a table and would garble − and µ.
    # Nor is an encoding that the text names to be trusted, as it outlives a change of the real one.
    matches = from_bytes(data, cp_isolation=ENCODINGS, threshold=100, preemptive_behaviour=False)
    best = min(matches, key=lambda match: ENCODINGS.index(match.encoding))
    return best.encoding, str(best)
