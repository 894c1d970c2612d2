"""Keep-alive HTTP connections to one model server, with minimal per-token overhead."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import aiohttp
import msgspec

from vaiven.http_client import create_session
from vaiven.models.errors import ProviderError, build_model_error

MAX_EVENT_BYTES = 64_000_000
"""One event may carry a whole image."""

_MAX_ERROR_BYTES = 256_000
_CONNECT_TIMEOUT_SECONDS = 10
_EOF_TIMEOUT_SECONDS = 0.05
_DISCONNECT_ERRORS = (
    aiohttp.ServerDisconnectedError,
    aiohttp.ClientOSError,
    aiohttp.ClientConnectionResetError,
)


class ResponseStream:
    """A streaming response body with an idle timeout.\naiohttp's read timeout sets a timer for
    every packet. This sets one per timeout period."""

    def __init__(
        self, response: aiohttp.ClientResponse, model_name: str, timeout_seconds: float
    ) -> None:
        self.response = response
        self._content = response.content
        self._model_name = model_name
        self._timeout_seconds = timeout_seconds
        self._loop = asyncio.get_running_loop()
        self._waiting_since: float | None = None
        self._timeout_started_at = self._loop.time()
        self._timer = self._loop.call_later(timeout_seconds, self._check_idle_timeout)

    async def read(self, reset_timeout: bool = True) -> bytes:
        """Return the available bytes, or `b""` at EOF.

        `reset_timeout` is false if the previous read held only heartbeats.
        """
        if reset_timeout:
            self._timeout_started_at = self._loop.time()
        self._waiting_since = self._timeout_started_at
        try:
            data = await self._content.readany()
        except TimeoutError:
            detail = (
                f"models.{self._model_name}: no content for {self._timeout_seconds:g} s during the "
                "reply"
            )
            raise build_model_error("model_timeout", detail) from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            raise build_model_error(
                "model_cut_off", f"models.{self._model_name}: {type(error).__name__}"
            ) from None
        self._waiting_since = None
        return data

    async def read_all(self, max_bytes: int) -> bytes:
        buffer, data = bytearray(), b""
        while len(buffer) < max_bytes and (data := await self.read(not data.isspace())):
            buffer += data
        return bytes(buffer)

    async def wait_for_eof(self) -> None:
        """Wait briefly for EOF, which may follow the last event, so the connection is reusable."""
        if not self._content.is_eof():
            with suppress(TimeoutError, aiohttp.ClientError):
                async with asyncio.timeout(_EOF_TIMEOUT_SECONDS):
                    await self._content.wait_eof()

    def close(self) -> None:
        """Close the connection, unless it reached EOF and is already back in the pool."""
        self._timer.cancel()
        self.response.close()

    def _check_idle_timeout(self) -> None:
        waiting_since = self._waiting_since
        remaining_seconds = self._timeout_seconds - (
            0 if waiting_since is None else self._loop.time() - waiting_since
        )
        if remaining_seconds > 0.001:
            self._timer = self._loop.call_later(remaining_seconds, self._check_idle_timeout)
        else:
            self._content.set_exception(TimeoutError())


class ConnectionPool:
    def __init__(self, model_name: str, base_url: str, timeout_seconds: float) -> None:
        self._model_name = model_name
        self._base_url = base_url
        self._timeout_seconds = timeout_seconds
        self._sessions: dict[bool, aiohttp.ClientSession] = {}
        self._has_connected = False

    async def post(self, url: str, data: bytes, headers: Mapping[str, str]) -> ResponseStream:
        """Return a 200's stream, which the caller must close; else raise `ProviderError`."""
        try:
            async with asyncio.timeout(self._timeout_seconds):
                response = await self._send_request(url, data, headers)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            cause = f"cannot connect ({type(error).__name__}); check base_url and the server"
            raise build_model_error(
                "model_unavailable", f"models.{self._model_name}: {cause}"
            ) from None
        except TimeoutError:
            detail = f"models.{self._model_name}: no response in {self._timeout_seconds:g} s"
            raise build_model_error("model_timeout", detail) from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            detail = f"models.{self._model_name}: {type(error).__name__}"
            raise build_model_error("model_unavailable", detail) from None
        self._has_connected = True
        body = ResponseStream(response, self._model_name, self._timeout_seconds)
        if response.status == 200:
            return body
        try:
            error_body = await body.read_all(_MAX_ERROR_BYTES)
        finally:
            body.close()
        raise ProviderError.from_response(response.status, error_body, response.headers)

    async def fetch_json(
        self, url: str, headers: Mapping[str, str], timeout_seconds: float, json_body: Any = None
    ) -> Any:
        """Return the decoded JSON; `{}` for a missing endpoint; None if unavailable or slow."""
        method = "GET" if json_body is None else "POST"
        try:
            async with (
                asyncio.timeout(timeout_seconds),
                self._get_session(force_close=True).request(
                    method, url, headers=headers, json=json_body, allow_redirects=False
                ) as response,
            ):
                if response.status == 429 or response.status in (500, 502, 503, 504):
                    return None
                return msgspec.json.decode(await response.read()) if response.ok else {}
        except TimeoutError, aiohttp.ClientError, OSError:
            return None
        except ValueError, RecursionError:
            return {}

    async def close(self) -> None:
        sessions, self._sessions = self._sessions, {}
        for session in sessions.values():
            await session.close()

    async def _send_request(
        self, url: str, data: bytes, headers: Mapping[str, str]
    ) -> aiohttp.ClientResponse:
        may_be_stale = self._has_connected
        options: dict[str, Any] = {"data": data, "headers": headers, "allow_redirects": False}
        try:
            return await self._get_session(force_close=False).post(url, **options)
        except _DISCONNECT_ERRORS as error:
            if not may_be_stale or isinstance(error, aiohttp.ClientConnectorError):
                raise
        # The server closed a keep-alive connection. The others in the pool may be stale too.
        return await self._get_session(force_close=True).post(url, **options)

    def _get_session(self, force_close: bool) -> aiohttp.ClientSession:
        if force_close not in self._sessions:
            self._sessions[force_close] = create_session(
                self._base_url,
                connector=aiohttp.TCPConnector(limit=0, force_close=force_close),
                timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_TIMEOUT_SECONDS),
                # A proxy that compresses a stream also buffers its tokens.
                headers={"Accept-Encoding": "identity", "User-Agent": "vaiven"},
            )
        return self._sessions[force_close]
