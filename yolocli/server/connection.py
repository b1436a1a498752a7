"""Limits on a connection that uvicorn does not set, so that no client can hold one for ever."""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

HEADER_SECONDS, BODY_SECONDS = 10.0, 30.0
_HEADER_BYTES = 2**16


class Impatient(HttpToolsProtocol):
    _deadline: asyncio.TimerHandle | None = None
    _header_bytes: int | None = 0  # None while a body is coming.

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._allow(HEADER_SECONDS)

    def connection_lost(self, exc: Exception | None) -> None:
        self._allow(None)
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        if self._header_bytes is not None:
            if self._header_bytes > _HEADER_BYTES:
                self.transport.abort()
                return
            self._header_bytes += len(data)
            if not self._deadline:  # Even a blank line stops uvicorn's own timer.
                self._allow(HEADER_SECONDS)
        super().data_received(data)

    def on_headers_complete(self) -> None:
        self._header_bytes = None
        self._allow(BODY_SECONDS)
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._header_bytes = 0
        self._allow(None)
        super().on_message_complete()

    def pause_writing(self) -> None:
        self._allow(BODY_SECONDS)
        super().pause_writing()

    def resume_writing(self) -> None:
        self._allow(None)
        super().resume_writing()

    def _allow(self, seconds: float | None) -> None:
        if self._deadline:
            self._deadline.cancel()
        self._deadline = self.loop.call_later(seconds, self.transport.abort) if seconds else None
