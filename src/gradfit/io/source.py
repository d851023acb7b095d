"""A path, standard input or an open file to seekable bytes, within the limits on size."""

import gzip
import os
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from gradfit.errors import InputError, printable

Source = str | os.PathLike[str] | IO[Any]

LONGEST_LINE = 4 << 20
MOST_COLUMNS = 100_000
LARGEST_STREAM = 4 << 30
LARGEST_EXPANSION = 200
ALWAYS_EXPANDED = 64 << 20
MOST_IN_MEMORY = 128 << 20  # The rest of a stream waits in a temporary file.

LINE_TOO_LONG = f"a line is longer than {LONGEST_LINE >> 20} MiB, so this is not a table of text."


class PastLimit(InputError):
    """The input passes a stated limit, whichever way it is read."""


def name_of(source: Source) -> str:
    """What messages call the source."""
    if isinstance(source, str | os.PathLike):
        return "standard input" if source == "-" else printable(os.fsdecode(source))
    name = getattr(source, "name", None)
    return printable(name) if isinstance(name, str) else "the input"


def opened(source: Source, stack: ExitStack) -> IO[bytes]:
    """The source's bytes, unpacked if gzipped."""
    stream = _seekable(source, stack)
    magic = stream.read(2)
    if not magic:
        raise InputError("the file is empty.")
    packed_size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    if magic == b"\x1f\x8b":
        return copied(gzip.GzipFile(fileobj=stream, mode="rb"), stack, packed_size)
    return stream


@contextmanager
def naming(source: Source, sheet: str = "") -> Iterator[None]:
    """Turn any failure to read into an InputError that begins with the source's name."""
    try:
        yield
        return
    except InputError as error:
        fault = str(error)
    except FileNotFoundError:
        fault = "there is no such file."
    except (gzip.BadGzipFile, zlib.error, EOFError):
        fault = "the gzip file is damaged or cut short."
    except MemoryError:
        fault = "there is not enough memory to read it."
    except (OSError, UnicodeError) as error:
        fault = f"the file cannot be read: {getattr(error, 'strerror', None) or error}."
    place = f"on sheet {sheet!r}, " if sheet else ""
    raise InputError(printable(f"{name_of(source)}: {place}{fault}")) from None


@contextmanager
def reading_as(kind: str) -> Iterator[None]:
    """The libraries raise all sorts of errors on a damaged file, and those written in Rust may panic."""
    try:
        yield
    except (InputError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        reason = str(error).partition("\n")[0][:200] or type(error).__name__
        raise InputError(f"this cannot be read as {kind} ({reason}).") from None


def check_expansion(size: int, packed_size: int) -> None:
    limit = min(max(ALWAYS_EXPANDED, LARGEST_EXPANSION * packed_size), LARGEST_STREAM)
    if size > limit:
        raise PastLimit(f"it unpacks to more than {limit >> 20:,} MiB. Save it as an uncompressed CSV file.")


def _seekable(source: Source, stack: ExitStack) -> IO[bytes]:
    if not isinstance(source, str | os.PathLike):
        if not hasattr(source, "read") or getattr(source, "closed", False):
            raise InputError(f"expected a path or an open file, not this {type(source).__name__}.")
        return copied(source, stack)
    if source == "-":
        return copied(getattr(sys.stdin, "buffer", sys.stdin), stack)
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path.expanduser raises on "~lock.csv")
    if path.is_dir():
        raise InputError("this is a folder. Name a file in it.")
    stream = stack.enter_context(path.open("rb"))
    return stream if path.is_file() else copied(stream, stack)


def copied(stream: Any, stack: ExitStack, packed_size: int | None = None) -> IO[bytes]:
    """A seekable copy of a stream of bytes or text. `packed_size` is that of the file that it unpacks."""
    copy = stack.enter_context(tempfile.SpooledTemporaryFile(MOST_IN_MEMORY))  # noqa: SIM115
    while piece := stream.read(LONGEST_LINE + 1):
        piece = piece.encode(errors="surrogateescape") if isinstance(piece, str) else piece
        # Only at the start, since an array of zeros further on has no line ends either.
        if not copy.tell() and len(piece) > LONGEST_LINE and b"\n" not in piece and b"\r" not in piece:
            raise PastLimit(LINE_TOO_LONG)
        copy.write(piece)
        if packed_size:
            check_expansion(copy.tell(), packed_size)
        elif copy.tell() > LARGEST_STREAM:
            raise PastLimit(f"the data runs past {LARGEST_STREAM >> 20:,} MiB. Save it and name the file.")
    copy.seek(0)
    return copy
