"""Callers that stop sending or reading lose their connection, and an answer counts until it has been sent."""

import asyncio
import socket
import time
from collections.abc import Callable
from typing import Any

import uvicorn
from fastapi import FastAPI, Response
from starlette.types import Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from pdvision.api.settings import Settings

CHUNK_BYTES = 2**17  # A connection must move this much within the timeout that `--patience` sets.


class CountedResponse(Response):
    """A response sent a chunk at a time, so that no copy piles up. `sent` is called at the end, however it ends."""

    def __init__(self, whole: Response, sent: Callable[[], None]) -> None:
        super().__init__(whole.body, whole.status_code, whole.headers)
        self._sent = sent

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
            for start in range(0, len(self.body), CHUNK_BYTES):
                chunk = self.body[start : start + CHUNK_BYTES]
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
                await asyncio.sleep(0)
            await send({"type": "http.response.body"})
        finally:
            self.body = b""
            self._sent()


def _protocol_with_timeouts(timeout: float) -> type[H11Protocol]:
    class WithTimeouts(H11Protocol):
        """Drops a caller who sends no request or reads no answer, for whom uvicorn would wait for ever."""

        _reader_timer: asyncio.TimerHandle | None = None

        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            transport.set_write_buffer_limits(0)  # So that `pause_writing` tells of any reader who falls behind.
            self._watch_head(None)

        def _watch_head(self, previous_request: object) -> None:
            def drop_if_idle() -> None:
                if self.cycle is previous_request:
                    self.transport.abort()

            self._head_timer = self.loop.call_later(timeout, drop_if_idle)

        def on_response_complete(self) -> None:
            self._head_timer.cancel()
            self._watch_head(self.cycle)
            super().on_response_complete()

        def pause_writing(self) -> None:
            super().pause_writing()
            self._reader_timer = self.loop.call_later(timeout, self.transport.abort)

        def resume_writing(self) -> None:
            super().resume_writing()
            if self._reader_timer:
                self._reader_timer.cancel()

        def connection_lost(self, exc: Exception | None) -> None:
            super().connection_lost(exc)
            for timer in filter(None, (self._head_timer, self._reader_timer)):
                timer.cancel()

    return WithTimeouts


def http_server(app: FastAPI, settings: Settings) -> uvicorn.Server:
    """Return a server for the app that times out idle callers, and lets its jobs finish before it stops."""
    config = uvicorn.Config(
        app,
        host=settings.host,
        port=settings.port,
        http=_protocol_with_timeouts(settings.patience),
        log_config=None,
        access_log=False,
    )

    class Draining(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            deadline = time.monotonic() + settings.grace - 1  # Cancelling and leaving take the last second.
            await app.state.drain(lambda: self.force_exit or time.monotonic() > deadline)
            config.timeout_graceful_shutdown = max(round(deadline - time.monotonic()), 0)
            await super().shutdown(sockets)

    return Draining(config)
