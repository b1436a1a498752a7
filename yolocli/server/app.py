"""The routes as one application, and the thread in which it runs."""

import logging
import socket
import threading
from contextvars import copy_context
from typing import Any, Self

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from yolocli.core.errors import YoloError
from yolocli.core.listening import is_loopback, url_of
from yolocli.core.observer import note
from yolocli.server import deepstack, native
from yolocli.server.connection import Impatient
from yolocli.server.refusal import Refusal
from yolocli.server.service import Service, refused

_IDLE_SECONDS = 75  # A camera's program keeps its connection between events.
_LAST_SECONDS = 60


class Server:
    """A server that is running. The end of its `with` block stops it."""

    def __init__(self, service: Service, listener: socket.socket) -> None:
        self.url, self._service = url_of(listener), service
        reach = ", for this machine only (--host changes that)" * is_loopback(listener)
        self._news = f"Serving {', '.join(service.models)} at {self.url}{reach}."
        routes = [service.route(*each) for each in (*native.ROUTES, *deepstack.ROUTES)]
        app = Starlette(routes=routes, exception_handlers={HTTPException: _no_route})

        async def tolerant(scope: Scope, receive: Receive, send: Send) -> None:
            """CodeProject.AI's clients may end a path with a slash, and use any letter case."""
            if (path := scope["path"].rstrip("/").lower()).startswith("/v1/"):
                scope["path"] = path
            await app(scope, receive, send)

        config = uvicorn.Config(
            tolerant,
            http=Impatient,
            h11_max_incomplete_event_size=2**16,
            ws="none",
            lifespan="off",
            log_config=None,
            log_level=logging.ERROR,
            access_log=False,  # A query may hold a key.
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_IDLE_SECONDS,
            timeout_graceful_shutdown=_LAST_SECONDS,
        )
        # Outside the main thread, uvicorn leaves the program's signals alone.
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(
            target=self._server.run, args=[[listener]], daemon=True, context=copy_context()
        )
        self._thread.start()
        while not self._server.started:
            self._thread.join(0.005)
            if not self._thread.is_alive():
                raise YoloError("the server could not start.")

    def __enter__(self) -> Self:
        note(self._news)
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self.wait()

    def stop(self) -> None:
        """Take no more requests, and end once those in hand are answered. This does not wait."""
        self._server.should_exit = True

    def wait(self) -> None:
        """Return when the server has ended."""
        while self._thread.is_alive():
            self._thread.join(0.2)
        self._service.pool.shutdown()


def _no_route(request: Request, error: Any) -> Response:
    response = refused(request, Refusal(error.status_code, f"{error.detail}. See /openapi.json."))
    response.headers.update(error.headers or {})
    return response
