"""What every route shares: the models, the queue before them, and the counts."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from yolocli.core.errors import YoloError, warn
from yolocli.core.result import Result
from yolocli.inference.classifier import Classification
from yolocli.media.images import Pixels
from yolocli.server.guard import Guard
from yolocli.server.models import Asked, Served, decoded
from yolocli.server.refusal import Refusal
from yolocli.server.uploads import Upload, Uploads

type Handler = Callable[[Service, Request], Awaitable[Response]]

_GONE = 499  # nginx's number for a client that left before its answer.


class Service:
    def __init__(
        self,
        models: dict[str, Served],
        key: str | None,
        queue: int,
        most_bytes: int,
        most_pixels: int,
    ) -> None:
        self.models, self.guard, self.registry = models, Guard(key), CollectorRegistry()
        self._most_pixels = most_pixels
        # A form is read before its key is known, so it must not use up the others' room.
        self._uploads, self._forms = Uploads(most_bytes), Uploads(most_bytes)
        workers = max(model.workers for model in models.values())
        self.pool, self._turns = ThreadPoolExecutor(workers, "yolocli"), asyncio.Semaphore(workers)
        self._room, self._in_hand = workers + queue, 0
        own = self.registry
        self._requests = Counter("yolocli_requests", "Answers.", ["route", "status"], registry=own)
        self._seconds = Histogram(
            "yolocli_request_seconds", "Time to answer.", ["route"], registry=own
        )
        self._images = Counter("yolocli_images", "Images that were run.", ["model"], registry=own)
        Gauge("yolocli_images_in_hand", "Running or waiting.", registry=own).set_function(
            lambda: self._in_hand
        )

    def route(self, method: str, path: str, handler: Handler) -> Route:
        """Put the guard, the errors and the counts around a handler."""

        async def endpoint(request: Request) -> Response:
            started = time.perf_counter()
            try:
                self.guard.check_site(request)
                response = await handler(self, request)
            except Refusal as refusal:
                response = refused(request, refusal)
            except ClientDisconnect:
                response = Response(status_code=_GONE)
            except Exception as error:  # The client learns nothing of the server's files.
                warn(f"a request failed: {error!r}")
                response = refused(
                    request, Refusal(500, "the server failed. Its log has the cause.")
                )
            self._requests.labels(path, response.status_code).inc()
            self._seconds.labels(path).observe(time.perf_counter() - started)
            return response

        return Route(path, endpoint, methods=[method])

    def model(self, name: str | None, detector: bool) -> Served:
        """Return the model of this name, or else the first of the right kind."""
        fitting = {
            k.casefold(): each for k, each in self.models.items() if each.is_detector == detector
        }
        found = fitting.get(name.casefold()) if name else next(iter(fitting.values()), None)
        if not found:
            kind, other = ("detector", "/classify") if detector else ("classifier", "/detect")
            hint = f"That model is for {other}." if name in self.models else "/models lists them."
            raise Refusal(404, f"there is no such {kind} here. {hint}")
        return found

    @asynccontextmanager
    async def upload(self, request: Request, key_in_form: bool = False) -> AsyncIterator[Upload]:
        if not key_in_form:
            self.guard.check_key(request)
        self._check_room()
        async with (self._forms if key_in_form else self._uploads).read(request) as upload:
            if key_in_form:
                self.guard.check_key(request, upload.fields.get("api_key"))
            yield upload

    async def run[R](
        self,
        request: Request,
        model: Served,
        image: bytes,
        asked: Asked,
        finish: Callable[[Pixels, Result | Classification], R],
    ) -> R:
        """Wait for a turn, and then decode, run and `finish` in a thread."""

        def work() -> R:
            pixels = decoded(image, self._most_pixels)
            try:
                return finish(pixels, model.run(pixels, asked, crowded=self._in_hand > 1))
            except YoloError as error:
                if error.where:  # It is the model's fault, and not the request's.
                    raise
                raise Refusal(400, error.problem) from None

        if not image:
            raise Refusal(400, "there is no image. Send it as the body, or as a multipart file.")
        self._check_room()
        self._in_hand += 1
        try:
            has_to_wait = self._turns.locked()
            async with self._turns:
                if has_to_wait and await request.is_disconnected():
                    raise ClientDisconnect
                answer = await asyncio.get_running_loop().run_in_executor(self.pool, work)
        finally:
            self._in_hand -= 1
        self._images.labels(model.name).inc()
        return answer

    def _check_room(self) -> None:
        if self._in_hand >= self._room:
            raise Refusal(503, "the queue is full. Try again.")


def as_json(content: object, status: int = 200) -> Response:
    return Response(json.dumps(content), status, media_type="application/json")


def refused(request: Request, refusal: Refusal) -> Response:
    """DeepStack's clients get its shape of error."""
    theirs = {"success": False, "duration": 0} if request.scope["path"].startswith("/v1/") else {}
    response = as_json({"error": refusal.cause} | theirs, refusal.status)
    response.headers.update(
        {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(refusal.status, {})
    )
    return response


def number(fields: dict[str, str], name: str, high: float = 1) -> float | None:
    """Read a field from 0 to `high`. Some clients write a decimal comma."""
    if not (text := fields.get(name, "").strip()):
        return None
    with suppress(ValueError):
        if 0 <= (value := float(text.replace(",", "."))) <= high:
            return value
    raise Refusal(400, f"{name} must be a number from 0 to {high:g}.")
