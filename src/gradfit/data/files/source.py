"""A path, standard input or an open file to seekable bytes, and bytes to text."""

import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from gradfit.errors import InputError, printable

Source = str | os.PathLike[str] | IO[Any]

LONGEST_LINE = 4 << 20
LARGEST_STREAM = 4 << 30
LARGEST_EXPANSION = 200
ALWAYS_EXPANDED = 64 << 20

LINE_TOO_LONG = f"a line is longer than {LONGEST_LINE >> 20} MiB, so this is not a table of text."
# In order of preference.
ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252", "latin_1"]
CONTROL = re.compile("[\x01-\x08\x0e-\x19\x1c-\x1f]")
NOISE = re.compile("\x1b\\[[0-9;]{0,20}m|[\0\x1a\ufeff\u200b]")  # colours, padding, end-of-file marks


def name_of(source: Source) -> str:
    """What messages call the source."""
    if isinstance(source, str | os.PathLike):
        return "standard input" if source == "-" else printable(os.fsdecode(source))
    name = getattr(source, "name", None)
    return printable(name) if isinstance(name, str) else "the input"


@contextmanager
def opened(source: Source) -> Iterator[IO[bytes]]:
    """The source's bytes, unpacked if gzipped."""
    try:
        with ExitStack() as stack:
            stream = _seekable(source, stack)
            magic = stream.read(2)
            if not magic:
                raise InputError("the file is empty.")
            packed_size = stream.seek(0, os.SEEK_END)
            stream.seek(0)
            if magic == b"\x1f\x8b":
                stream = _in_memory(gzip.GzipFile(fileobj=stream), expansion_limit(packed_size))
            yield stream
    except FileNotFoundError:
        raise InputError("there is no such file.") from None
    except (gzip.BadGzipFile, zlib.error, EOFError):
        raise InputError("the gzip file is damaged or cut short.") from None
    except (OSError, UnicodeError) as error:
        raise InputError(f"the file cannot be read: {getattr(error, 'strerror', None) or error}.") from None


def expansion_limit(packed_size: int) -> int:
    """How many bytes a compressed file may unpack to."""
    return min(max(ALWAYS_EXPANDED, LARGEST_EXPANSION * packed_size), LARGEST_STREAM)


def _seekable(source: Source, stack: ExitStack) -> IO[bytes]:
    if not isinstance(source, str | os.PathLike):
        if not hasattr(source, "read") or getattr(source, "closed", False):
            raise InputError(f"expected a path or an open file, not this {type(source).__name__}.")
        return _in_memory(source, LARGEST_STREAM)
    if source == "-":
        return _in_memory(getattr(sys.stdin, "buffer", sys.stdin), LARGEST_STREAM)
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path.expanduser raises on "~lock.csv")
    if path.is_dir():
        raise InputError("this is a folder. Name a file in it.")
    stream = stack.enter_context(path.open("rb"))
    return stream if path.is_file() else _in_memory(stream, LARGEST_STREAM)


def _in_memory(stream: Any, limit: int) -> IO[bytes]:
    held = io.BytesIO()
    while piece := stream.read(LONGEST_LINE + 1):
        piece = piece.encode(errors="replace") if isinstance(piece, str) else piece
        # Only at the start, since an array of zeros further on has no line ends either.
        endless = not held.tell() and len(piece) > LONGEST_LINE and b"\n" not in piece and b"\r" not in piece
        if endless:
            raise InputError(LINE_TOO_LONG)
        held.write(piece)
        if held.tell() > limit:
            raise InputError(f"the data runs past {limit >> 20} MiB. Save it as an uncompressed file first.")
    held.seek(0)
    return held


def decode(data: bytes) -> str:
    """The text in the bytes. Binary data is refused."""
    from charset_normalizer import from_bytes

    # The library ranks by likeness to prose, which says nothing of a table and would garble − and µ.
    matches = from_bytes(data, cp_isolation=ENCODINGS, threshold=100)
    text = str(min(matches, key=lambda match: ENCODINGS.index(match.encoding), default=""))
    start = text[:4096]
    if len(CONTROL.findall(start)) > 2 + len(start) / 50 or not start.strip("\0"):
        raise InputError("this is a binary file. Export it as text, .xlsx, Parquet or .npy.")
    return NOISE.sub("", text)
