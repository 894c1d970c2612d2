"""The tools of an MCP server, which may be unavailable at startup or restart at any time."""

import asyncio
import hashlib
import logging
import re
import time
from base64 import b64decode, b64encode
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, Literal
from urllib.parse import quote, unquote, urlsplit

from mcp import Client, MCPError, types

from vaiven.agents.attempt import AttemptContext
from vaiven.agents.tools.arguments import parse_json
from vaiven.agents.tools.base import (
    Attachment,
    OutputContent,
    ToolContext,
    ToolError,
    ToolResult,
    ToolUnreachableError,
    serialize_value,
)
from vaiven.agents.tools.files import build_reference_schema, resolve_file_arguments
from vaiven.agents.tools.mcp_connection import McpConnection, McpConnector, describe_error
from vaiven.core.settings.tools import ToolSettings
from vaiven.models.base import ToolSpec
from vaiven.tasks import BackgroundTasks, await_shielded

logger = logging.getLogger(__name__)

_REFRESH_INTERVAL_SECONDS = 60
_LIST_TIMEOUT_SECONDS = 120
"""Enough for a launcher, such as npx, to download the server."""
_FIRST_WAIT_SECONDS = 20
_LATER_WAIT_SECONDS = 3
_MAX_PAGES = 100
_MAX_INSTRUCTION_CHARACTERS = 4000


class McpServer:
    def __init__(self, name: str, settings: ToolSettings, base_directory: Path) -> None:
        self.name, self.settings = name, settings
        self.accepts_files = bool(settings.attachments)
        self.tools: dict[str, McpTool] | None = None
        """The most recently listed tools, by the server's own names."""
        self.instructions = ""
        """The server's own instructions, as a paragraph of the system prompt."""
        self.last_error: str | None = None
        self._connector = McpConnector(settings, base_directory)
        self._connection: McpConnection | None = None
        self._tasks = BackgroundTasks()
        self._list_task: asyncio.Task[None] | None = None
        self._listed_at = 0.0
        self._wait_deadline: float | None = None

    def start_listing(self) -> asyncio.Task[None]:
        """Start listing the tools in the background, unless that is already running."""
        if self._list_task is None or self._list_task.done():
            self._listed_at = time.monotonic()
            wait_seconds = (
                _FIRST_WAIT_SECONDS if self._wait_deadline is None else _LATER_WAIT_SECONDS
            )
            self._wait_deadline = self._listed_at + wait_seconds
            self._list_task = self._tasks.start(self._refresh_tools())
        return self._list_task

    async def wait_until_ready(self) -> None:
        """Wait briefly for the first tool listing. On timeout, the reply proceeds without it."""
        if self.tools is None:
            list_task = self.start_listing()
            await asyncio.wait([list_task], timeout=(self._wait_deadline or 0) - time.monotonic())
        elif time.monotonic() - self._listed_at > _REFRESH_INTERVAL_SECONDS:
            self.start_listing()

    async def call_tool(self, tool_name: str, arguments: dict[str, Any], meta: Any) -> ToolResult:
        """Call `tool_name`. A call is never resent, so the connection is tested first."""
        await await_shielded(self.start_listing())
        if self.last_error or not (connection := self._connection):
            raise ToolUnreachableError("the service cannot be reached, so nothing was done.")
        redact = self._connector.redactor.redact_secrets
        try:
            result = await (await connection.get_client()).call_tool(
                tool_name, arguments, meta=meta
            )
        except MCPError as error:
            if error.code == types.CONNECTION_CLOSED:
                raise ToolError("the connection broke. The call may have taken effect.") from None
            raise ToolError(redact(error.message)) from None
        texts, outputs = _split_by_audience(result)
        if result.is_error:
            raise ToolError(redact("\n".join(texts)) or "the tool failed.")
        return ToolResult(
            redact("\n".join(texts)),
            [redact(output) if isinstance(output, str) else output for output in outputs],
        )

    async def close(self) -> None:
        if self._list_task:
            self._list_task.cancel()
        self._disconnect()
        await self._tasks.drain(10)
        await self._tasks.cancel()

    async def _refresh_tools(self) -> None:
        for is_fresh in (False, True) if self._connection else (True,):
            try:
                if self._connection is None:
                    self._connection = McpConnection(self._connector, self._tasks)
                async with asyncio.timeout(_LIST_TIMEOUT_SECONDS):
                    client = await self._connection.get_client()
                    listed_tools = await _list_all_tools(client)
            except Exception as error:
                self._disconnect()
                if is_fresh:
                    self.last_error = describe_error(error)
                    logger.warning(
                        "tools.%s: no answer from the server: %s", self.name, self.last_error
                    )
            else:
                allowed_names, self.last_error = self.settings.only, None
                allowed_tools = [
                    tool
                    for tool in listed_tools
                    if allowed_names is None or tool.name in allowed_names
                ]
                self.tools = {tool.name: self._build_tool(tool) for tool in allowed_tools}
                self.instructions = self._format_instructions(client.instructions or "")
                return

    def _format_instructions(self, instructions: str) -> str:
        text = self._connector.redactor.redact_secrets(instructions.strip())
        if not (text and self.tools):
            return ""
        heading = f'About the tools whose names start with "{self.name}_", from their server:'
        return f"{heading}\n{text[:_MAX_INSTRUCTION_CHARACTERS]}"

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def _build_tool(self, tool: types.Tool) -> McpTool:
        settings = self.settings
        schema = build_reference_schema(tool.input_schema, settings.attachments)
        spec = ToolSpec(
            _sanitize_tool_name(f"{self.name}_{tool.name}"), tool.description or "", schema
        )
        label = settings.labels.get(tool.name, settings.label)
        read_only_hint = bool(tool.annotations and tool.annotations.read_only_hint)
        read_only = read_only_hint if settings.read_only is None else settings.read_only
        return McpTool(
            self, tool.name, spec, label, settings.timeout_seconds, self.accepts_files, read_only
        )


@dataclass(frozen=True)
class McpTool:
    server: McpServer
    name: str
    spec: ToolSpec
    label: str
    timeout_seconds: float
    accepts_files: bool
    read_only: bool
    kind: Literal["tool"] = "tool"

    async def run(
        self, arguments: dict[str, Any], attempt: AttemptContext, call_id: str
    ) -> ToolResult:
        settings, context = self.server.settings, ToolContext.from_attempt(attempt, call_id)
        file_parameters = self.spec.parameters["properties"].keys() & settings.attachments
        arguments = await resolve_file_arguments(attempt, arguments, file_parameters, _to_data_uri)
        meta: dict[str, Any] = {"vaiven/idempotency_key": call_id}
        if settings.identity_enabled:
            identity_fields = ("user", "variables", "conversation")
            meta |= {f"vaiven/{name}": getattr(context, name) for name in identity_fields}
        return await self.server.call_tool(self.name, arguments, meta)


async def _list_all_tools(client: Client) -> list[types.Tool]:
    tools: list[types.Tool] = []
    cursor = None
    seen_cursors = set()
    for _ in range(_MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        # An empty string is a valid cursor. A repeated one would list the same pages again.
        if (cursor := page.next_cursor) is None or cursor in seen_cursors:
            break
        seen_cursors.add(cursor)
    return tools


def _sanitize_tool_name(name: str) -> str:
    """Fit `name` to providers' rules, which allow neither MCP's dots nor its 128 characters."""
    if re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        return name
    fingerprint = hashlib.sha256(name.encode()).hexdigest()[:6]
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:57]}_{fingerprint}"


def _to_data_uri(file: Attachment) -> str:
    name = quote(file.name, safe="")
    return f"data:{file.media_type};name={name};base64,{b64encode(file.data).decode()}"


def _split_by_audience(result: types.CallToolResult) -> tuple[list[str], list[OutputContent]]:
    """Split into text for the model and files for the user, unless `audience` overrides that."""
    texts: list[str] = []
    outputs: list[OutputContent] = []
    for block in result.content:
        audience = (block.annotations and block.annotations.audience) or ()
        content = _convert_content_block(block)
        if isinstance(content, str):
            if "user" in audience:
                outputs.append(content)
            if "assistant" in audience or not audience:
                texts.append(content)
        elif "user" in audience or not audience:
            outputs.append(content)
            texts.append(f"[The user has been given: {content.name}]")
        else:
            texts.append(f"[{content.name}, which cannot be shown to you]")
    structured = result.structured_content
    if structured is not None and not _is_serialized_in(structured, texts):
        texts.append(serialize_value(structured))
    return texts, outputs


def _is_serialized_in(structured: Any, texts: list[str]) -> bool:
    """Servers should repeat `structuredContent` as text. The Python SDK wraps it in `result`."""
    values = [*texts, *map(parse_json, texts)]
    if structured in values:
        return True
    if not (isinstance(structured, dict) and structured.keys() == {"result"}):
        return False
    return structured["result"] in (*values, texts, values[len(texts) :])


def _convert_content_block(block: types.ContentBlock) -> str | Attachment:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ResourceLink):
        return f"{block.name}: {block.uri}"
    if not isinstance(block, types.EmbeddedResource):
        return Attachment(block.type, b64decode(block.data))
    if isinstance(resource := block.resource, types.TextResourceContents):
        return resource.text
    name = PurePosixPath(unquote(urlsplit(str(resource.uri)).path)).name
    return Attachment(name or "file", b64decode(resource.blob))
