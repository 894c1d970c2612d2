"""The fake provider server: scripted replies, recorded requests and injected failures."""

import asyncio
import itertools
import json
from dataclasses import dataclass, field

from aiohttp import web

KEY = "sk-test-SECRETKEY"


@dataclass
class Reply:
    tokens: tuple = ("Hello", " there", ".")
    calls: tuple = ()
    """Pairs of a name and its arguments."""
    thought: str = ""
    image: bytes = b""
    samples: bytes = b""
    ending: str = "stop"
    """Or `length` or `filtered`."""
    status: int = 200
    error: str = ""
    """An error message: the response if `status` is not 200, else an event after the tokens."""
    headers: dict = field(default_factory=dict)
    then: str = ""
    """Instead of finishing: `drop` the connection, `end` the body, `hang`, or `heartbeat`."""
    error_body: dict | None = None
    """The body of an error status, instead of the protocol's own."""
    commentary: tuple = ()
    """Tokens of OpenAI's `commentary` phase, before the answer."""
    cached_tokens: int = 0
    raw: tuple | None = None
    """Raw byte chunks to send instead of the protocol's events."""


def encode_sse_event(data, name=None):
    name_line = f"event: {name}\n" if name else ""
    return f"{name_line}data: {json.dumps(data, ensure_ascii=False)}\n\n".encode()


def split_in_half(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


class InvalidRequestError(Exception):
    """The provider would respond with status 400."""


def check_rule(condition, message):
    if not condition:
        raise InvalidRequestError(message)


class FakeProviderServer:
    def __init__(self, protocol):
        self.protocol = protocol
        self.replies = []
        self.pages = {}
        """JSON responses, or status codes, for other paths."""
        self.requests = []
        self.headers = []
        self.connections = []
        self.validation_errors = []
        self.extra_check = lambda body: None
        self.abandoned = asyncio.Event()

    async def __aenter__(self):
        app = web.Application(client_max_size=200_000_000)
        app.router.add_post(self.protocol.PATH, self._handle_request)
        app.router.add_route("*", "/{other:.*}", self._handle_page)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=2048).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}{self.protocol.BASE_PATH}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def _handle_page(self, request):
        page = self.pages.get(request.path, 404)
        return web.Response(status=page) if isinstance(page, int) else web.json_response(page)

    def _build_error_response(self, status, message, headers=None):
        body = self.protocol.build_error_body(status, message)
        return web.json_response(body, status=status, headers=headers)

    async def _handle_request(self, request):
        body = await request.json()
        self.requests.append(body)
        self.headers.append(request.headers)
        self.connections.append(request.transport)
        if request.content_length > self.protocol.MAX_REQUEST_BYTES:
            return self._build_error_response(413, "Request exceeds the maximum size")
        if self.protocol.get_api_key(request.headers) != KEY:
            return self._build_error_response(
                401, f"Incorrect API key provided: {dict(request.headers)}"
            )
        try:
            self.protocol.validate_request(body)
            self.extra_check(body)
        except InvalidRequestError as error:
            self.validation_errors.append(str(error))
            return self._build_error_response(400, str(error))
        reply = self.replies.pop(0) if self.replies else Reply()
        if reply.error_body:
            return web.json_response(reply.error_body, status=reply.status)
        if reply.status != 200:
            return self._build_error_response(reply.status, reply.error, reply.headers)
        return await self._stream_reply(request, body, reply)

    async def _stream_reply(self, request, body, reply):
        if reply.then == "drop" and not reply.tokens:
            request.transport.abort()
            return web.Response()
        chunks = list(self.protocol.build_events(reply, body) if reply.raw is None else reply.raw)
        if (reply.then or reply.error) and reply.raw is None:
            chunks = chunks[: self.protocol.OPENING_EVENT_COUNT + len(reply.tokens)]
        if reply.error:
            chunks.append(self.protocol.encode_error_event(reply.error))
        headers = {"Content-Type": "text/event-stream", **reply.headers}
        response = web.StreamResponse(headers=headers)
        await response.prepare(request)
        for chunk in chunks:
            await response.write(chunk)
            await asyncio.sleep(0)
        if reply.then == "drop":
            await asyncio.sleep(0.05)
            request.transport.abort()
        elif reply.then == "heartbeat":
            for heartbeat in itertools.cycle((b": keep-alive\n\n", self.protocol.HEARTBEAT)):
                await response.write(heartbeat)
                await asyncio.sleep(0.02)
        elif reply.then == "hang":
            try:
                await asyncio.Event().wait()
            finally:
                self.abandoned.set()
        return response
