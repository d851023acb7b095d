"""The command line."""

import gc
import io
import sys

INTERRUPTED = 130


def main() -> int:
    """The `gradfit` program: `app.run`, in a process of its own."""
    # Loading Numba makes a few hundred thousand lasting objects, which the collector would visit again and
    # again, and once more at exit.
    gc.set_threshold(500_000)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # A Greek name must not stop an ASCII terminal.
    try:
        from gradfit.cli.app import run

        return run(sys.argv[1:])
    except KeyboardInterrupt:
        return INTERRUPTED
    finally:
        gc.freeze()
