"""Server-sent events with heartbeats for proxies, closed when a client disconnects or stalls."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import AbstractContextManager, aclosing, nullcontext, suppress

import msgspec
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from vaiven.core.errors import Refused
from vaiven.surfaces.http.request_context import RequestContext
from vaiven.tasks import log_failure

HEARTBEAT_SECONDS = 15
_HEARTBEATS_PER_AUTH_CHECK = 4
_MAX_STREAMS_PER_VISITOR = 50
_MAX_STREAMS_PER_IP = 1000
_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-store, no-transform"),
    (b"x-accel-buffering", b"no"),
]


def encode_frame(data: object) -> bytes:
    return b"data: %b\n\n" % msgspec.json.encode(data)


def reserve_stream_slot(context: RequestContext) -> AbstractContextManager[None]:
    """Count an open stream against the per-visitor and per-IP limits."""
    caller = context.caller
    limits = {f"{caller.agent} {caller.owner}": _MAX_STREAMS_PER_VISITOR} if caller.owner else {}
    if caller.anonymous:
        limits[context.get_ip_quota(caller.agent).name] = _MAX_STREAMS_PER_IP
    return context.engine.limiter.reserve_stream_slot(limits)


class EventStream(Response):
    def __init__(
        self,
        frames: AsyncGenerator[bytes],
        reauthorize: Callable[[], Awaitable[None]] | None = None,
        heartbeat: bytes = b":\n\n",
        stream_slot: AbstractContextManager[None] | None = None,
    ) -> None:
        """`reauthorize` runs once a minute, and ends the stream by raising `Refused`."""
        self.status_code = 200
        self.raw_headers = list(_HEADERS)
        self._frames = frames
        self._reauthorize = reauthorize
        self._heartbeat = heartbeat
        self._stream_slot = stream_slot or nullcontext()
        self._frame_count = 0
        self._is_sending = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        if scope["method"] == "HEAD":
            await send({"type": "http.response.body"})
            return
        await self._send_frame(send, self._heartbeat)
        tasks = [
            asyncio.create_task(self._send_frames(send)),
            asyncio.create_task(_wait_for_disconnect(receive)),
        ]
        try:
            with self._stream_slot, suppress(TimeoutError, Refused, OSError):
                await self._send_heartbeats(send, tasks)
        finally:
            for task in tasks:
                task.cancel()
        with suppress(TimeoutError, OSError):
            async with asyncio.timeout(1):
                await send({"type": "http.response.body"})

    async def _send_heartbeats(self, send: Send, tasks: list[asyncio.Task[None]]) -> None:
        heartbeat_count = 0
        while True:
            previous_state = (self._frame_count, self._is_sending)
            done, _ = await asyncio.wait(
                tasks, timeout=HEARTBEAT_SECONDS, return_when="FIRST_COMPLETED"
            )
            if done or previous_state == (self._frame_count, True):
                return
            heartbeat_count += 1
            if self._reauthorize and heartbeat_count % _HEARTBEATS_PER_AUTH_CHECK == 0:
                await self._reauthorize()
            if not self._is_sending:
                async with asyncio.timeout(HEARTBEAT_SECONDS):
                    await self._send_frame(send, self._heartbeat)

    async def _send_frames(self, send: Send) -> None:
        try:
            async with aclosing(self._frames) as frames:
                async for frame in frames:
                    self._is_sending = True
                    await send({"type": "http.response.body", "body": frame, "more_body": True})
                    self._is_sending = False
                    self._frame_count += 1
        except Refused, OSError:
            pass  # The client reconnects and resumes.
        except Exception as error:
            log_failure("An event stream failed", error)

    async def _send_frame(self, send: Send, frame: bytes) -> None:
        await send({"type": "http.response.body", "body": frame, "more_body": True})


async def _wait_for_disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
