"""The per-request context that endpoint handlers receive."""

import asyncio
import json
import re
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from ipaddress import ip_address, ip_network

import msgspec
from python_multipart.exceptions import FormParserError
from starlette.datastructures import FormData
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from vaiven.agents.agent import Agent
from vaiven.core.errors import Refused, StorageUnavailable
from vaiven.core.parts import sanitize_text
from vaiven.core.quotas import Quota, build_daily_request_quota
from vaiven.core.settings.access import get_origin
from vaiven.core.settings.origins import build_origin_pattern
from vaiven.core.size_limits import TransferTooLarge
from vaiven.engine.conversation import Conversation
from vaiven.engine.credentials import Caller, build_unauthorized_error
from vaiven.engine.engine import Engine
from vaiven.surfaces.http.signed_urls import UrlSigner

_FORWARDING_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip", "via")
_FILE_NAME = re.compile(rb'; *filename="([^"\r\n]*)"')
_FORM_HEAD_BYTES = 4096
_FORM_HEAD_TIMEOUT_SECONDS = 1
_FORM_OVERHEAD_BYTES = 2**16
_UNAUTHENTICATED = Caller("", "")
_RATE_LIMIT_MESSAGE = "That is too many requests for one minute. Wait a moment."


def build_invalid_request(cause: str) -> Refused:
    return Refused("invalid_request", cause)


@dataclass(slots=True)
class RequestContext:
    request: Request
    engine: Engine
    caller: Caller = _UNAUTHENTICATED
    """Set by `authenticate`."""

    @property
    def bearer_token(self) -> str | None:
        scheme, _, value = self.request.headers.get("authorization", "").partition(" ")
        return value.strip() if scheme.lower() == "bearer" else None

    async def authenticate(self) -> None:
        self.caller = await self.engine.credentials.authenticate_bearer(self.bearer_token)
        if self.caller.agent not in self.engine.settings.agents:
            raise build_unauthorized_error("The agent of this key or token no longer exists.")
        self.check_origin(self.caller.agent)
        if self.caller.anonymous:
            self.check_anonymous(self.caller.agent)

    def check_origin(self, agent_name: str) -> None:
        """A browser's request must come from our own pages, or from a site that the agent lists."""
        origin = self.request.headers.get("origin")
        if not origin or self.is_same_origin(origin):
            return
        allowed_origins = self.engine.get_agent(agent_name).settings.access.origins
        if not re.fullmatch(build_origin_pattern(allowed_origins), origin):
            cause = "This site may not use this agent. Add it to the agent's access.origins."
            raise Refused("origin_not_allowed", cause)

    def is_same_origin(self, origin: str) -> bool:
        public_url = self.engine.settings.server.public_url
        if public_url and origin == get_origin(public_url):
            return True
        return origin.partition("://")[2] == self.request.headers.get("host")

    def check_anonymous(self, agent_name: str) -> None:
        settings = self.engine.settings.agents.get(agent_name)
        if settings is None or not settings.access.anonymous:
            raise build_unauthorized_error(
                "This agent takes no anonymous visitors: a key or token is needed."
            )
        self.check_not_forwarded()

    def check_not_forwarded(self) -> None:
        """Reject proxied or remote requests, so that a tunnel cannot expose a loopback server."""
        if self.engine.settings.server.public_url:
            return
        forwarded = any(header in self.request.headers for header in _FORWARDING_HEADERS)
        if forwarded or not _is_loopback(self.client_ip):
            cause = "This server answers its own machine only. Set server.public_url to open it."
            raise Refused("not_public", cause)

    @property
    def client_ip(self) -> str:
        return self.request.client.host if self.request.client else "127.0.0.1"

    def get_agent(self) -> Agent:
        """Return the caller's agent. Raise `not_found` if the path names another."""
        if self.request.path_params.get("agent", self.caller.agent) != self.caller.agent:
            raise Refused("not_found", "There is no such agent.")
        return self.engine.get_agent(self.caller.agent)

    async def get_conversation(self, conversation_id: str | None = None) -> Conversation:
        requested_id = (
            self.request.path_params["id"] if conversation_id is None else conversation_id
        )
        return await self.engine.conversation(
            requested_id, agent=self.caller.agent, owner=self.caller.owner
        )

    def get_quotas(self, is_expensive: bool) -> list[Quota]:
        """Return a visitor's quotas. `is_expensive` (a model or reader runs) adds the daily one."""
        caller = self.caller
        if caller.owner is None:
            return []
        access, agent_name = self.engine.get_agent(caller.agent).settings.access, caller.agent
        name = f"{agent_name} {caller.owner}"
        quotas = [Quota(name, access.visitor_per_minute, 60, _RATE_LIMIT_MESSAGE)]
        if caller.anonymous:
            quotas.append(self.get_ip_quota(agent_name))
        if caller.anonymous and is_expensive:
            limit_message = "This agent has reached its limit for today."
            quotas.append(
                build_daily_request_quota(agent_name, access.anonymous_per_day, limit_message)
            )
        return quotas

    def get_ip_quota(self, agent_name: str) -> Quota:
        limit = self.engine.get_agent(agent_name).settings.access.address_per_minute
        name = f"{agent_name} at {_get_client_network(self.client_ip)}"
        return Quota(name, limit, 60, _RATE_LIMIT_MESSAGE)

    async def read_body(self, max_bytes: int) -> bytes:
        return b"".join([chunk async for chunk in self._stream_body(max_bytes)])

    async def parse_body[T](self, schema: type[T], max_bytes: int | None = None) -> T:
        """Decode the JSON body. By default, `max_bytes` fits the longest text fully escaped."""
        raw_body = await self.read_body(
            max_bytes or self.engine.settings.limits.text_characters * 12 + 2**16
        )
        try:
            return _decode_json(raw_body or b"{}", schema)
        except msgspec.ValidationError as error:
            raise build_invalid_request(f"The body is not what this call takes: {error}") from None
        except (ValueError, RecursionError) as error:
            raise Refused("malformed_json", f"The body is not valid JSON: {error}") from None

    def parse_query[T](self, schema: type[T]) -> T:
        try:
            return msgspec.convert(dict(self.request.query_params), schema, strict=False)
        except msgspec.ValidationError as error:
            raise build_invalid_request(f"The query is not what this call takes: {error}") from None

    @asynccontextmanager
    async def parse_form(self, max_bytes: int) -> AsyncIterator[FormData]:
        """Parse a multipart body with one file of up to `max_bytes`."""
        content_type = self.request.headers.get("content-type", "")
        if not content_type.lower().startswith("multipart/form-data"):
            cause = "Send the file as multipart/form-data, in the field `file`."
            raise build_invalid_request(cause)
        chunks = self._stream_form(max_bytes)
        try:
            form = await MultiPartParser(
                self.request.headers, chunks, max_files=1, max_fields=20
            ).parse()
        except (MultiPartException, FormParserError) as error:
            raise build_invalid_request(f"The multipart body is malformed: {error}") from None
        except OSError as error:
            raise StorageUnavailable from error
        try:
            yield form
        finally:
            await form.close()

    async def _stream_form(self, max_file_bytes: int) -> AsyncGenerator[bytes]:
        head = b""
        try:
            async for chunk in self._stream_body(max_file_bytes + _FORM_OVERHEAD_BYTES):
                head += chunk[: _FORM_HEAD_BYTES - len(head)]
                yield chunk
        except Refused as error:
            if error.code != "body_too_large":
                raise
            match = _FILE_NAME.search(head or await self._read_form_head())
            file_name = match[1].decode(errors="replace") if match else ""
            raise TransferTooLarge(max_file_bytes, file_name) from None

    async def _read_form_head(self) -> bytes:
        """Read a body that its Content-Length already rules out, only up to the file's name."""
        head = b""
        with suppress(TimeoutError, Refused):
            async with asyncio.timeout(_FORM_HEAD_TIMEOUT_SECONDS):
                async for chunk in self.request.stream():
                    head += chunk[: _FORM_HEAD_BYTES - len(head)]
                    if len(head) == _FORM_HEAD_BYTES or _FILE_NAME.search(head):
                        break
        return head

    async def _stream_body(self, max_bytes: int) -> AsyncGenerator[bytes]:
        content_length, size = self.request.headers.get("content-length", ""), 0
        too_large = content_length.isdecimal() and int(content_length) > max_bytes
        if not too_large:
            async for chunk in self.request.stream():
                size += len(chunk)
                if too_large := size > max_bytes:
                    break
                yield chunk
        if too_large:
            limit = round(max_bytes / 2**20, 2 if max_bytes < 2**22 else 0)
            cause = f"The request is larger than the limit of {limit:g} MB."
            raise Refused("body_too_large", cause)

    @property
    def base_url(self) -> str:
        """The app's external URL, including its mount prefix."""
        prefix = self.request.scope.get("root_path", "")
        if public_url := self.engine.settings.server.public_url:
            return f"{public_url.rstrip('/').removesuffix(prefix)}{prefix}"
        return f"{self.request.scope['scheme']}://{self.request.headers['host']}{prefix}"

    def get_url_signer(self, conversation_id: str) -> UrlSigner:
        return UrlSigner(self.engine.credentials, self.base_url, conversation_id)


def _decode_json[T](raw_body: bytes, schema: type[T]) -> T:
    if b"\\ud" in raw_body or b"\\uD" in raw_body:
        # JavaScript can send a lone surrogate after slicing a string, which msgspec rejects.
        raw_body = sanitize_text(json.dumps(json.loads(raw_body), ensure_ascii=False)).encode()
    return msgspec.json.decode(raw_body, type=schema)


def _is_loopback(client_ip: str) -> bool:
    try:
        return ip_address(client_ip.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return True  # Not a network peer: a test client, in this process.


def _get_client_network(client_ip: str) -> str:
    """Return the rate-limit key for `client_ip`: its /64 for IPv6, one subscriber's range."""
    client_ip = client_ip.removeprefix("::ffff:")
    try:
        return str(ip_network(f"{client_ip}/64", strict=False)) if ":" in client_ip else client_ip
    except ValueError:
        return client_ip
