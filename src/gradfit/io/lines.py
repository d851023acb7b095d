"""Bytes to lines of text."""

import re
from itertools import pairwise
from typing import IO

from gradfit.errors import InputError
from gradfit.io.source import LINE_TOO_LONG, LONGEST_LINE, PastLimit

HEAD_BYTES = 1 << 15
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
CONTROL = re.compile("[\x01-\x08\x0e-\x19\x1c-\x1f]")
BINARY_SAMPLE, CONTROL_SHARE = 4096, 0.02  # Random bytes have four times this share. Text has a stray few.
COLOUR = re.compile("\x1b\\[[0-9;]{0,20}m")
INVISIBLE = "\0\x1a\ufeff\u200b"  # padding, end-of-file marks and the like
MOST_LINES_IN_A_CELL = 20
OPENS_QUOTE = re.compile(r'(?:^|[,;\t])"(?:[^"]|"")*+$')


def text_of(data: bytes) -> str:
    """The visible text, with a line feed after each line."""
    from charset_normalizer import from_bytes

    # No sample is judged for its likeness to prose, which says nothing of a table and would garble − and µ.
    text = str(
        from_bytes(data, steps=1, chunk_size=0, cp_isolation=ENCODINGS, preemptive_behaviour=False).best()
    )
    for character in INVISIBLE:
        text = text.replace(character, "")
    return COLOUR.sub("", text).replace("\r\n", "\n").replace("\r", "\n")


def head_of(stream: IO[bytes]) -> str:
    """The start of a text, by which its format is told. Binary is refused."""
    head = text_of(stream.read(HEAD_BYTES))
    stream.seek(0)
    start = head[:BINARY_SAMPLE]
    if len(CONTROL.findall(start)) > 2 + CONTROL_SHARE * len(start) or not head:
        raise InputError("this is a binary file. Export it as text, .xlsx, Parquet or .npy.")
    return head


def lines_of(data: bytes) -> list[str]:
    """The lines. One whose quoted cell runs on takes in the following ones, which stay behind as blanks."""
    text = text_of(data)
    lines = text.removesuffix("\n").split("\n") if text else []
    if max(map(len, lines), default=0) > LONGEST_LINE:
        raise PastLimit(LINE_TOO_LONG)
    unclosed = [row for row, line in enumerate(lines) if line.count('"') % 2] if '"' in text else []
    for first, last in pairwise(unclosed):
        opens = lines[first].count('"') % 2 and OPENS_QUOTE.search(lines[first])
        if opens and last - first < MOST_LINES_IN_A_CELL:
            lines[first : last + 1] = [" ".join(lines[first : last + 1])] + [""] * (last - first)
    return lines
