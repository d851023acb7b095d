"""Writing files whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from gradfit.errors import InputError

FilePath = str | os.PathLike[str]


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """A temporary path with the same suffix, which takes the place of `path` if the block succeeds."""
    target = Path(path)
    try:
        if target.exists() and not target.is_file():  # A pipe or a device must not be replaced.
            yield target
            return
        real = target.resolve()
        draft = real.with_name(f".{uuid4().hex}{target.suffix}")
        try:
            yield draft
            if real.exists():
                draft.chmod(real.stat().st_mode)
            draft.replace(real)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror or error}. Choose another place.") from None
