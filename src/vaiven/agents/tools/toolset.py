"""The tools offered to one model. An MCP server's are known only after it has responded."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from vaiven.agents.tools.base import Tool

if TYPE_CHECKING:
    from vaiven.agents.tools.mcp import McpServer


@dataclass(frozen=True)
class Toolset:
    static_tools: Mapping[str, Tool] = field(default_factory=dict)
    servers: Sequence[McpServer] = ()

    def __bool__(self) -> bool:
        return bool(self.static_tools or self.servers)

    @property
    def accepts_files(self) -> bool:
        server_accepts_files = any(server.accepts_files for server in self.servers)
        return server_accepts_files or any(
            tool.accepts_files for tool in self.static_tools.values()
        )

    @property
    def is_complete(self) -> bool:
        return all(server.tools is not None for server in self.servers)

    @property
    def server_instructions(self) -> list[str]:
        return [server.instructions for server in self.servers if server.instructions]

    @property
    def known_tools(self) -> Mapping[str, Tool]:
        server_tools = [tool for server in self.servers for tool in (server.tools or {}).values()]
        return {**{tool.spec.name: tool for tool in server_tools}, **self.static_tools}

    async def load_tools(self) -> Mapping[str, Tool]:
        if not self.servers:
            return self.static_tools
        await asyncio.gather(*(server.wait_until_ready() for server in self.servers))
        return self.known_tools
