"""Uvicorn's HTTP/1.1 protocol, with limits on header size and on clients that stall.

These cannot be enforced by an ASGI app, which sees a request only after its headers are parsed
and has no way to drop a connection's unsent data.
"""

import asyncio
from typing import override

import msgspec
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

MAX_HEADER_BYTES = 64 * 1024
STALL_TIMEOUT_SECONDS = 30.0
"""The time allowed for a request's headers, and for a pause in a request or response body."""
MIN_BODY_BYTES_PER_SECOND = 500
_CHECKS_PER_TIMEOUT = 6


class LimitedHttpProtocol(HttpToolsProtocol):
    """One periodic check per connection, so that writing a token costs nothing extra."""

    _check_timer: asyncio.TimerHandle
    _header_bytes = 0
    """Bytes received since the parser last completed a header block or passed on body data."""
    _read_deadline: float | None = None
    _last_write_progress = 0.0
    _unsent_bytes = 0

    @override
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._reset_read_deadline()
        self._last_write_progress = self.loop.time()
        self._schedule_check()

    @override
    def connection_lost(self, exc: Exception | None) -> None:
        self._check_timer.cancel()
        super().connection_lost(exc)

    @override
    def data_received(self, data: bytes | memoryview) -> None:
        if self._read_deadline is None:
            self._reset_read_deadline()
        # The parser buffers a header with no callback, so it is never fed more than the limit.
        remaining = memoryview(data)
        while remaining and not self.transport.is_closing():
            chunk = remaining[: MAX_HEADER_BYTES - self._header_bytes]
            remaining = remaining[len(chunk) :]
            self._header_bytes += len(chunk)
            super().data_received(chunk)
            if self._header_bytes >= MAX_HEADER_BYTES:
                message = f"The request's headers are over {MAX_HEADER_BYTES // 1024} KB."
                self._reject_request(431, "headers_too_large", message)

    @override
    def on_headers_complete(self) -> None:
        self._header_bytes = 0
        self._reset_read_deadline()
        super().on_headers_complete()

    @override
    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        if self._read_deadline is not None:
            extended = self._read_deadline + len(body) / MIN_BODY_BYTES_PER_SECOND
            self._read_deadline = min(extended, self.loop.time() + STALL_TIMEOUT_SECONDS)
        super().on_body(body)

    @override
    def on_message_complete(self) -> None:
        self._header_bytes = 0
        # Uvicorn sets no keep-alive timer when a body ends after its response.
        is_idle = self.cycle is not None and self.cycle.response_complete
        self._read_deadline = self.loop.time() + self.timeout_keep_alive if is_idle else None
        super().on_message_complete()

    @override
    def resume_writing(self) -> None:
        self._last_write_progress = self.loop.time()
        super().resume_writing()

    def _reset_read_deadline(self) -> None:
        self._read_deadline = self.loop.time() + STALL_TIMEOUT_SECONDS

    def _schedule_check(self) -> None:
        delay = STALL_TIMEOUT_SECONDS / _CHECKS_PER_TIMEOUT
        self._check_timer = self.loop.call_later(delay, self._check_timeouts)

    def _check_timeouts(self) -> None:
        self._schedule_check()
        now, unsent_bytes = self.loop.time(), self.transport.get_write_buffer_size()
        if not unsent_bytes or unsent_bytes < self._unsent_bytes:
            self._last_write_progress = now
        self._unsent_bytes = unsent_bytes
        if now - self._last_write_progress > STALL_TIMEOUT_SECONDS:
            self.transport.abort()  # `close` would wait until the client has read the buffer.
        elif self._read_deadline is not None:
            if self._is_client_waiting():
                self._reset_read_deadline()
            elif now > self._read_deadline:
                message = "The request stalled before it was complete."
                self._reject_request(408, "request_timeout", message)

    def _is_client_waiting(self) -> bool:
        """Whether the server, and not the client, is the cause of a pause in the input."""
        cycle = self.cycle
        if cycle is None or cycle.response_complete:
            return False
        return self.flow.read_paused or cycle.waiting_for_100_continue or not cycle.more_body

    def _reject_request(self, status: int, code: str, message: str) -> None:
        if self.transport.is_closing():
            return
        cycle = self.cycle
        has_new_request = self.scope is not None and (not cycle or cycle.scope is not self.scope)
        if cycle and not cycle.response_complete:
            cycle.disconnected = True
            can_respond = not cycle.response_started
        else:
            can_respond = has_new_request
        if can_respond:
            body = msgspec.json.encode({"error": {"code": code, "message": message}})
            headers = b"content-type: application/json\r\nconnection: close\r\ncontent-length: %d"
            self.transport.write(STATUS_LINE[status] + headers % len(body) + b"\r\n\r\n" + body)
        self.transport.close()
