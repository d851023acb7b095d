"""The process that does the work. A compiled loop cannot be interrupted, but a process can be replaced."""

import multiprocessing
import signal
import time
import traceback
from concurrent.futures import CancelledError
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

from gradfit.errors import InputError
from gradfit.threads import abandon_when, stop_if_abandoned

# Seconds in which obsolete work must stop by itself. A new process takes about as long to start.
GRACE = 1.0
CANCELLED = {"error": {"message": "The work was cancelled.", "isCancelled": True}}


class File(NamedTuple):
    path: Path  # Of the server's own copy.
    name: str


class Worker:
    def __init__(self) -> None:
        self.lock, self.generation, self.progress = Lock(), 0, ""
        self._start()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_work, args=[theirs], daemon=True)
        self.process.start()
        theirs.close()

    def stop(self) -> None:
        self.process.kill()
        self.process.join()

    def cancel(self) -> None:
        self.generation += 1

    def call(self, *job: Any) -> Any:
        """The answer of a function in `jobs`. Until it comes, text from the process is its progress."""
        generation = self.generation
        with self.lock:
            if generation != self.generation:
                return CANCELLED
            due, self.progress, failure, is_told = 0.0, "Starting", CANCELLED, False
            try:
                self.pipe.send(job)
                while not is_told or time.monotonic() < due:
                    if generation != self.generation and not is_told:
                        self.pipe.send(None)
                        due, is_told = time.monotonic() + GRACE, True
                    if self.pipe.poll(0.01):
                        if not isinstance(message := self.pipe.recv(), str):
                            return message
                        self.progress = message
            except (EOFError, OSError):
                failure = {"error": {"message": "The work broke off. It may have run out of memory."}}
            self.stop()
            self._start()
            return failure


def _work(pipe: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server, which ends this process.
    from gradfit.cli.page import jobs

    def report(progress: str) -> None:
        stop_if_abandoned()
        pipe.send(progress)

    abandon_when(pipe.poll)  # During a job, the only message is the request to stop.
    with suppress(EOFError, OSError):
        for name, files, asked in filter(None, iter(pipe.recv, ...)):
            try:
                answer = jobs.JOBS[name](jobs.Request(files, report, **asked))
            except CancelledError:
                answer = CANCELLED
            except InputError as error:
                answer = {"error": {"message": str(error)}}
            except Exception as error:
                traceback.print_exc()
                answer = {"error": {"message": f"This is a fault in gradfit: {error!r:.300}"}}
            pipe.send(answer)
