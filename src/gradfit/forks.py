"""Polars keeps a pool of threads. In a forked child, which has none of them, it waits for ever."""

import os
import sys


def _in_forked_worker() -> bool:
    module = sys.modules.get("multiprocessing")
    return bool(module and module.parent_process() and module.get_start_method(allow_none=True) == "fork")


def _note_fork() -> None:
    global _inherited
    _inherited = "polars" in sys.modules


def polars_is_safe() -> bool:
    return not _inherited


_inherited = "polars" in sys.modules and _in_forked_worker()  # This module may be loaded after the fork.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
