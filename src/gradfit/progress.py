"""A progress bar on standard error, for work that turns out to be long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

QUIET_SECONDS = 1.0


@contextmanager
def progress(label: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Yields a function to call with the amount done. Only a terminal or a notebook shows the bar."""
    due = time.monotonic() + QUIET_SECONDS
    shown: list[Callable[[float], None]] = []

    with ExitStack() as stack:

        def update(done: float) -> None:
            if not shown and time.monotonic() > due:
                shown.append(_start(stack, label, total))
            if shown:
                shown[0](done)

        yield update


def _start(stack: ExitStack, label: str, total: float | None) -> Callable[[float], None]:
    if not (sys.stderr and sys.stderr.isatty()) and "ipykernel" not in sys.modules:
        return lambda done: None
    from rich.console import Console
    from rich.progress import Progress

    bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True, redirect_stdout=False))
    task = bar.add_task(label, total=total)
    return lambda done: bar.update(task, completed=done)
