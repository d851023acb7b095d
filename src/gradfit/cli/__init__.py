"""The command line."""

import gc
import io
import os
import signal
import sys
from typing import Any

# Beyond the 0, 1 and 2 of the commands: a fault in gradfit must not pass for a fit that did not converge.
INTERNAL_ERROR, INTERRUPTED = 70, 130


def main() -> int:
    """The `gradfit` program: `app.run`, in a process of its own."""
    # Loading Numba makes a few hundred thousand lasting objects, which the collector would visit again and
    # again, and once more at exit. Compiling makes a million.
    gc.set_threshold(2_000_000)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # A Greek name must not stop an ASCII terminal.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)
    try:
        from gradfit.cli.app import run

        return run(sys.argv[1:])
    except (Exception, KeyboardInterrupt) as error:
        # An import or a compilation that is cut short may raise some other error.
        if sys.unraisablehook is _leave or isinstance(error, KeyboardInterrupt):
            return INTERRUPTED
        sys.excepthook(type(error), error, error.__traceback__)
        return INTERNAL_ERROR
    finally:
        gc.freeze()


def _interrupt(*_: Any) -> None:
    """Unwind, so that drafts of files are removed. A second Ctrl-C does not wait for that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.unraisablehook = _leave
    raise KeyboardInterrupt


def _leave(_: Any) -> None:
    """In a callback from LLVM, or in a finaliser, Python would print the interruption and carry on."""
    os._exit(INTERRUPTED)
