"""The web server: who may ask, and what. A request names a file only by its number among those opened."""

import secrets
import shutil
import signal
import webbrowser
from contextlib import ExitStack, suppress
from importlib.resources import files
from pathlib import Path
from socketserver import ThreadingMixIn
from tempfile import TemporaryDirectory
from threading import Thread
from typing import IO, Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server

from bottle import BaseRequest, Bottle, HTTPResponse, request, response

from gradfit.cli.outputs import emit, tell
from gradfit.cli.page.examples import example
from gradfit.cli.page.worker import File, Worker
from gradfit.errors import InputError, printable
from gradfit.io.source import name_of, naming, opened

LARGEST_UPLOAD, LARGEST_MESSAGE = 256 << 20, 16 << 20
BaseRequest.MEMFILE_MAX = LARGEST_MESSAGE
KINDS = {".html": "text/html; charset=utf-8", ".css": "text/css", ".js": "text/javascript"}
HEADERS = {
    # Plotly sets styles in line. No script runs but the page's own files.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Server(ThreadingMixIn, WSGIServer):
    daemon_threads, request_queue_size = True, 64  # A browser asks for all the modules at once.


class Quiet(WSGIRequestHandler):
    def log_message(self, *_: Any) -> None:
        """The log would show the token."""


class Session:
    """What outlasts a reload: copies of the opened files, and the page's history, which is its own affair."""

    def __init__(self, folder: Path, worker: Worker) -> None:
        self.folder, self.worker, self.token = folder, worker, secrets.token_urlsafe(24)
        self.files: list[File] = []
        self.history: dict[str, Any] = {"revision": 0}

    def add(self, name: str, content: IO[bytes]) -> dict[str, Any]:
        file = File(self.folder / secrets.token_hex(8), name)
        with file.path.open("wb") as copy:
            shutil.copyfileobj(content, copy)
        self.files.append(file)
        return {"file": self.files.index(file), "files": [file.name for file in self.files]}

    def guard(self) -> None:
        """The token keeps out the machine's other users, and the headers keep out other sites."""
        host, origin = request.get_header("Host"), request.get_header("Origin")
        hosts = [f"{name}:{request.environ['SERVER_PORT']}" for name in ("127.0.0.1", "localhost")]
        is_invited = secrets.compare_digest(request.path.split("/")[1].encode(), self.token.encode())
        if not is_invited or host not in hosts or origin not in (None, f"http://{host}"):
            raise HTTPResponse("Use the address that gradfit open printed.", 403, HEADERS)
        if request.chunked or request.content_length > LARGEST_UPLOAD:
            limit = f"The limit is {LARGEST_UPLOAD >> 20} MiB. Give a larger file to gradfit open FILE."
            raise HTTPResponse(limit, 413, HEADERS)
        response.headers.update(HEADERS)


def application(session: Session) -> Bottle:
    app, root, worker = Bottle(), f"/{session.token}", session.worker
    static = {file.name: file for file in files("gradfit.cli.page").joinpath("static").iterdir()}
    static["plotly.js"] = files("plotly") / "package_data" / "plotly.min.js"
    app.add_hook("before_request", session.guard)

    @app.get([f"{root}/", f"{root}/<name>"])
    def page(name: str = "index.html") -> bytes:
        if name not in static or Path(name).suffix not in KINDS:
            raise HTTPResponse("There is no such file.", 404, HEADERS)
        response.content_type = KINDS[Path(name).suffix]
        return static[name].read_bytes()

    @app.get(f"{root}/session")
    def state() -> dict[str, Any]:
        names = [file.name for file in session.files]
        return {"files": names, "history": session.history, "limit": LARGEST_UPLOAD}

    @app.post(f"{root}/history")
    def remember() -> None:
        session.history = max(request.json, session.history, key=lambda history: history["revision"])

    @app.post(f"{root}/upload")
    def upload() -> dict[str, Any]:
        """The name is only a label."""
        return session.add(printable(request.query.name)[:200] or "data.csv", request.body)

    app.post(f"{root}/example/<name:re:peaks|decay|doses>")(lambda name: session.add(*example(name)))
    app.get(f"{root}/progress")(lambda: {"progress": worker.progress})
    app.post(f"{root}/cancel")(worker.cancel)

    @app.post(f"{root}/<job:re:options|table|fit|picture|report|others|export>")
    def work(job: str) -> Any:
        if isinstance(answer := worker.call(job, session.files, request.json), bytes):
            response.content_type = "application/octet-stream"
        return answer

    return app


def serve(file: str | None, port: int, opens_browser: bool) -> None:
    with ExitStack() as stack:
        session = Session(Path(stack.enter_context(TemporaryDirectory(prefix="gradfit-"))), Worker())
        stack.callback(session.worker.stop)
        if file:
            with naming(file), ExitStack() as reading:
                session.add(name_of(file), opened(file, reading))
        try:
            server = stack.enter_context(make_server("127.0.0.1", port, application(session), Server, Quiet))
        except OSError as error:
            raise InputError(f"Cannot use port {port}: {error.strerror}. Choose another --port.") from None
        for name in {"SIGTERM", "SIGHUP"}.intersection(dir(signal)):  # The copies must not be left behind.
            signal.signal(getattr(signal, name), signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            emit(address := f"http://127.0.0.1:{server.server_port}/{session.token}/")
            tell("Press Ctrl-C to stop.")
            if opens_browser:
                Thread(target=webbrowser.open, args=[address], daemon=True).start()
            server.serve_forever()
