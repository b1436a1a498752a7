"""Limits on a connection that uvicorn does not set, so that no client can hold one for ever."""

import asyncio
from typing import Any

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

PAUSE_SECONDS, REQUEST_SECONDS = 5.0, 30.0


# httptools is a little quicker, but drops the body of a request that offers an upgrade to HTTP/2.
class Impatient(H11Protocol):
    _timer: asyncio.TimerHandle | None = None
    _end: float | None = None  # By when the request that is coming must be whole.

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._allow(PAUSE_SECONDS)

    def connection_lost(self, exc: Exception | None) -> None:
        self._allow(None)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        now = self.loop.time()
        self._end = self._end or now + REQUEST_SECONDS
        is_coming = self.conn.their_state in (h11.IDLE, h11.SEND_BODY)
        self._allow(min(PAUSE_SECONDS, self._end - now) if is_coming else None)

    def on_response_complete(self) -> None:
        self._end = None
        super().on_response_complete()

    def pause_writing(self) -> None:
        self._allow(REQUEST_SECONDS)
        super().pause_writing()

    def resume_writing(self) -> None:
        self._allow(None)
        super().resume_writing()

    def _allow(self, seconds: float | None) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = (
            None if seconds is None else self.loop.call_later(seconds, self.transport.abort)
        )
