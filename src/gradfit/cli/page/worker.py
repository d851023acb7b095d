"""The process that does the work. A compiled loop cannot be interrupted, but a process can be replaced."""

import multiprocessing
import signal
import time
import traceback
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

from gradfit.errors import InputError

# Seconds for which obsolete work may go on. A new process takes about as long to start.
GRACE = 1.5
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
            due, self.progress, failure = time.monotonic() + GRACE, "Starting", CANCELLED
            try:
                self.pipe.send(job)
                while generation == self.generation or time.monotonic() < due:
                    if self.pipe.poll(0.05):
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

    with suppress(EOFError, OSError):
        while True:
            name, files, asked = pipe.recv()
            try:
                answer = getattr(jobs, name)(jobs.Request(files, pipe.send, **asked))
            except InputError as error:
                answer = {"error": {"message": str(error)}}
            except Exception as error:
                traceback.print_exc()
                answer = {"error": {"message": f"This is a fault in gradfit: {error!r:.300}"}}
            pipe.send(answer)
