"""The local server. It answers its own page only, and is sent nothing but settings and tables."""

import contextlib
import hashlib
import secrets
import socket
import tempfile
import threading
from collections.abc import AsyncIterator, Mapping
from concurrent.futures import CancelledError
from importlib import resources
from pathlib import Path
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from millpond.builder import panels
from millpond.builder.controls import MAX_SITES, Setup, read_controls
from millpond.builder.form import Form
from millpond.builder.outline import MAX_VALUES, outline
from millpond.builder.training import Training
from millpond.builder.uploads import Upload
from millpond.runtime import progress

HOST = "127.0.0.1"
MAX_UPLOAD = 50_000_000  # Bytes.
_LEAST_ROWS = 12
_KEPT = 4  # Uploads, and trainings. Older ones are forgotten.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".png": "image/png"}
_HEADERS = [
    (b"content-security-policy", b"default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


class Builder:
    """The state of one server. All but the page's own files lies under a secret path that only the page is told."""

    def __init__(self) -> None:
        self.secret = secrets.token_urlsafe()
        self.uploads: dict[str, Upload] = {}
        self.trainings: dict[str, Training] = {}
        self.stop_measuring = threading.Event()

    def app(self, port: int) -> ASGIApp:
        private = [
            Route("/view", self.view),
            Route("/measure", self.measure),
            Route("/upload", self.upload, methods=["POST"]),
            Route("/train", self.train, methods=["POST"]),
            Route("/train/{key}", self.status, methods=["GET", "DELETE"]),
            Route("/train/{key}/{name}", self.result),
        ]
        public = [Route(path, self.page) for path in ("/", "/page.css", "/page.js")]
        routes = [*public, Mount(f"/{self.secret}", routes=private)]
        app = Starlette(routes=routes, exception_handlers={ValueError: _refusal}, lifespan=self._lifespan)
        return _only_own_page(app, port)

    @contextlib.asynccontextmanager
    async def _lifespan(self, _: Starlette) -> AsyncIterator[None]:
        yield
        for training in self.trainings.values():
            training.cancel()
            training.thread.join()

    def page(self, request: Request) -> Response:
        name = request.url.path.strip("/") or "index.html"
        text = (resources.files("millpond.builder") / "page" / name).read_text("utf-8")
        return Response(text.replace("{secret}", self.secret), media_type=_TYPES[Path(name).suffix])

    def view(self, request: Request) -> Response:
        self.stop_measuring.set()
        return JSONResponse(self.describe(request.query_params, measure=False))

    def measure(self, request: Request) -> Response:
        """The view again, with what only the series itself can tell. The next change cancels it."""
        self.stop_measuring = stop = threading.Event()
        with contextlib.suppress(CancelledError), progress.stoppable(stop):
            return JSONResponse(self.describe(request.query_params, measure=True))
        return JSONResponse(None)

    def describe(self, query: Mapping[str, str], *, measure: bool) -> dict[str, Any]:
        form = Form(query)
        try:
            setup = self._setup(form)
            planned = outline(setup, measure=measure)
            shown = {"panels": panels.draw(setup, planned), "awaitsData": planned.awaits_data}
        except ValueError as error:
            shown = {"problem": str(error)}
        # While a file is awaited, most controls are not shown. The address keeps their settings.
        awaited = query.get("system") == "file" and query.get("file") not in self.uploads
        return {
            "query": dict(query) if awaited else form.query,
            "controls": [vars(control) for control in form.controls],
            **shown,
        }

    def _setup(self, form: Form) -> Setup:
        setup = read_controls(form, self.uploads)
        if errors := [control.error for control in form.controls if control.error]:
            raise ValueError(" ".join(errors))
        if setup is None:
            raise ValueError("Choose the file again." if form.given.get("file") else "Choose a file.")
        return setup

    async def upload(self, request: Request) -> Response:
        content = bytearray()
        async for chunk in request.stream():
            content += chunk
            if len(content) > MAX_UPLOAD:
                raise HTTPException(413, f"The builder takes files of up to {MAX_UPLOAD / 1e6:g} MB.")
        name = request.query_params.get("name") or "series.csv"
        key = hashlib.sha256(name.encode() + content).hexdigest()[:16]
        _remember(self.uploads, key, await run_in_threadpool(_read_upload, name, content))
        return JSONResponse(key)

    def train(self, request: Request) -> Response:
        setup, key = self._setup(Form(request.query_params)), secrets.token_urlsafe()
        outline(setup, measure=False)  # Holds the limits.
        for training in list(self.trainings.values()):
            training.cancel("Cancelled, as another tab started training.")
        _remember(self.trainings, key, Training(setup))
        return JSONResponse(key)

    def status(self, request: Request) -> Response:
        training = _found(self.trainings, request.path_params["key"])
        if request.method == "DELETE":
            training.cancel()
        return JSONResponse(training.status)

    def result(self, request: Request) -> Response:
        name = request.path_params["name"]
        content = _found(_found(self.trainings, request.path_params["key"]).files, name)
        return Response(content, media_type=_TYPES.get(Path(name).suffix, "application/octet-stream"))


def _read_upload(name: str, content: bytearray) -> Upload:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "upload")
        path.write_bytes(content)
        upload = Upload.read(path, name, _require_small)
    if (rows := len(upload.frame)) < _LEAST_ROWS:
        raise ValueError(f"{name}: The file has {rows} row(s), a row is a step, and the builder needs {_LEAST_ROWS}.")
    return upload


def _require_small(rows: int, columns: int) -> None:
    if columns > MAX_SITES + 1 or rows * columns > MAX_VALUES:
        raise ValueError(
            f"The file has {rows:,} rows of {columns:,} columns; the builder takes {MAX_SITES} columns beside the "
            f"time, and {MAX_VALUES:,} values."
        )


def _remember(store: dict[str, Any], key: str, value: Any) -> None:
    store.pop(key, None)
    store[key] = value
    for old in list(store)[:-_KEPT]:
        del store[old]


def _found(store: Mapping[str, Any], key: str) -> Any:
    if key not in store:
        raise HTTPException(404, "That result is no longer kept. Train again.")
    return store[key]


def _refusal(_: Request, error: Exception) -> Response:
    return PlainTextResponse(str(error), 400)


def _only_own_page(app: ASGIApp, port: int) -> ASGIApp:
    """Refuse other sites' requests, including those under a name that has been pointed at this computer."""
    hosts = {name + suffix for name in (HOST, "localhost") for suffix in (f":{port}", *[""] * (port == 80))}

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        respond = app
        if scope["type"] == "http":
            headers = Headers(scope=scope)
            own = f"http://{headers.get('host')}"
            foreign = scope["path"] != "/" and headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
            if headers.get("host") not in hosts or headers.get("origin", own) != own or foreign:
                respond = PlainTextResponse("The builder answers only its own page.", 403)
        await respond(scope, receive, send_with_headers)

    return guarded


def listen(port: int) -> socket.socket:
    """A socket on loopback; port 0 takes any free one."""
    listener = socket.create_server((HOST, port))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each answer waits 40 ms for its body.
    return listener


def make_server(listener: socket.socket) -> uvicorn.Server:
    """Start it with `run([listener])`."""
    app = Builder().app(listener.getsockname()[1])
    return uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none", proxy_headers=False))
