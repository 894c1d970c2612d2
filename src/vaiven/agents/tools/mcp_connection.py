"""One connection to an MCP server, over stdio or streamable HTTP."""

import asyncio
import os
import sys
from contextlib import AsyncExitStack
from pathlib import Path

import httpx2
from mcp import Client, MCPError, StdioServerParameters
from mcp.client import Transport
from mcp.client.stdio import DEFAULT_INHERITED_ENV_VARS, stdio_client
from mcp.client.streamable_http import streamable_http_client

from vaiven.agents.tools.secrets import SecretRedactor, build_auth_headers
from vaiven.core.settings.tools import ToolSettings
from vaiven.environment import read_secret
from vaiven.http_client import build_httpx_options
from vaiven.tasks import BackgroundTasks

_MAX_EVENT_BYTES = 100 * 2**20
"""The largest part in base64, plus a margin."""


class McpConnector:
    """Reads the secrets eagerly, so that a missing one is a `SettingsError`."""

    def __init__(self, settings: ToolSettings, base_directory: Path) -> None:
        self._settings, self._base_directory = settings, base_directory
        self._headers = build_auth_headers(settings)
        self._secret_env = {
            name: read_secret(source_name) for name, source_name in settings.secrets_env.items()
        }
        self.redactor = SecretRedactor(
            [*self._headers.values(), *self._secret_env.values()], settings.url
        )

    async def connect(self, stack: AsyncExitStack) -> Client:
        if not (url := self._settings.url):
            # A subprocess needs a file descriptor, which `sys.stderr` lacks in a notebook.
            stdio_transport = stdio_client(
                self._build_stdio_parameters(), sys.__stderr__ or sys.stderr
            )
            return await stack.enter_async_context(_create_client(stdio_transport))
        timeout = httpx2.Timeout(None, connect=10)
        http_client = httpx2.AsyncClient(
            headers=self._headers, timeout=timeout, **build_httpx_options(url)
        )
        transport = streamable_http_client(
            url,
            http_client=await stack.enter_async_context(http_client),
            max_sse_event_size=_MAX_EVENT_BYTES,
            keep_open_on_network_error=True,
        )
        return await stack.enter_async_context(_create_client(transport))

    def _build_stdio_parameters(self) -> StdioServerParameters:
        settings = self._settings
        # Blank the variables that the SDK inherits by default. Windows requires them.
        env = dict.fromkeys(DEFAULT_INHERITED_ENV_VARS if os.name == "posix" else (), "")
        env |= {name: os.environ[name] for name in settings.inherit_env if name in os.environ}
        env |= settings.env | self._secret_env
        program, *arguments = settings.command
        return StdioServerParameters(
            command=program, args=arguments, env=env, cwd=self._base_directory
        )


class McpConnection:
    """Runs in its own task, because the SDK's context must exit in the task that entered it."""

    def __init__(self, connector: McpConnector, tasks: BackgroundTasks) -> None:
        self._client: Client | None = None
        self._error: Exception = ConnectionError()
        self._connect_finished = asyncio.Event()
        self._closing = asyncio.Event()
        self._task = tasks.start(self._run_connection(connector))

    async def get_client(self) -> Client:
        await self._connect_finished.wait()
        if self._client is None:
            raise self._error
        return self._client

    def close(self) -> None:
        self._closing.set()
        if not self._connect_finished.is_set():
            self._task.cancel()

    async def _run_connection(self, connector: McpConnector) -> None:
        try:
            async with AsyncExitStack() as stack:
                self._client = await connector.connect(stack)
                self._connect_finished.set()
                await self._closing.wait()
        except Exception as error:
            self._error = error
        finally:
            self._client = None
            self._connect_finished.set()


def _create_client(transport: Transport) -> Client:
    # A result that violates its `outputSchema` still comes from a call that ran.
    return Client(transport, cache=None, validate_tool_results=False)


def describe_error(error: BaseException) -> str:
    """Describe `error` by type only, because its text may contain a URL with a key."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return f"MCP error {error.code}" if isinstance(error, MCPError) else type(error).__name__
